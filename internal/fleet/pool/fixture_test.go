package pool_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store/bolt"
)

var (
	ctx   = context.Background()
	admin = auth.Caller{Name: "admin", Grants: auth.Grants{{Role: auth.Operator}}}
	shim  = auth.Caller{Name: "shim", Clusters: auth.Only("prod"), MayScale: true}
)

// A fixture is the pool "p" on a real file, with simulated BMCs and a clock that the test moves.
// It plays the shim: each machine's node field is what the shim would see.
type fixture struct {
	*testing.T
	pool.Service
	records  *inventory.Inventory
	machines map[string]*machine
	ahead    atomic.Int64
}

type machine struct {
	*bmcsim.Machine
	name string
	bmc  *bmcsim.Redfish
	node *musterv1.ObservedNode
}

// newFixture takes more fields of the pool as JSON, with ' for ". The machines are spares, and are named n1, n2 and so on.
func newFixture(t *testing.T, fields string, count int) *fixture {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	f := &fixture{T: t, machines: map[string]*machine{}}
	st, err := bolt.Open(filepath.Join(dir, "db"))
	f.must(err)
	l, err := ledger.Open(ctx, st, log, tables.All...)
	f.must(err)
	t.Cleanup(func() { l.Close(); st.Close() })
	f.records = inventory.New(l)
	f.Service = pool.Service{Ledger: l, Log: log, Now: func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) }}
	f.Prober, f.BootID = newProber(t), "boot of the daemon"

	f.must(f.put(fields))
	for i := range count {
		f.settle(f.add(fmt.Sprint("n", i+1), false))
	}
	return f
}

func newProber(t testing.TB) *bmc.Prober {
	path := filepath.Join(t.TempDir(), "bmc.yaml")
	account := fmt.Sprintf("username: %s, password: %s, hosts: [127.0.0.1]", bmcsim.Username, bmcsim.Password)
	fleettest.Must(t, os.WriteFile(path, fmt.Appendf(nil, "lab: {%s, control: true}\nreader: {%[1]s}", account), 0o600))
	prober, err := bmc.NewProber(path, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	fleettest.Must(t, err)
	t.Cleanup(prober.Close)
	return prober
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
		f.Fatalf("got %v, want an error with %q", err, words)
	}
}

func parse[M proto.Message](f *fixture, m M, fields string) M {
	f.Helper()
	f.must(protojson.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "'", `"`)+"}"), m))
	return m
}

func (f *fixture) put(fields string) error {
	p := parse(f, new(musterv1.MachinePool), fields)
	if !strings.Contains(fields, "'cluster'") {
		p.Cluster = "prod"
	}
	_, err := f.Put(ctx, admin, &musterv1.PutMachinePoolRequest{Ref: "p", Pool: p})
	return err
}

func (f *fixture) pool() *musterv1.MachinePool {
	p, err := f.Get(ctx, admin, &musterv1.GetMachinePoolRequest{Ref: "p"})
	f.must(err)
	return p
}

func (f *fixture) pause() {
	_, err := f.Pause(ctx, admin, &musterv1.PauseMachinePoolRequest{Ref: "p"})
	f.must(err)
}

func (f *fixture) resume() {
	_, err := f.Resume(ctx, admin, &musterv1.ResumeMachinePoolRequest{Ref: "p"})
	f.must(err)
}

func (f *fixture) add(name string, on bool) *machine {
	uuid := fmt.Sprintf("4c4c4544-0037-3010-8058-b4c04f56%04d", len(f.machines))
	m := &machine{Machine: bmcsim.NewMachine(uuid, on), name: name, bmc: bmcsim.NewRedfish(f.T, nil)}
	m.bmc.Attach(m.Machine)
	f.machines[name] = m
	_, err := edit.Service{Ledger: f.Ledger, Now: time.Now}.Create(ctx, admin, &musterv1.CreateInstanceRequest{Instance: &musterv1.Instance{
		Id: name, Name: name, Cluster: "prod", Pool: "p", Hardware: &musterv1.Hardware{SystemUuid: uuid},
		Bmc: &musterv1.Bmc{Url: "redfish+http://" + m.bmc.Address(), Credentials: "lab"},
	}})
	f.must(err)
	return m
}

