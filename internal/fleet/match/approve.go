package match

import (
	"fmt"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ByHardware finds the record of a row that is to approve a machine. The row gives it a name and an address, so those
// say nothing. Every serial, MAC and UUID of the row that identifies a machine must identify the same one.
func (f *File) ByHardware(facts *musterv1.Instance) (row Row) {
	visible := inventory.VisibleTo(f.caller).Where((*inventory.Record).Live)
	s := newSearch(f.index, facts, visible)
	var sole, shared *candidate
	for _, id := range s.hardware {
		switch c := first(s.gather(visible, id)); {
		case c == nil:
		case c.shared():
			shared = c
		case sole == nil:
			sole = c
		case c.Record != sole.Record:
			return Row{Doubt: fmt.Sprintf("its %s is that of %s, but its %s that of %s; correct the row",
				rowEvidence[sole.by], sole.Name, rowEvidence[c.by], c.Name)}
		}
	}
	switch {
	case len(s.hardware) == 0:
		row.Doubt = "it has no serial, MAC or UUID, which is what finds the machine"
	case sole == nil && shared != nil:
		row.Doubt = fmt.Sprintf("its %s fits several machines: %s; give a MAC that only one has",
			rowEvidence[shared.by], inventory.Enumerate(shared.sharedBy, (*inventory.Record).Describe))
	case sole == nil:
		row.Doubt = "no machine has enrolled with its serial, MAC or UUID; see muster list --state pending"
	case sole.conflicts.serial || sole.conflicts.uuid || sole.conflicts.mac && !sole.agrees.mac:
		row.Doubt = fmt.Sprintf("it has the %s of %s, but its other hardware differs; correct the row", rowEvidence[sole.by], sole.Name)
	default:
		row.Live, row.MayRename = []*inventory.Record{sole.Record}, true
	}
	return row
}
