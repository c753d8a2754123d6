package roll

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A draft is one roll as of one snapshot, with a copy of its progress to change. Nothing is stored before save.
type draft struct {
	*progress
	plan   *musterv1.Roll
	stored *progress
	// edit is the change of a machine's maintenance that belongs in the same commit, if there is one.
	edit *inventory.Edit
	// items are for the change log.
	items []*musterv1.ChangeItem

	now      time.Time
	snapshot *ledger.Snapshot
	records  *inventory.Index
	nodes    *nodes.View
	installs *install.View
	pools    *pool.View
}

func (s Service) newDraft(snapshot *ledger.Snapshot, caller auth.Caller) *draft {
	now := s.Now()
	return &draft{
		now: now, snapshot: snapshot, records: inventory.IndexOf(snapshot), nodes: nodes.NewView(snapshot, caller, now),
		installs: install.NewView(snapshot, caller, now), pools: s.Edits.Search.Pools.View(snapshot, caller),
	}
}

func (s Service) open(snapshot *ledger.Snapshot, caller auth.Caller, name string) (*draft, error) {
	stored := progresses.Get(snapshot, name)
	if stored == nil || !stored.isVisibleTo(caller) {
		return nil, refusal.New(refusal.NotFound, "there is no roll %s; see muster roll list", refusal.Quote(name))
	}
	d := s.newDraft(snapshot, caller)
	d.plan, d.stored, d.progress = plans.Get(snapshot, name), stored, stored.clone()
	return d, nil
}

func (d *draft) isChanged() bool { return !reflect.DeepEqual(d.progress, d.stored) }

func (d *draft) save(tx *changelog.Tx) {
	if !d.isChanged() {
		return
	}
	if !slices.ContainsFunc(d.States, isLeft) {
		d.log("finished")
	}
	d.put(tx, d.plan.Name)
	for _, item := range d.items {
		tx.Log(item)
	}
}

func (d *draft) log(action string, changes ...*musterv1.FieldChange) {
	item := &musterv1.ChangeItem{Kind: Kind, Action: action, Name: d.plan.Name, Cluster: d.onlyCluster(), Changes: changes}
	d.items = append(d.items, item)
}

func (d *draft) byID(id string) *inventory.Record {
	return d.records.First(record.ByID.Of(record.Fold(id)), inventory.All)
}

// recordOf returns nil if the machine is no longer an active one of the cluster that it had in the plan.
func (d *draft) recordOf(i int) *inventory.Record {
	m := d.plan.Machines[i]
	if r := d.byID(m.Id); r != nil && r.Active() && r.Cluster == m.Cluster {
		return r
	}
	return nil
}

// maintenanceReason marks a maintenance as the roll's. Whoever gives it another reason has taken it over.
func (d *draft) maintenanceReason() string { return edit.RollReason + d.plan.Name }

func (d *draft) owns(r *inventory.Record) bool {
	return r != nil && r.Maintenance.GetReason() == d.maintenanceReason()
}

func (d *draft) setMaintenance(r *inventory.Record, m *musterv1.Maintenance) {
	e := r.Edit(musterv1.HistoryEntry_UPDATE)
	e.Next.Maintenance = m
	d.edit = &e
}

// enter moves a taken machine to a phase, and gives it the whole time for that.
func (d *draft) enter(i int, next phase) {
	j := d.Jobs[i]
	j.Phase, j.Since = next, d.now
	j.Problem, j.Tries, j.NextTry = "", 0, time.Time{}
	d.Jobs[i] = j
}

// drop ends a machine's job, if it has one, and gives it a state.
func (d *draft) drop(i int, m storedState) {
	if m == done {
		d.Spent += d.now.Sub(d.Jobs[i].Taken)
	}
	delete(d.Jobs, i)
	delete(d.Notes, i)
	d.States[i] = m
}

func (d *draft) fail(i int, why string) {
	j := d.Jobs[i]
	j.Failure, j.Problem, j.Since = shorten(why), "", d.now
	d.Jobs[i] = j
	d.log("failed", &musterv1.FieldChange{Field: "machine", NewValue: d.plan.Machines[i].Name},
		&musterv1.FieldChange{Field: "problem", NewValue: j.Failure})
}

// shorten makes a text from a client, a shim or a BMC fit to be stored.
func shorten(text string) string {
	text = token.Redact(text)
	if len(text) > maxText {
		return strings.ToValidUTF8(text[:maxText], "") + "…"
	}
	return text
}