func (f *fixture) setAs(caller auth.Caller, m *machine, path, fields string) error {
	_, err := edit.Service{Ledger: f.Ledger, Now: time.Now}.Update(ctx, caller, &musterv1.UpdateInstanceRequest{
		Ref: m.name, Instance: parse(f, new(musterv1.Instance), fields), UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{path}},
	})
	return err
}

func (f *fixture) set(m *machine, path, fields string) {
	f.Helper()
	f.must(f.setAs(admin, m, path, fields))
}

func (f *fixture) wait(d time.Duration) { f.ahead.Add(int64(d)) }

func (m *machine) join(uid string) {
	m.node = &musterv1.ObservedNode{Name: m.name, Uid: uid, Ready: true, Managed: true, SystemUuid: m.UUID, BootId: "boot of " + m.name}
}

// replicaOn returns another replica of the daemon, which runs on a machine.
func (f *fixture) replicaOn(m *machine) pool.Service {
	replica := f.Service
	replica.BootID = m.node.BootId
	return replica
}

func (m *machine) drain() { m.node.AutoscalerTaint = new("1700000000") }

func (f *fixture) observe(m *machine) *musterv1.Observation {
	in, err := f.records.Get(ctx, admin, &musterv1.GetInstanceRequest{Ref: m.name})
	f.must(err)
	return &musterv1.Observation{Id: in.Id, Etag: in.Etag, Node: m.node, JustRead: true}
}

func (f *fixture) advanceWith(seen *musterv1.Observation) *musterv1.AdvancePoolMemberResponse {
	f.Helper()
	answer, err := f.Advance(ctx, shim, &musterv1.AdvancePoolMemberRequest{Ref: "p", Observation: seen})
	f.must(err)
	return answer
}

// settle advances each machine through ten seconds, and deletes its Node if it is told to.
func (f *fixture) settle(machines ...*machine) {
	f.Helper()
	for range 5 {
		for _, m := range machines {
			if f.advanceWith(f.observe(m)).DeleteNode {
				m.node = nil
			}
		}
		f.wait(2 * time.Second)
	}
}

func (f *fixture) scale(delta int32) error {
	_, err := f.Scale(ctx, shim, &musterv1.ScaleMachinePoolRequest{Ref: "p", Delta: delta})
	return err
}

func (f *fixture) release(machines ...*machine) error {
	req := &musterv1.ReleasePoolMembersRequest{Ref: "p"}
	for _, m := range machines {
		req.Drained = append(req.Drained, f.observe(m))
	}
	_, err := f.Release(ctx, shim, req)
	return err
}

func (f *fixture) abandon(m *machine) {
	_, err := f.Release(ctx, shim, &musterv1.ReleasePoolMembersRequest{Ref: "p", Abandoned: []string{m.name}})
	f.must(err)
}

func (f *fixture) serving(name string) *machine {
	m := f.add(name, true)
	m.join("first")
	f.settle(m)
	return m
}

// stopping returns a machine that has been drained and released, and not yet advanced.
func (f *fixture) stopping(name string) *machine {
	m := f.serving(name)
	m.drain()
	f.must(f.release(m))
	return m
}

func (f *fixture) member(m *machine) *musterv1.PoolMember {
	list, err := f.ListMembers(ctx, admin, &musterv1.ListPoolMembersRequest{Ref: "p"})
	f.must(err)
	for _, listed := range list.Members {
		if listed.Name == m.name {
			return listed
		}
	}
	return nil
}

// expect checks a member's state, some words of its problem, and every command that has reached its machine.
func (f *fixture) expect(m *machine, state, problem string, commands ...string) {
	f.Helper()
	got := f.member(m).Status
	if got.State.String() != state || !strings.Contains(got.Problem, problem) || fmt.Sprint(m.Commands()) != fmt.Sprint(commands) {
		f.Fatalf("%s is %s (%s) after %v; want %s (%s) after %v", m.name, got.State, got.Problem, m.Commands(), state, problem, commands)
	}
}

func (f *fixture) expectSize(want int) {
	f.Helper()
	size := 0
	for _, m := range f.machines {
		if f.member(m).GetCounted() {
			size++
		}
	}
	if size != want {
		f.Fatalf("the size is %d, want %d", size, want)
	}
}
