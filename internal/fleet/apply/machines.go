package apply

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/merge"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const machineKind = "Machine"

// addMachines stays on one core, so that a large preview leaves the others to the writes.
func (p *plan) addMachines(ctx context.Context, results []*result) error {
	all := make([]*machine, len(results))
	for i, res := range results {
		all[i] = p.readMachine(res)
	}
	p.findRecords(all)
	const machinesAtOnce = 1024
	for some := range slices.Chunk(all, machinesAtOnce) {
		err := ctx.Err()
		if err == nil && p.CheckMemory != nil {
			err = p.CheckMemory()
		}
		if err != nil {
			return err
		}
		for _, m := range some {
			if e := p.decide(m); e != nil {
				m.step = p.AddStep(*e)
				m.step.Location = m.Location
			} else if !p.options.ValidateOnly {
				p.DependOn(m.values)
			}
		}
	}
	return nil
}

func (p *plan) readMachine(res *result) *machine {
	given := res.manifest.GetMachine()
	values, err := record.NormalizePartial(given)
	values.Source = p.options.Source
	switch {
	case err != nil:
		res.refuse(invalid, err)
	case values.Name == "":
		res.refuse(invalid, refusal.OfField(refusal.Invalid, "name", "is required; give the machine's host name"))
	case given.State != 0 && given.State != record.Active && given.State != record.Retired:
		res.refuse(invalid, refusal.OfField(refusal.Invalid, "state", "%s is not for a manifest; use ACTIVE or RETIRED, or leave it out", given.State))
	}
	return &machine{res, values, given.State}
}

// decide gives a manifest its action. It returns nil if nothing is to be written.
func (p *plan) decide(m *machine) *inventory.Edit {
	var e inventory.Edit
	var err error
	switch {
	case m.Action == invalid:
		return nil
	case m.state == record.Retired && (m.old == nil || m.old.Retired() && m.old.Source != p.options.Source):
		m.Action = unchanged
		return nil
	case m.old == nil:
		m.Action = created
		e, err = p.create(m)
	default:
		m.Action = unchanged // until describeMachine has seen the step
		e, err = p.update(m)
	}
	if err != nil {
		m.refuse(invalid, err)
	}
	if err != nil || !e.HasEffect() {
		return nil
	}
	return &e
}

func (p *plan) create(m *machine) (e inventory.Edit, _ error) {
	if m.manifest.GetMachine().Etag != "" {
		return e, refusal.OfField(refusal.Stale, "etag", "there is no machine %s; leave the etag out to create it", m.Name)
	}
	in, err := record.Normalize(m.values)
	if err != nil {
		return e, err
	}
	e = edit.Write{Values: in, FromSource: true}.Create()
	e.Next.Cluster = cmp.Or(in.Cluster, p.Caller.Clusters.Single())
	return e, p.Records.CheckNotRevived(p.Caller, e.Next)
}

func (p *plan) update(m *machine) (e inventory.Edit, _ error) {
	old := m.old
	cleared, unknown := fields.Select(m.manifest.Clear[:min(len(m.manifest.Clear), record.MaxParts)])
	if len(unknown) > 0 {
		return e, refusal.OfField(refusal.Invalid, "clear", "%s is not a field of a machine", refusal.Quote(unknown[0]))
	}
	spellAs(old.Instance, m.values)
	w := edit.Write{Values: m.values, Clear: cleared, Reorder: true, FromSource: true, Declarative: true}
	w.Keeps = func(part string) bool { return !fields.IsClearable(part) }
	if !slices.Contains(old.Given.GetGiven(), "hardware.systemUuid") { // a source may take back a board that it gave itself
		if warning := merge.KeepNewBoard(p.Snapshot, &w, old); warning != nil {
			m.Warnings = append(m.Warnings, *warning)
		}
	}
	if err := cmp.Or(old.CheckEtags(m.manifest.GetMachine().Etag), m.checkSameMachine(w.Values.Hardware)); err != nil {
		return e, err
	}
	p.FollowMove(w, old)
	if old.State == record.Pending {
		w.ClearLeases()
	}
	e, err := w.Update(old)
	if err != nil {
		return e, err
	}
	e.Given.Given = slices.DeleteFunc(e.Given.Given, func(part string) bool { return part == edit.RetiredBySource })
	err = p.setState(m, &e)
	return e, cmp.Or(err, p.Records.CheckRename(p.Caller, old, e.Next))
}

// spellAs gives values old's spelling wherever the two mean the same.
func spellAs(old, values *musterv1.Instance) {
	keepOrder := func(given *[]string, had []string) {
		if !slices.Equal(*given, had) && sets.New(*given...).Equal(sets.New(had...)) {
			*given = slices.Clone(had)
		}
	}
	keepOrder(&values.Aliases, old.Aliases)
	if h := values.Hardware; h != nil {
		keepOrder(&h.Macs, old.Hardware.GetMacs())
		had := old.Hardware.GetSystemUuid()
		if h.SystemUuid != had && smbios.UUIDKey(had) != "" && smbios.UUIDKey(had) == smbios.UUIDKey(h.SystemUuid) {
			h.SystemUuid = had // the other byte order
		}
	}
}

