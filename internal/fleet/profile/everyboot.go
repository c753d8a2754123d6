package profile

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A profile with everyBoot passes every guard of a reinstall. So a Node's machine gets one only with force.

// checkErasesNoNode refuses a write of a profile that gives it to Nodes' machines at every boot. old may be nil.
func checkErasesNoNode(tx *changelog.Tx, old, next *profile) error {
	if !next.GetEveryBoot() {
		return nil
	}
	reports := nodes.NewView(tx.Snapshot, tx.Caller, time.Now())
	var names []string
	for e := range inventory.IndexOf(tx.Snapshot).Unsorted() {
		if !isGivenAtEveryBoot(next, e) || isGivenAtEveryBoot(old, e) {
			continue
		}
		if len(reports.NodesOfEntry(e)) > 0 || reports.WhyMayHideNode(e.Cluster) != "" {
			names = append(names, e.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return refusal.OfField(refusal.WrongState, "everyBoot", "these machines have Nodes, or may have, and an installer would erase them "+
		"at their next network boot: %s; if the profile installs nothing, use --force", words.FirstN(names))
}

func isGivenAtEveryBoot(p *profile, e *inventory.Entry) bool {
	return p.GetEveryBoot() && e.Active() && cmp.Or(e.BootProfile, Default) == p.Name && (p.Cluster == "" || p.Cluster == e.Cluster)
}

// CheckNodeIsNotArmed says why a change of a record that has a Node needs force, or returns nil. next is nil for a purge.
func CheckNodeIsNotArmed(s *ledger.Snapshot, old *inventory.Record, next *musterv1.Instance) error {
	if next.GetState() != musterv1.Instance_ACTIVE || !Exists(s, next.BootProfile) {
		return nil
	}
	given, _ := Of(s, next)
	had, _ := Of(s, old.Instance)
	if !given.GetEveryBoot() || had.GetEveryBoot() && old.Active() {
		return nil
	}
	return refusal.OfField(refusal.WrongState, "bootProfile", "%s has a Node, and would get the profile %s at every boot, "+
		"so an installer would erase it; if the profile installs nothing, use --force", old.Name, given.Name)
}
