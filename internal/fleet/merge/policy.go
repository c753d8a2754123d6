package merge

import (
	"errors"

	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A policy is what differs between the four kinds of merge: an import, a sync, an approval and a seed. The other three
// embed importing, and replace what they do in another way.
type policy interface {
	checkOptions(*record.Checker, *options)
	// newFile gives the matcher the rows that may find a record by their names or hardware.
	newFile(*matching, []*row) *match.File
	// find matches a row. It returns false if the row is to be passed over in silence. It changes nothing, since
	// several rows are matched at once.
	find(*matching, *row) (_ match.Row, matters bool)
	// skips reports whether a row is left out because of the state that its file gives it.
	skips(r *row, isNew bool) bool
	// update returns the edit of a row's record. It may change the write, and add to the result.
	update(*plan, *result, edit.Write, *inventory.Record) (inventory.Edit, error)
	// retire adds the retirements, after all the other rows.
	retire(*matching)
	// advice says what to do about invalid rows.
	advice() string
}

type options = musterv1.ImportInstancesRequest

func policyOf(o *options) policy {
	switch {
	case o.Approve:
		return approving{}
	case o.Follow:
		return syncing{}
	case o.CreateOnly:
		return seeding{}
	default:
		return importing{}
	}
}

// importing merges a file, as muster import does.
type importing struct{}

func (importing) checkOptions(c *record.Checker, o *options) {
	if o.Prune && o.Source == "" {
		c.Add("prune", "needs a source, whose records are the ones to prune")
	}
}

func (importing) newFile(p *matching, all []*row) *match.File {
	return match.NewFile(p.Records, p.Caller, factsOf(all, func(*row) bool { return true }))
}

func (importing) find(p *matching, r *row) (match.Row, bool) {
	return p.file.Match(r.facts, r.nodeName), true
}

func (importing) skips(r *row, isNew bool) bool {
	return isNew && (r.state == record.Retired || r.state == record.Pending)
}

func (importing) update(_ *plan, _ *result, w edit.Write, old *inventory.Record) (inventory.Edit, error) {
	return w.Update(old)
}

// retire prunes the source's records that no row is about.
func (importing) retire(p *matching) {
	// An empty file is more likely a failed export than a wish to retire everything.
	if !p.Options.Prune || p.uncertain || p.Len() == 0 {
		return
	}
	var missing []*inventory.Record
	for e := range p.Records.Listing().All() {
		if e.Active() && e.Source == p.Options.Source && p.Caller.Owns(e.Cluster) && !p.mentioned[e.ID] {
			missing = append(missing, e.Record())
		}
	}
	if p.refusePruningIfCut(missing) {
		return
	}
	for _, r := range missing {
		p.addRetirement(r, "").Prunes = true
	}
}

func (importing) advice() string {
	return "correct the invalid rows, or take the rest with --skip-invalid"
}

// seeding only registers new machines, as a daemon's seed and import --create-only do.
type seeding struct{ importing }

func (seeding) checkOptions(c *record.Checker, o *options) {
	if o.Prune {
		c.Add("prune", "changes records, which createOnly forbids; keep one")
	}
}

func (seeding) update(_ *plan, res *result, w edit.Write, old *inventory.Record) (inventory.Edit, error) {
	e, err := w.Update(old)
	if err == nil && e.ChangesRecord() {
		res.refuse(musterv1.ImportResult_SKIPPED,
			"it differs from the record of "+old.Name+", and only new machines are taken; change that record itself")
	}
	return old.Edit(musterv1.HistoryEntry_UPDATE), err
}

// approving puts pending machines into service, as muster approve --file does.
type approving struct{ importing }

func (approving) checkOptions(c *record.Checker, o *options) {
	if o.Follow || o.Prune || o.CreateOnly || o.NamePrefix != "" {
		c.Add("approve", "does not go with follow, prune, createOnly or namePrefix")
	}
}

func (approving) find(p *matching, r *row) (match.Row, bool) { return p.file.ByHardware(r.facts), true }

func (approving) skips(r *row, _ bool) bool { return r.state == record.Retired }

func (approving) advice() string { return "correct or remove the invalid rows" }

// update accepts a row about an active machine only if it changes nothing, as when a file is given twice.
func (approving) update(p *plan, _ *result, w edit.Write, old *inventory.Record) (inventory.Edit, error) {
	keepHardware(&w) // the row has only enough of it to find the machine
	w.ClearLeases()
	e, err := w.Update(old)
	if err != nil {
		return e, err
	}
	if old.Active() && e.ChangesRecord() {
		return e, errors.New("it is " + old.Name + ", which is in service and differs from the row; " +
			"remove the row, or change that record with set or import")
	}
	e.Action, e.Next.State = musterv1.HistoryEntry_APPROVE, record.Active
	if old.Active() {
		return e, nil
	}
	return e, p.CheckApproval(old.Name, e.Next)
}
