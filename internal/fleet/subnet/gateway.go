package subnet

import (
	"slices"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// CheckTakesNoGateway refuses a write that gives an active machine, or its BMC, the gateway of its subnet. Either record may be nil.
func CheckTakesNoGateway(s *ledger.Snapshot, old *inventory.Record, next *musterv1.Instance) error {
	gateways := HostsOf(s).Gateways
	if len(gateways) == 0 || next.GetState() != record.Active {
		return nil
	}
	for _, ip := range record.IPs(next) {
		if !gateways[ip] || old != nil && old.Active() && slices.Contains(record.IPs(old.Instance), ip) {
			continue
		}
		if subnet := Of(s, next.Cluster, ip); subnet.GetGateway() == ip.String() {
			return refusal.OfField(refusal.Taken, "addresses", "%s is the gateway of its subnet; "+
				"give the machine another address, or if it is that router, use muster set --force", ip)
		}
	}
	return nil
}

// checkGatewayIsFree refuses a new gateway that a machine would get as its own address, in boot data made from this subnet.
func (s Subnets) checkGatewayIsFree(snapshot *ledger.Snapshot, old, next *musterv1.Subnet) error {
	if next.Gateway == "" || next.Gateway == old.GetGateway() {
		return nil
	}
	for r := range inventory.IndexOf(snapshot).Find(record.ByInternalIP.Of(next.Gateway), inventory.SharedWith(next.Cluster)) {
		if r.Active() && s.AreNeededBy(snapshot, r.Instance) {
			return refusal.OfField(refusal.Taken, "gateway", "%s is the address of the machine %s; correct one of them",
				next.Gateway, r.Name)
		}
	}
	return nil
}
