package fleet

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/search"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

var (
	ctx    = context.Background()
	tester = auth.Caller{Name: "tester", MayOperate: true}
)

type failer interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fixture is an inventory on a real file. Records are written as JSON, with ' for ".
type fixture struct {
	*inventory.Inventory
	edit.Service
	ledger *ledger.Ledger
	t      failer
	store  store.Store
	// later is how far the clock of reports and of the change log is ahead.
	later time.Duration
	nodes *nodes.Service
}

func openAt(t failer, path string) *fixture {
	st, err := bolt.Open(path)
	must(t, err)
	return openStore(t, st)
}

func openStore(t failer, st store.Store) *fixture {
	l, err := ledger.Open(ctx, st, slog.New(slog.DiscardHandler), tables.All...)
	must(t, err)
	f := &fixture{Inventory: inventory.New(l), ledger: l, t: t, store: st}
	f.Service = edit.Service{Ledger: l, Now: f.now, Search: search.Service{Ledger: l, Now: f.now, Pools: pool.Service{Now: f.now}}}
	f.nodes = nodes.NewService(l, f.now)
	return f
}

func (f *fixture) now() time.Time { return time.Now().Add(f.later) }

func (f *fixture) List(ctx context.Context, caller auth.Caller, req *musterv1.ListInstancesRequest) (*musterv1.ListInstancesResponse, error) {
	return f.Search.List(ctx, caller, req)
}

// lists checks the names of the records that a filter finds.
func (f *fixture) lists(filter, want string) {
	f.t.Helper()
	page, err := f.List(ctx, tester, parse(f.t, new(musterv1.ListInstancesRequest), filter))
	must(f.t, err)
	var names []string
	for _, in := range page.Instances {
		names = append(names, in.Name)
	}
	if got := strings.Join(names, " "); got != want {
		f.t.Fatalf("%s finds %q, want %q", filter, got, want)
	}
}

func (f *fixture) close() {
	f.ledger.Close()
	must(f.t, f.store.Close())
}

func open(t *testing.T, records ...string) *fixture {
	f := openAt(t, filepath.Join(t.TempDir(), "db"))
	t.Cleanup(f.close)
	for _, text := range records {
		f.seed(text)
	}
	return f
}

func parse[M proto.Message](t failer, m M, text string) M {
	t.Helper()
	must(t, protojson.Unmarshal([]byte(strings.ReplaceAll(text, "'", `"`)), m))
	return m
}

func (f *fixture) instance(text string) *musterv1.Instance {
	return parse(f.t, new(musterv1.Instance), text)
}

// seed stores a record in the state that it names.
func (f *fixture) seed(text string) *musterv1.Instance {
	f.t.Helper()
	in := f.instance(text)
	normal, err := record.Normalize(in)
	must(f.t, err)
	e := inventory.Creation(normal)
	if in.State == record.Pending {
		e.Next.State = record.Pending
	}
	must(f.t, f.write(tester, e))
	created := e.Next
	if in.State == record.Retired {
		return f.ok(f.retire(created.Id))
	}
	return created
}

func (f *fixture) write(caller auth.Caller, e inventory.Edit) error {
	_, err := f.Run(ctx, caller, edit.Request{Check: edit.RefuseWhole, AddSteps: func(p *edit.Plan) error {
		p.AddStep(e)
		return nil
	}})
	return err
}

// runNodes reports a Ready Node for each of these machines.
func (f *fixture) runNodes(cluster string, machines ...*musterv1.Instance) {
	req := &musterv1.ReportNodesRequest{Cluster: cluster}
	for _, in := range machines {
		req.Nodes = append(req.Nodes, &musterv1.Node{
			Name: in.Name, InstanceId: in.Id, ProviderId: in.ProviderId, Ready: true, Outcome: musterv1.InstanceNode_MANAGED,
		})
	}
	_, err := f.nodes.Report(ctx, tester, req)
	must(f.t, err)
}

func (f *fixture) ok(in *musterv1.Instance, err error) *musterv1.Instance {
	f.t.Helper()
	must(f.t, err)
	in = proto.CloneOf(in)
	in.Impact, in.Warnings = nil, nil
	return in
}

func (f *fixture) create(text string) (*musterv1.Instance, error) {
	return f.Create(ctx, tester, &musterv1.CreateInstanceRequest{Instance: f.instance(text)})
}

func (f *fixture) get(ref string) (*musterv1.Instance, error) {
	return f.Get(ctx, tester, &musterv1.GetInstanceRequest{Ref: ref})
}

func (f *fixture) put(ref, text string) (*musterv1.Instance, error) {
	return f.Put(ctx, tester, &musterv1.PutInstanceRequest{Ref: ref, Instance: f.instance(text)})
}

func (f *fixture) patch(ref, text string, paths ...string) (*musterv1.Instance, error) {
	return f.Update(ctx, tester, &musterv1.UpdateInstanceRequest{Ref: ref, Instance: f.instance(text), UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}})
}

func (f *fixture) retire(ref string) (*musterv1.Instance, error) {
	return f.Retire(ctx, tester, &musterv1.RetireInstanceRequest{Ref: ref})
}

func (f *fixture) reinstate(ref string) (*musterv1.Instance, error) {
	return f.Reinstate(ctx, tester, &musterv1.ReinstateInstanceRequest{Ref: ref})
}

func (f *fixture) purge(ref string) (*musterv1.Instance, error) {
	return f.Purge(ctx, tester, &musterv1.PurgeInstanceRequest{Ref: ref})
}

func (f *fixture) power(ref string, state musterv1.Power_State) (*musterv1.Instance, error) {
	return f.powerAs(tester, ref, state)
}

func (f *fixture) powerAs(caller auth.Caller, ref string, state musterv1.Power_State) (*musterv1.Instance, error) {
	return (&power.Service{Ledger: f.ledger}).Report(ctx, caller, &musterv1.ReportPowerRequest{Ref: ref, State: state})
}

func (f *fixture) revision() uint64 { return f.ledger.Latest().Head.Revision }

// has checks a record's fields, apart from its etag and times.
func (f *fixture) has(got *musterv1.Instance, want string) {
	f.t.Helper()
	stamps := protocmp.IgnoreFields(got, "etag", "create_time", "update_time", "retire_time")
	if diff := cmp.Diff(f.instance(want), got, protocmp.Transform(), stamps); diff != "" {
		f.t.Fatalf("record (-want +got):\n%s", diff)
	}
}

func equal[M proto.Message](t failer, got M, want string, options ...cmp.Option) {
	t.Helper()
	wanted := parse(t, got.ProtoReflect().New().Interface(), want)
	if diff := cmp.Diff(wanted, got, append(options, protocmp.Transform())...); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func refused(t failer, err error, kind refusal.Kind, words string) {
	t.Helper()
	if r, ok := errors.AsType[*refusal.Error](err); !ok || r.Kind != kind || !strings.Contains(r.Message, words) {
		t.Fatalf("got %#v, want a refusal of kind %d with %q", err, kind, words)
	}
}

// addressesText is a list of addresses as the history shows it.
func addressesText(addresses []*musterv1.Address) string {
	for _, change := range fields.Diff(new(musterv1.Instance), &musterv1.Instance{Addresses: addresses}) {
		return change.NewValue
	}
	return ""
}
