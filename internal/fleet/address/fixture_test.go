package address_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

var (
	ctx   = context.Background()
	admin = auth.Caller{Name: "admin", Grants: auth.Grants{{Role: auth.Admin}}}
)

// A fixture is the rules on a real file, with a clock that the test moves. It plays the shims.
type fixture struct {
	testing.TB
	address.Service
	now   time.Time
	store store.Store
	// shims are the clusters that have synced a Service. They claim their addresses at once when a pool changes.
	shims map[string]bool
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{TB: t, now: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)}
	st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	f.must(err)
	f.store, f.shims = st, map[string]bool{}
	t.Cleanup(func() { st.Close() })
	f.Service = f.startDaemon()
	return f
}

func (f *fixture) startDaemon() address.Service {
	l, err := ledger.Open(ctx, f.store, slog.New(slog.DiscardHandler), tables.All...)
	f.must(err)
	f.Cleanup(l.Close)
	return address.Service{Ledger: l, Now: func() time.Time { return f.now }}
}

// withPool has the pool lan, which is open to every cluster.
func withPool(t testing.TB, fields string) *fixture {
	f := newFixture(t)
	f.must(f.put("lan", fields))
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) refuses(err error, words string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		f.Errorf("got %v, want an error with %q", err, words)
	}
}

// parse takes a message's fields as JSON, with ' for ".
func parse[M proto.Message](f *fixture, m M, fields string) M {
	f.Helper()
	f.must(protojson.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "'", `"`)+"}"), m))
	return m
}

func (f *fixture) put(name, fields string) error {
	f.Helper()
	p := parse(f, new(musterv1.AddressPool), fields)
	if !strings.Contains(fields, "'clusters'") {
		p.Clusters = []string{"*"}
	}
	_, err := f.PutPool(ctx, admin, &musterv1.PutAddressPoolRequest{Ref: name, Pool: p})
	for cluster := range f.shims {
		f.endClaims(cluster)
	}
	return err
}

// endClaims says that a cluster has claimed all of its addresses.
func (f *fixture) endClaims(cluster string) {
	f.Helper()
	_, err := f.Assign(ctx, admin, &musterv1.AssignAddressesRequest{Cluster: cluster, ClusterUid: "any", ClaimedVersion: f.poolsVersion(cluster)})
	f.must(err)
}

func (f *fixture) pause() {
	_, err := f.Pause(ctx, admin, &musterv1.PauseAddressPoolRequest{Ref: "lan"})
	f.must(err)
}

func (f *fixture) resume() {
	_, err := f.Resume(ctx, admin, &musterv1.ResumeAddressPoolRequest{Ref: "lan"})
	f.must(err)
}

// pauseAsRestoreDoes leaves the addresses as they are.
func (f *fixture) pauseAsRestoreDoes() {
	f.must(f.Ledger.Write(ctx, address.PauseAll))
}

func (f *fixture) reserve(fields string) (*musterv1.PoolAddress, error) {
	return f.Reserve(ctx, admin, parse(f, new(musterv1.ReserveAddressRequest), fields))
}

func (f *fixture) release(fields string) error {
	_, err := f.Release(ctx, admin, parse(f, new(musterv1.ReleaseAddressRequest), fields))
	return err
}

func (f *fixture) register(fields string) *musterv1.Instance {
	f.Helper()
	in, err := edit.Service{Ledger: f.Ledger, Now: time.Now}.Create(ctx, admin, &musterv1.CreateInstanceRequest{Instance: parse(f, new(musterv1.Instance), fields)})
	f.must(err)
	return in
}

// reportProd makes the cluster prod count as reporting for three minutes.
func (f *fixture) reportProd(uid string) {
	_, err := nodes.NewService(f.Ledger, f.Now).Report(ctx, admin, &musterv1.ReportNodesRequest{Cluster: "prod", ClusterUid: uid})
	f.must(err)
}

func (f *fixture) list(caller auth.Caller, fields string) []*musterv1.PoolAddress {
	f.Helper()
	list, err := f.List(ctx, caller, parse(f, new(musterv1.ListAddressesRequest), fields))
	f.must(err)
	return list.Addresses
}

// ledgerIs checks every address, each as "IP STATE CLUSTER SERVICES", with a ! for a conflict.
func (f *fixture) ledgerIs(want ...string) {
	f.Helper()
	var got []string
	for _, a := range f.list(admin, "") {
		words := append([]string{a.Ip, a.State.String(), a.Cluster}, a.Services...)
		got = append(got, strings.Join(strings.Fields(strings.Join(words, " ")+" "+strings.Repeat("!", len(a.Conflicts))), " "))
	}
	if !slices.Equal(got, want) {
		f.Errorf("the ledger has\n%q, want\n%q", got, want)
	}
}

