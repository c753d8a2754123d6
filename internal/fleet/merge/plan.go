package merge

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A plan is what an import does to one state of the inventory.
type plan struct {
	*Import
	snapshot *ledger.Snapshot
	index    *inventory.Index
	nodes    *nodes.View
	steps    []*step
	// refusal says why the import may not be made, or is nil.
	refusal error
	// batch is what to write. It is empty for a dry run, and if there is a refusal.
	batch inventory.Batch

	mentioned map[*inventory.Record]bool // every record that some row may be about
	uncertain bool                       // a row is too broken to say which machine it is
	firstRow  map[any]string             // the location of the first row about each record, or each new name
}

// A step is what becomes of one row, or of one record that is pruned.
type step struct {
	*musterv1.ImportResult
	edit *inventory.Edit // nil unless something is to be written
	// created is a new machine as its row gave it. Its Changes take more memory than its record, so they are listed
	// only after the commit.
	created *musterv1.Instance
}

func (s *step) refuse(action musterv1.ImportResult_Action, notes ...string) {
	s.Action, s.Notes, s.Changes, s.edit, s.created = action, notes, nil, nil, nil
}

func (s *step) listCreatedFields() {
	if s.created == nil {
		return
	}
	s.Changes = fields.Diff(&musterv1.Instance{Name: s.created.Name}, s.created)
	if s.created.Id != "" {
		s.Changes = append(s.Changes, &musterv1.FieldChange{Field: "id", NewValue: s.created.Id})
	}
}

func (im *Import) plan(ctx context.Context, snapshot *ledger.Snapshot, limits store.Limits) (*plan, error) {
	ix := inventory.IndexOf(snapshot)
	p := &plan{
		Import: im, snapshot: snapshot, index: ix, nodes: nodes.NewView(snapshot, im.caller, time.Now()),
		mentioned: map[*inventory.Record]bool{}, firstRow: map[any]string{},
	}
	file := p.newFile()
	for r := range im.allRows {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if !im.Options.Follow || r.Intent != musterv1.ImportRow_RETIRE {
			p.addRow(r, file)
		}
	}
	if im.Options.Follow {
		p.addRetirements(file)
	}
	// An empty file is more likely a failed export than a wish to retire everything.
	if im.Options.Prune && !p.uncertain && im.Len() > 0 {
		p.prune()
	}
	p.mentioned, p.firstRow, p.snapshot, p.nodes = nil, nil, nil, nil // the rest of a large import needs the memory
	if err := p.dropConflicts(ctx); err != nil {
		return nil, err
	}
	batch := ix.NewBatch(p.edits())
	p.refusal = errors.Join(p.checkValid(), p.checkDisruption(), batch.CheckFits(limits))
	if p.refusal == nil && !im.Options.ValidateOnly {
		p.batch = batch
	}
	return p, nil
}

func (p *plan) edits() (edits []*inventory.Edit) {
	for _, s := range p.steps {
		if s.edit != nil {
			edits = append(edits, s.edit)
		}
	}
	return edits
}

func (p *plan) addRow(r *row, file *match.File) {
	found, matters := p.match(r, file)
	if !matters {
		return
	}
	isNew := len(found.Live) == 0
	for _, existing := range found.Live {
		p.mentioned[existing] = true
	}
	notes, problems := slices.Clip(r.notes), slices.Clip(r.problems)
	if found.Doubt != "" {
		problems = append(problems, found.Doubt)
	}
	if similar := found.SameMAC; similar != nil {
		doubt := "it has a MAC of " + similar.DescribeTo(p.caller) + ", but other MACs too"
		notes = append(notes, doubt+", so it is taken for another machine")
		if p.Options.Prune && similar.Source == p.Options.Source && !file.Names(similar.Name) {
			p.mentioned[similar] = true
			problems = append(problems, doubt+"; if it is that machine give the row its id, and if not leave that MAC out")
		}
	}
	if isNew && r.facts.Name == "" && len(problems) == 0 {
		problems = []string{"name: is required for a new machine"}
	}
	if r.Filtered {
		return
	}

	s := &step{ImportResult: &musterv1.ImportResult{Location: r.Location, Name: r.facts.Name, Notes: notes}}
	p.steps = append(p.steps, s)
	switch {
	case found.Retired != nil:
		s.refuse(musterv1.ImportResult_SKIPPED, found.Retired.DescribeTo(p.caller)+" is retired; reinstate it to have it back")
	case r.state == record.Retired && (isNew || p.Options.Approve), r.state == record.Pending && isNew && !p.Options.Approve:
		s.refuse(musterv1.ImportResult_SKIPPED, "the row is marked "+r.state.String())
	case len(problems) > 0:
		if p.Options.Prune && isNew && (len(r.Problems) > 0 || !record.IsName(r.facts.Name)) {
			p.uncertain, problems = true, append(problems, "it could be any machine, so nothing is pruned")
		}
		s.refuse(musterv1.ImportResult_INVALID, problems...)
	default:
		if err := p.decide(s, r, found); err != nil {
			s.refuse(musterv1.ImportResult_INVALID, strings.Split(err.Error(), "\n")...)
		}
	}
}

