package enroll

import (
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// findWithPass is find for a machine that may have a pass. A pass writes one record at most: that of the machine that got it.
// If mayWrite is false, the machine is only told of its record.
func findWithPass(p *edit.Plan, pass *install.Pass, facts *musterv1.Instance, now time.Time) (_ *inventory.Record, mayWrite bool, _ error) {
	known := find(p, facts)
	if pass == nil {
		return known, true, nil
	}
	own, err := pass.Record(p.Records)
	if err != nil {
		return nil, false, err
	}
	switch {
	case own != nil && own.Retired():
		return nil, false, inventory.RetiredError(p.Caller, own)
	case own != nil:
		return own, !pass.IsOld && known != nil && known.Id == own.Id, nil
	case pass.IsOld:
		return nil, false, refusal.New(refusal.Unauthenticated,
			"this credential enrols a machine only in its first hour; boot the machine from the network again")
	case !match.Answers(facts, pass.Machine):
		return nil, false, refusal.New(refusal.Forbidden, "this credential enrols only the machine that booted as %s, "+
			"and that is none of this machine's MACs, nor its UUID, serial, name or address", refusal.Quote(pass.Machine))
	case known == nil || len(record.HardwareIdentifiers(known.Hardware)) == 0: // anybody can claim a name
		return nil, true, nil
	case !p.Caller.Sees(known.Cluster) || known.Retired(): // decide refuses these
		return known, true, nil
	case !awaitsItsMachine(p, known, now) || !match.Answers(filled(p, known, facts), pass.Machine):
		return nil, false, refusal.New(refusal.Forbidden, "this machine booted as %[1]s and seems to be %[2]s, whose record lacks that; "+
			"if it is, add that to the record, as with muster set %[2]s --mac, and boot it again", refusal.Quote(pass.Machine), known.Name)
	default:
		return known, true, nil
	}
}

// awaitsItsMachine reports whether a record was made ahead, as from a delivery note's serials, and lacks the MAC for a network boot.
func awaitsItsMachine(p *edit.Plan, r *inventory.Record, now time.Time) bool {
	state, _ := install.NewView(p.Snapshot, p.Caller, now).StateOf(p.Records.EntryOf(r))
	return state == install.Wanted && len(r.Hardware.GetMacs()) == 0 && p.Caller.Owns(r.Cluster)
}

func filled(p *edit.Plan, r *inventory.Record, facts *musterv1.Instance) *musterv1.Instance {
	e, _ := fillEmptyFields(p.Records, r, facts)
	return e.Next
}