func (f *fixture) poolsVersion(cluster string) (version string) {
	_ = f.Watch(ctx, admin, &musterv1.WatchAddressesRequest{Cluster: cluster}, func(news *musterv1.WatchAddressesResponse) error {
		version = news.PoolsVersion
		return context.Canceled
	})
	return version
}

// A service is one Service, with its status in Current.
type service struct {
	*musterv1.ServiceFacts
	f            *fixture
	cluster, uid string
	answer       *musterv1.Assignment
}

// create takes CLUSTER/NAMESPACE/NAME, and the Service's facts. It syncs the Service.
func (f *fixture) create(path, fields string) *service {
	f.Helper()
	return f.define(path, fields).sync()
}

func (f *fixture) define(path, fields string) *service {
	f.Helper()
	cluster, name, _ := strings.Cut(path, "/")
	s := &service{ServiceFacts: parse(f, new(musterv1.ServiceFacts), fields), f: f, cluster: cluster, uid: "uid-of-" + cluster}
	s.Service = name
	if len(s.Families) == 0 {
		s.Families = []musterv1.IPFamily{musterv1.IPFamily_IPV4}
	}
	return s
}

// call makes one call, and leaves the status as it is.
func (s *service) call(justRead bool, version string) *musterv1.Assignment {
	s.f.Helper()
	shim := auth.Caller{Name: "shim", Grants: auth.Grants{{Role: auth.CCM, Cluster: s.cluster}}, Clusters: auth.Only(s.cluster)}
	answer, err := s.f.Assign(ctx, shim, &musterv1.AssignAddressesRequest{
		ClusterUid: s.uid, Service: s.ServiceFacts, JustRead: justRead, ClaimedVersion: version,
	})
	s.f.must(err)
	return answer
}

// sync does what a shim does, until the Service is at rest.
func (s *service) sync() *service {
	s.f.Helper()
	s.f.shims[s.cluster] = true
	for range 3 {
		s.answer = s.call(true, s.f.poolsVersion(s.cluster))
		s.CurrentPool = cmp.Or(s.answer.Pool, s.CurrentPool)
		if len(s.answer.Addresses) == 0 {
			return s
		}
		s.Current = s.answer.Addresses
	}
	s.f.Fatalf("%s does not come to rest: %v", s.Service, s.answer)
	return nil
}

func (s *service) delete() {
	s.f.Helper()
	s.ServiceFacts = &musterv1.ServiceFacts{Service: s.Service, Gone: true}
	s.sync()
}

// recreate deletes the Service, and makes it again with the same spec.
func (s *service) recreate() *service {
	s.f.Helper()
	spec := s.ServiceFacts
	s.delete()
	s.ServiceFacts = spec
	return s.clearStatus()
}

func (s *service) clearStatus() *service {
	s.f.Helper()
	s.Current, s.CurrentPool = nil, ""
	return s.sync()
}

// request changes the addresses that the Service asks for.
func (s *service) request(ips ...string) *service {
	s.f.Helper()
	s.Requested = ips
	return s.sync()
}

func (s *service) ip() string {
	s.f.Helper()
	if len(s.Current) == 0 {
		s.f.Fatalf("%s has no address: %v", s.Service, s.answer)
	}
	return s.Current[0]
}

// has checks that the Service is content, with addresses that begin with these texts.
func (s *service) has(prefixes ...string) *service {
	s.f.Helper()
	if s.answer.Outcome != musterv1.Assignment_ASSIGNED || !slices.EqualFunc(s.Current, prefixes, strings.HasPrefix) {
		s.f.Errorf("%s has %v, want %v; the answer is %v", s.Service, s.Current, prefixes, s.answer)
	}
	return s
}

// is checks the answer, as "OUTCOME Reason: message", and that the status has exactly these addresses.
func (s *service) is(outcomeAndReason, words string, ips ...string) *service {
	s.f.Helper()
	got := strings.TrimSpace(fmt.Sprint(s.answer.Outcome, " ", s.answer.Reason))
	if got != outcomeAndReason || !strings.Contains(s.answer.Message, words) || !slices.Equal(s.Current, ips) {
		s.f.Errorf("%s has %v and the answer %v; want %v and %s with %q", s.Service, s.Current, s.answer, ips, outcomeAndReason, words)
	}
	return s
}
