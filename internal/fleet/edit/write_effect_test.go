package edit_test

import (
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An import plans a step for each row whose write has an effect.
func TestAWriteOfTheSameValuesHasNoEffectOnAMachineThatAwaitsItsInstallation(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','zone':'z'}`)
	old, err := inventory.IndexOf(f.Ledger.Latest()).Lookup(fleettest.Tester, "a")
	fleettest.Must(t, err)
	if old.InstallEra == 0 {
		t.Fatal("a new machine does not await its installation")
	}
	e, err := edit.Write{Values: &musterv1.Instance{Zone: "z"}}.Update(old)
	fleettest.Must(t, err)
	if e.HasEffect() {
		t.Error("the write has an effect")
	}
}
