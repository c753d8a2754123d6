package pool_test

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/pool/stored"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// stepsOfAPool makes a pool of spares, and returns two of its steps. Each commits a change of one member.
func stepsOfAPool(t testing.TB, size int) map[string]func() {
	f := fleettest.OpenAt(t, filepath.Join(t.TempDir(), "db"))
	t.Cleanup(f.Close)
	s := pool.Service{Ledger: f.Ledger, Log: slog.New(slog.DiscardHandler), Now: f.Now}
	s.Prober = newProber(t)
	_, err := s.Put(ctx, admin, &musterv1.PutMachinePoolRequest{Ref: "p", Pool: &musterv1.MachinePool{Cluster: "prod"}})
	fleettest.Must(t, err)
	plan, err := f.Edits.Run(ctx, admin, edit.Request{Check: edit.RefuseWhole, AddSteps: func(p *edit.Plan) error {
		for i := range size {
			name := fmt.Sprint("n", i)
			p.AddStep(inventory.Creation(&musterv1.Instance{
				Id: name, Name: name, Cluster: "prod", Pool: "p",
				Hardware: &musterv1.Hardware{SystemUuid: fmt.Sprintf("4c4c4544-0037-3010-8058-b4c04f56%04d", i)},
				Bmc:      &musterv1.Bmc{Url: "redfish://127.0.0.1:1/redfish/v1/Systems/" + name, Credentials: "lab"},
			}))
		}
		return nil
	}})
	fleettest.Must(t, err)
	// Each BMC counts as proved, so none is asked.
	_, err = changelog.Apply(ctx, f.Ledger, admin, false, func(tx *changelog.Tx) (bool, error) {
		for _, step := range plan.Steps {
			check := &stored.Check{Etag: step.Record().Etag, ShutdownProblem: new("")}
			tx.Put(inventory.MemberStates, step.Record().Id, &stored.Member{State: int32(musterv1.PoolStatus_SPARE), Check: check})
		}
		return true, nil
	})
	fleettest.Must(t, err)

	stepOf := func(in *musterv1.Instance, ready bool, want musterv1.PoolStatus_State) func() {
		nodes := 0
		return func() {
			nodes++
			node := &musterv1.ObservedNode{Name: in.Name, Uid: fmt.Sprint(nodes), Ready: ready}
			answer, err := s.Advance(ctx, shim, &musterv1.AdvancePoolMemberRequest{
				Ref: "p", Observation: &musterv1.Observation{Id: in.Id, Etag: in.Etag, Node: node},
			})
			if got := answer.GetMember().GetStatus().GetState(); err != nil || got != want {
				t.Fatalf("%s is %v, want %v: %v", in.Name, got, want, err)
			}
		}
	}
	return map[string]func(){
		"serving": stepOf(plan.Steps[size-1].Record(), true, musterv1.PoolStatus_SERVING),
		"spare":   stepOf(plan.Steps[size-2].Record(), false, musterv1.PoolStatus_SPARE),
	}
}

func TestAStepOfALargePoolDoesNoMoreWorkThanOneOfASmallPool(t *testing.T) {
	small, large := stepsOfAPool(t, 10), stepsOfAPool(t, 2000)
	for state := range small {
		// A larger store has deeper trees, which costs a little.
		if few, many := testing.AllocsPerRun(5, small[state]), testing.AllocsPerRun(5, large[state]); many > 2*few {
			t.Errorf("the step of a %s member allocates %.0f times among 10, and %.0f times among 2,000", state, few, many)
		}
	}
}

func BenchmarkStep(b *testing.B) {
	for _, size := range []int{10, 5000} {
		steps := stepsOfAPool(b, size)
		for _, state := range []string{"serving", "spare"} {
			b.Run(fmt.Sprint(state, "/", size), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					steps[state]()
				}
			})
		}
	}
}
