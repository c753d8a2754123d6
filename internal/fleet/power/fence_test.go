package power_test

import (
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const firstOutage, secondOutage = "'notReadyTime':'2026-01-01T00:00:00Z'", "'notReadyTime':'2026-01-02T00:00:00Z'"

func (b *bench) fence(fields string) error {
	_, err := b.Power.Fence(b.t.Context(), fleettest.Tester, fleettest.Parse(b.t, new(musterv1.FenceInstanceRequest), "{'ref':'m',"+fields+"}"))
	return err
}

// isFencedIn asks as a shim does.
func (b *bench) isFencedIn(outage string, want bool) {
	b.t.Helper()
	answer, err := b.Power.Check(b.t.Context(), fleettest.Tester, fleettest.Parse(b.t, new(musterv1.CheckPowerRequest), "{'ref':'m',"+outage+"}"))
	fleettest.Must(b.t, err)
	if (answer.Fence != nil) != want {
		b.t.Errorf("with %s the fence is %v", outage, answer.Fence)
	}
}

func newDeadBench(t *testing.T) *bench {
	b := newNodeBench(t, firstOutage)
	b.bmc.Set(bmcsim.SystemPath, bmcsim.Status+"500")
	return b
}

func TestAFenceHoldsForOneOutage(t *testing.T) {
	b := newDeadBench(t)
	fleettest.Must(t, b.fence("'reason':'burnt','validateOnly':true"))
	b.isFencedIn(firstOutage, false)
	fleettest.Must(t, b.fence("'reason':'burnt'"))
	b.isFencedIn(firstOutage, true)
	b.isFencedIn(secondOutage, false) // the shim knows of it before the daemon does
	b.reportNode("m", secondOutage)
	b.isFencedIn(firstOutage, false)
	b.isFencedIn(secondOutage, false)
}

func TestAFenceCanBeWithdrawnUntilTheTaintIsSet(t *testing.T) {
	b := newDeadBench(t)
	fleettest.Must(t, b.fence("'reason':'burnt'"))
	fleettest.Must(t, b.fence("'withdraw':true"))
	b.isFencedIn(firstOutage, false)
	fleettest.Must(t, b.fence("'reason':'burnt'"))
	b.reportNode("m", firstOutage+",'outOfService':true")
	fleettest.Refused(t, b.fence("'withdraw':true"), refusal.WrongState, "taint already")
}

func TestAMachineThatMayBeAliveIsNotFenced(t *testing.T) {
	b := newNodeBench(t, "'ready':true")
	fleettest.Refused(t, b.fence("'reason':' '"), refusal.Invalid, "reason")
	fleettest.Refused(t, b.fence("'reason':'burnt'"), refusal.WrongState, "is Ready")
	b.reportNode("m", firstOutage)
	fleettest.Refused(t, b.fence("'reason':'burnt'"), refusal.WrongState, "its BMC says that it is on")
	b.Later = -nodes.SilentAfter - time.Minute
	b.reportNode("m", firstOutage)
	fleettest.Refused(t, b.fence("'reason':'burnt'"), refusal.WrongState, "silent")
	b.isFencedIn(firstOutage, false)
}

func TestAFenceIsHeldBackWhileTheBMCSaysThatTheMachineIsOn(t *testing.T) {
	b := newNodeBench(t, firstOutage)
	b.SetPower(false)
	fleettest.Must(t, b.fence("'reason':'burnt'"))
	b.isFencedIn(firstOutage, true)

	const afresh = firstOutage + ",'wait':true"
	b.SetPower(true)
	b.Power = b.replica()
	b.isFencedIn(afresh, false)
	b.Power = b.replica() // it has only the record's reading
	b.isFencedIn(firstOutage, false)

	b.SetPower(false)
	b.Power = b.replica()
	b.isFencedIn(afresh, true)
}
