package console

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A page offers what the daemon would allow. It finds that out by previews, with force where the next page offers Force.

// probe makes a request that has validateOnly. Nobody has asked for that change, so it stays out of the audit log.
func probe[Resp proto.Message](pr *pageRequest, req proto.Message) (resp Resp, isAllowed bool) {
	name := methodOf(req)
	if !pr.May(name) {
		return resp, false
	}
	rule := pr.methods[name].Rule
	rule.Audited, rule.IsProbe = false, true
	resp, err := callWithRule[Resp](pr, req, rule)
	return resp, err == nil
}

// allowedMachines returns the ids of those machines for which the daemon would not refuse an action.
func (pr *pageRequest) allowedMachines(action string, machines []search.Machine) map[string]bool {
	req := &editRequest{ValidateOnly: true, Force: true}
	for _, m := range machines {
		req.Refs = append(req.Refs, m.Id)
	}
	if len(machines) == 0 || actions[action].fill(req, new(form)) != nil {
		return nil
	}
	if move := req.GetMove(); move != nil {
		move.Cluster = changeid.New() // a name that no cluster has
	}
	answer, _ := probe[*musterv1.EditInstancesResponse](pr, req)
	allowed := map[string]bool{}
	for _, result := range answer.GetResults() {
		if result.Outcome != musterv1.EditResult_REFUSED {
			allowed[result.Id] = true
		}
	}
	return allowed
}

// Offers reports whether the daemon would allow an action for a machine. For power, whose plan asks the BMC, use OffersReboot.
func (pr *pageRequest) Offers(action string, m search.Machine) bool {
	if a := actions[action]; !a.isEdit() {
		return pr.May(a.rpc) && a.plan(pr, m).refusal == nil
	}
	return pr.allowedMachines(action, []search.Machine{m})[m.Id]
}

// Selectable returns the ids of the machines in a list that the user may change.
func (pr *pageRequest) Selectable(machines []search.Machine) map[string]bool {
	return pr.allowedMachines("edit", machines)
}

// OffersForAny reports whether an action is worth a button above a list. It asks about one machine of each state.
func (pr *pageRequest) OffersForAny(action string, machines []search.Machine, selectable map[string]bool) bool {
	var samples []search.Machine
	for _, m := range machines {
		if selectable[m.Id] && !slices.ContainsFunc(samples, func(other search.Machine) bool { return other.State == m.State }) {
			samples = append(samples, m)
		}
	}
	if action == "reject" {
		samples = slices.DeleteFunc(samples, func(m search.Machine) bool { return m.State != musterv1.Instance_PENDING })
	}
	return len(pr.allowedMachines(action, samples)) > 0
}

// OffersToPause reports whether the user may pause and resume a machine pool or an address pool.
func (pr *pageRequest) OffersToPause(pool proto.Message) (isAllowed bool) {
	switch pool := pool.(type) {
	case *musterv1.MachinePool:
		_, isAllowed = probe[proto.Message](pr, &musterv1.PauseMachinePoolRequest{Ref: pool.Name, ValidateOnly: true})
	case *musterv1.AddressPool: // a preview would count the pool's addresses, for which it may read every record
		_, err := address.FindToPause(pr.Search.Ledger.Latest(), pr.callerFor("PauseAddressPool"), pool.Name)
		isAllowed = pr.May("PauseAddressPool") && err == nil
	}
	return isAllowed
}

// MayUndo reports whether an undo would put anything back. A list has many changes, and is fetched often. So of a large
// change it asks only whether it has touched machines that the user may change.
func (pr *pageRequest) MayUndo(change *musterv1.Change) bool {
	const mostItemsAsked = 200
	isOwn := func(c *musterv1.ChangeCount) bool {
		return c.Kind == inventory.Kind && len(c.Fields) > 0 && pr.callerFor("UndoChange").Owns(c.Cluster)
	}
	if !pr.May("UndoChange") || change.Automatic || change.Partial || !slices.ContainsFunc(change.Counts, isOwn) {
		return false
	}
	if change.Count > mostItemsAsked && pr.r.PathValue("ref") != change.Id {
		return true
	}
	planned, _ := probe[*musterv1.UndoChangeResponse](pr, &musterv1.UndoChangeRequest{Ref: change.Id, Force: true, ValidateOnly: true})
	return planned.GetImpact().GetMachines() > 0
}
