package pool_test

import (
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestAPoolAndAPersonNeverSwitchAMachineAtOnce(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.stopping("n1")
	id := f.observe(m).Id
	_, err := changelog.Apply(ctx, f.Ledger, admin, false, func(tx *changelog.Tx) (any, error) {
		return power.Claim(tx, id, musterv1.SetPowerRequest_CYCLE, f.Now(), time.Minute), nil
	})
	f.must(err)
	f.advanceWith(f.observe(m))
	f.expect(m, "STOPPING", "")

	f.wait(2 * time.Minute)
	busy := make(chan string, 1)
	m.Observe(func(string) { busy <- power.WhyBusy(f.Ledger.Latest(), id, f.Now()) })
	f.advanceWith(f.observe(m))
	f.expect(m, "STOPPING", "", bmcsim.Shutdown)
	if len(busy) == 0 || <-busy == "" || power.WhyBusy(f.Ledger.Latest(), id, f.Now()) != "" {
		t.Error("the pool must hold the machine while it sends its command, and no longer")
	}
}
