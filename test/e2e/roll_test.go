package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func TestARollOfThirtyMachinesKeepsToTheDisruptionBudgetAndToItsLimit(t *testing.T) {
	t.Parallel()
	f := &rolledFleet{world: withOwnCluster(t, currentRelease), maxOut: 6, replicas: 40, minAvailable: 36}
	f.allowControl()
	f.servers = f.daemon.GRPCAddr
	f.start(slices.Concat(numbered("cp", 2), numbered("n", 28)))
	middle := f.machineNamed("n15")
	f.locked(func() { f.podsCannotStart, middle.holdAt = true, atOnCommand })

	// While no new pod starts, the roll must run into both limits. Otherwise this test would show nothing about them.
	cli := f.startRoll("--name", "kernel", "--cluster", "prod")
	must(t, cli.Await(t.Context(), func() (err error) {
		blocked, err := f.cluster.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=DrainBlocked"})
		must(t, err)
		f.locked(func() {
			err = unless(len(blocked.Items) > 0 && f.countServing() <= f.minAvailable && len(f.seen.out) >= f.maxOut,
				"%d drains are blocked, %d pods are serving and %d Nodes are out", len(blocked.Items), f.countServing(), len(f.seen.out))
		})
		return err
	}))
	f.locked(func() { f.podsCannotStart = false })

	// Ctrl-C comes while a machine is off.
	f.awaitRolling(func() (err error) {
		f.locked(func() { err = unless(middle.isHeld || !cli.Running(), "%s was never switched off", middle.name) })
		return err
	})
	cli.Signal(os.Interrupt)
	must(t, cli.Await(t.Context(), func() error { return unless(strings.Contains(cli.Log(), "Interrupted"), "Ctrl-C is ignored") }))
	f.locked(middle.release)
	if f.awaitExit(cli) == nil || !strings.Contains(cli.Tail(5), "muster roll reboot --name kernel") {
		t.Errorf("the interrupted roll must fail, and say how to go on:\n%s", cli.Tail(5))
	}
	f.locked(func() {
		for _, m := range f.machines {
			if m.isDown() {
				t.Errorf("Ctrl-C has left %s down", m.name)
			}
		}
	})
	f.awaitLocked(f.checkIsWhole)

	must(t, f.awaitExit(f.startRoll("--name", "kernel")))
	f.checkPromises(func(*absence) bool { return true })
}

// awaitExit returns the exit error of a roll.
func (f *rolledFleet) awaitExit(cli *rig.Process) error {
	f.Helper()
	f.awaitRolling(func() error { return unless(!cli.Running(), "the roll does not end") })
	return cli.Wait()
}
