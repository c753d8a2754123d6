package power

import (
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// These checks ask no BMC, and wait for no shim, so a page may repeat them every second. They use what was last heard.

// QuickCheckReboot returns the refusal that a reboot without force would get.
func (s *Service) QuickCheckReboot(caller auth.Caller, ref string) error {
	req := &musterv1.SetPowerRequest{Ref: ref, Action: musterv1.SetPowerRequest_REBOOT}
	sw := &switching{Service: s, action: actions[req.Action], caller: caller, req: req}
	_, err := sw.check(s.Ledger.Latest(), nodes.LastReport)
	return err
}

// QuickCheckFence returns the refusal that a fence with a valid reason would get.
func (s *Service) QuickCheckFence(caller auth.Caller, ref string) error {
	r, _, err := findNodeToFence(s.Ledger.Latest(), caller, ref, "")
	if err != nil {
		return err
	}
	return checkMayBeDead(r.Name, r.Power)
}

// WhyCannotRestart makes the checks of a reboot that need neither its BMC's answer nor a maintenance.
func (s *Service) WhyCannotRestart(snapshot *ledger.Snapshot, caller auth.Caller, in *musterv1.Instance) string {
	guard := Guard{Records: inventory.IndexOf(snapshot), Prober: s.Prober, Caller: caller}
	if err := guard.CheckRecord(in); err != nil {
		return err.Error()
	}
	return s.whyRunsDaemon(nodes.NewView(snapshot, caller, time.Now()), in)
}