// decide gives the step of a valid row its edit.
func (p *plan) decide(s *step, r *row, found match.Row) error {
	var machine any = r.facts.Name
	var old *musterv1.Instance
	if len(found.Live) > 0 {
		machine, old = found.Live[0], found.Live[0].Instance
	}
	if first := p.firstRow[machine]; first != "" {
		return errors.New("it is the same machine as " + first + "; keep one")
	}
	p.firstRow[machine] = r.Location

	keepsProtocol := p.Options.Follow && old.GetBmc().GetUrl() != "" || hostOf(old.GetBmc().GetUrl()) == hostOf(r.values.Bmc.GetUrl())
	if r.bareBMC && !keepsProtocol {
		s.Notes = append(slices.Clip(s.Notes), "a BMC that is given as a bare address is taken to speak Redfish")
	}
	if old == nil {
		return p.create(s, r)
	}
	writesName := !r.KeepName && (len(p.Options.Only) == 0 || slices.Contains(p.Options.Only, "name"))
	return p.update(s, r, found.Live[0], writesName && found.MayRename)
}

func (p *plan) create(s *step, r *row) (err error) {
	normal := r.values
	if r.facts != r.values || r.nodeName != "" {
		merged := r.mergeOver(&musterv1.Instance{Id: r.facts.Id, Cluster: r.facts.Cluster}, true)
		r.addNodeName(merged)
		normal, err = record.Normalize(merged)
		if err != nil {
			return err
		}
	}
	s.Action, s.edit, s.created = musterv1.ImportResult_CREATED, new(inventory.Creation(normal)), normal
	return s.edit.Confine(p.caller)
}

func (p *plan) update(s *step, r *row, old *inventory.Record, rename bool) error {
	merged := r.mergeOver(old.Instance, rename)
	for _, f := range p.replaced {
		if !slices.Contains(r.Keep, f.Column) {
			f.RemoveMissing(merged, r.values)
		}
	}
	r.addNodeName(merged)
	if p.Options.Approve {
		r.prepareApproval(old.Instance, merged)
	}
	if p.Options.Follow {
		warning, err := p.follow(r, old.Instance, merged)
		if err != nil {
			return err
		}
		if warning != "" {
			s.Warning = &warning
		}
	}
	next, err := record.NormalizeOver(old.Instance, merged)
	if err != nil {
		return err
	}
	next = wire.KeepUnknown(next, old.Instance)
	s.Name = next.Name
	action := musterv1.HistoryEntry_UPDATE
	if p.Options.Approve {
		action = musterv1.HistoryEntry_APPROVE
		if err := p.approve(old.Instance, next); err != nil {
			return err
		}
	}
	if proto.Equal(old.Instance, next) {
		s.Action, s.Notes = musterv1.ImportResult_UNCHANGED, nil
		return nil
	}
	if p.Options.CreateOnly {
		s.refuse(musterv1.ImportResult_SKIPPED,
			"it differs from the record of "+old.Name+", and only new machines are taken; change that record itself")
		return nil
	}
	if err := p.index.CheckRename(p.caller, old, next); err != nil {
		return err
	}
	s.Action, s.Changes = musterv1.ImportResult_UPDATED, fields.Diff(old.Instance, next)
	s.edit = &inventory.Edit{Action: action, Old: old, Next: next}
	return s.edit.Confine(p.caller)
}

// prune retires the source's records that no row is about.
func (p *plan) prune() {
	for r := range p.index.All() {
		callersOwn := p.caller.Cluster == "" || r.Cluster == p.caller.Cluster
		if r.Active() && r.Source == p.Options.Source && callersOwn && !p.mentioned[r] {
			result := &musterv1.ImportResult{Name: r.Name, Action: musterv1.ImportResult_RETIRED}
			p.steps = append(p.steps, &step{ImportResult: result, edit: new(inventory.Retirement(r))})
		}
	}
}
