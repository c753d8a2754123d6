package merge

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has what is different when an import approves pending machines, as muster approve --file does.

// prepareApproval corrects the merged record of a row.
func (r *row) prepareApproval(old, merged *musterv1.Instance) {
	merged.Hardware = proto.CloneOf(old.Hardware) // the row has only enough of it to find the machine

	// The addresses with which a machine enrols are leases, so none stays beside the row's, even of the other family.
	isInternal := func(a *musterv1.Address) bool { return a.Type == record.InternalIP }
	if slices.ContainsFunc(r.values.Addresses, isInternal) {
		merged.Addresses = slices.DeleteFunc(merged.Addresses, func(a *musterv1.Address) bool {
			return isInternal(a) && !record.HasAddress(r.values.Addresses, a)
		})
	}
}

// approve makes a pending record active. A row may be about an active one only if it changes nothing, as when a file is given twice.
func (p *plan) approve(old, next *musterv1.Instance) error {
	if old.State == record.Active && !proto.Equal(old, next) {
		return errors.New("it is " + old.Name + ", which is in service and differs from the row; " +
			"remove the row, or change that record with set or import")
	}
	next.State = record.Active
	// A machine starts to install itself once it is approved, so a mistake must show now.
	macs := next.Hardware.GetMacs()
	for _, mac := range next.Network.GetUplinks() {
		if len(macs) > 0 && !slices.Contains(macs, mac) {
			return errors.New("its uplink " + mac + " is not one of the MACs that " + old.Name + " has reported; correct the row")
		}
	}
	return profile.CheckFiles(p.snapshot, next)
}
