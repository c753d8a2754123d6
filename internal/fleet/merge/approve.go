package merge

import (
	"errors"
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// approving puts pending machines into service, as muster approve --file does.
type approving struct{ importing }

func (approving) checkOptions(c *record.Checker, o *options) {
	if o.Follow || o.Prune || o.CreateOnly || o.NamePrefix != "" {
		c.Add("approve", "does not go with follow, prune, createOnly or namePrefix")
	}
}

func (approving) find(p *plan, r *row) (match.Row, bool) { return p.file.ByHardware(r.facts), true }

func (approving) skips(r *row, _ bool) bool { return r.state == record.Retired }

func (approving) advice() string { return "correct or remove the invalid rows" }

// update accepts a row about an active machine only if it changes nothing, as when a file is given twice.
func (approving) update(p *plan, _ *result, w edit.Write, old *inventory.Record) (inventory.Edit, error) {
	keepHardware(&w) // the row has only enough of it to find the machine
	// The addresses with which a machine enrols are leases, so none stays beside the row's, even of the other family.
	if len(fields.Addresses(w.Values, record.InternalIP)) > 0 {
		leases, _ := fields.Select([]string{"ip"})
		w.Clear = slices.Concat(w.Clear, leases)
	}
	e, err := w.Update(old)
	if err != nil {
		return e, err
	}
	if old.Active() && e.ChangesRecord() {
		return e, errors.New("it is " + old.Name + ", which is in service and differs from the row; " +
			"remove the row, or change that record with set or import")
	}
	e.Action, e.Next.State = musterv1.HistoryEntry_APPROVE, record.Active
	// A machine starts to install itself once it is approved, so a mistake must show now.
	macs := e.Next.Hardware.GetMacs()
	for _, mac := range e.Next.Network.GetUplinks() {
		if len(macs) > 0 && !slices.Contains(macs, mac) {
			return e, errors.New("its uplink " + mac + " is not one of the MACs that " + old.Name + " has reported; correct the row")
		}
	}
	return e, profile.CheckFiles(p.Snapshot, e.Next)
}