// setState has an edit retire, reinstate or approve its machine, if the manifest means that.
func (p *plan) setState(m *machine, e *inventory.Edit) error {
	old := m.old
	switch {
	case old.State == record.Pending && m.state == record.Retired:
		return errNeverApproved(old)
	case old.State == record.Pending && m.state == record.Active:
		e.Action, e.Next.State = musterv1.HistoryEntry_APPROVE, record.Active
		return p.CheckApproval(old.Name, e.Next)
	case old.State == record.Pending:
		m.Warnings = append(m.Warnings, "it stays pending; to approve it, and so to have it installed, add state: ACTIVE, "+
			"or run muster approve "+m.Name)
	case m.state == record.Retired && old.Active():
		e.Action, e.Next.State = musterv1.HistoryEntry_RETIRE, record.Retired
		noteRetirement(e.Given)
	case m.state == record.Retired && p.hasRetired(old):
		noteRetirement(e.Given)
	case m.state == record.Retired || old.Active():
	case p.hasRetired(old):
		e.Action, e.Next.State, e.Next.RetireTime = musterv1.HistoryEntry_REINSTATE, record.Active, nil
	default:
		return refusal.OfField(refusal.WrongState, "state", "%s has been retired, and not by the source %s; remove its manifest "+
			"or add state: RETIRED, or else run muster reinstate %s", old.Name, p.options.Source, old.Id)
	}
	return nil
}

func errNeverApproved(r *inventory.Record) error {
	return refusal.New(refusal.WrongState, "%[1]s was never approved, so it cannot be retired; run muster purge %[1]s", r.Name)
}

func noteRetirement(given *musterv1.SourceFields) {
	given.Given = sets.List(sets.New(given.Given...).Insert(edit.RetiredBySource))
}

// addOtherMachines prunes or lists the machines that no manifest is about.
func (p *plan) addOtherMachines() {
	if !p.prunes() && !p.options.ListUndeclared {
		return
	}
	for e := range p.Records.Listing().All() {
		switch {
		case !e.Live() || !p.Caller.Sees(e.Cluster) || p.named[subject{name: e.ID}] != nil:
		case p.prunes() && e.Active() && e.Source == p.options.Source && p.Caller.Owns(e.Cluster):
			p.pruneMachine(e.Record())
		case p.options.ListUndeclared:
			res := p.addResult(machineKind, e.Name, nil)
			res.Action, res.Source = undeclared, e.Source
		}
	}
}

func (p *plan) pruneMachine(old *inventory.Record) {
	res := p.addResult(machineKind, old.Name, nil)
	res.Action, res.Source, res.old = pruned, old.Source, old
	if !p.claim(res, subject{name: old.Id}, "remove") {
		return
	}
	if old.State == record.Pending {
		res.refuse(kept, errNeverApproved(old))
		return
	}
	if err := p.checkMayPrune(old.Source); err != nil {
		res.refuse(kept, err)
		return
	}
	e := inventory.Retirement(old)
	e.Next.Source, e.Given = p.options.Source, new(musterv1.SourceFields)
	if old.Source == p.options.Source && old.Given != nil {
		e.Given = old.Given.CloneVT()
	}
	noteRetirement(e.Given)
	res.step = p.AddStep(e)
	res.step.Prunes = true
}

// describeMachine completes a machine's result, once the plan is made.
func (p *plan) describeMachine(res *result) {
	var in *musterv1.Instance
	switch {
	case res.Kind != machineKind || res.Action == invalid:
		return
	case res.step != nil:
		in = res.step.Record()
	case res.old != nil:
		in = res.old.Instance
	default:
		return
	}
	if p.options.WithResources {
		res.Resource = &musterv1.Manifest{Resource: &musterv1.Manifest_Machine{Machine: in}}
	}
	if res.step == nil || res.Action == kept || res.Action == pruned {
		return
	}
	if warning := edit.WarningOf(p.Snapshot, p.Caller, in); warning != nil {
		res.Warnings = append(res.Warnings, *warning)
	}
	if res.Action != created {
		res.Changes = res.step.Changes
		p.noteSource(res)
		return
	}
	res.Changes = slices.DeleteFunc(fields.Diff(&musterv1.Instance{Name: in.Name, Source: in.Source, State: in.State}, in),
		func(c *musterv1.FieldChange) bool {
			return c.Field == "providerId" && strings.HasSuffix(c.NewValue, "/"+in.Id)
		})
}
