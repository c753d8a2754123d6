package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/cores"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A plan is what an import does to one state of the inventory.
type plan struct {
	*edit.Plan
	*Import
	results []*result
}

// A matching is a plan while its rows find their records.
type matching struct {
	*plan
	file      *match.File
	mentioned map[string]bool        // the id of every record that some row may be about
	uncertain bool                   // a row is too broken to say which machine it is
	firstRow  map[machine]*storedRow // the first row about each record, or each new name
}

// A machine has the id of a record, or the name of a new one.
type machine struct{ id, name string }

// A result is what becomes of one row, or of one record that is pruned.
type result struct {
	*musterv1.ImportResult
	row  *storedRow // nil for a retirement
	step *edit.Step // nil unless something is to be written
}

func (res *result) refuse(action musterv1.ImportResult_Action, notes ...string) {
	res.Action, res.Notes, res.step = action, notes, nil
}

func (p *plan) addRows(ctx context.Context) error {
	m := &matching{plan: p, mentioned: map[string]bool{}, firstRow: map[machine]*storedRow{}}
	all := cores.Map(p.storedRows(), (*storedRow).decode)
	m.file = p.policy.newFile(m, all)
	type finding struct {
		match.Row
		matters bool
	}
	const rowsAtOnce = 1024
	for rows := range slices.Chunk(all, rowsAtOnce) {
		if p.CheckMemory != nil {
			if err := p.CheckMemory(); err != nil {
				return err
			}
		}
		findings := cores.Map(rows, func(r *row) (f finding) {
			f.Row, f.matters = p.policy.find(m, r)
			return f
		})
		for i, r := range rows {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			steps := len(p.Steps)
			if findings[i].matters {
				m.addRow(r, findings[i].Row)
			}
			if len(p.Steps) == steps || p.Steps[steps].Next != r.facts { // otherwise its facts are those of its step
				p.DependOn(r.facts)
				p.DependOn(&musterv1.Instance{Name: r.nodeName})
			}
		}
		clear(rows)
	}
	p.policy.retire(m)
	return nil
}

// factsOf yields what some rows say of their machines.
func factsOf(rows []*row, accepts func(*row) bool) iter.Seq[*musterv1.Instance] {
	return func(yield func(*musterv1.Instance) bool) {
		for _, r := range rows {
			if accepts(r) && !yield(r.facts) {
				return
			}
		}
	}
}

func (p *matching) addRow(r *row, found match.Row) {
	isNew := len(found.Live) == 0
	for _, existing := range found.Live {
		p.mentioned[existing.Id] = true
	}
	notes, problems := slices.Clip(r.notes), slices.Clip(r.problems)
	problems = append(problems, r.openDoubts(found.Live)...)
	if found.Doubt != "" {
		problems = append(problems, found.Doubt)
	}
	if similar := found.SameMAC; similar != nil {
		doubt := "it has a MAC of " + similar.DescribeTo(p.Caller) + ", but other MACs too"
		notes = append(notes, doubt+", so it is taken for another machine")
		if p.Options.Prune && similar.Source == p.Options.Source && !p.file.Names(similar.Name) {
			p.mentioned[similar.Id] = true
			problems = append(problems, doubt+"; if it is that machine give the row its id, and if not leave that MAC out")
		}
	}
	if isNew && r.facts.Name == "" && len(problems) == 0 {
		problems = []string{"name: is required for a new machine; fill it in, or remove the row if it is a title or a row of units"}
	}
	if r.Filtered {
		return
	}

	res := &result{ImportResult: &musterv1.ImportResult{Location: r.Location, Name: r.facts.Name, Notes: notes}, row: r.storedRow}
	p.results = append(p.results, res)
	switch {
	case found.Retired != nil:
		res.refuse(musterv1.ImportResult_SKIPPED, found.Retired.DescribeTo(p.Caller)+" is retired; reinstate it to have it back")
	case p.policy.skips(r, isNew):
		res.refuse(musterv1.ImportResult_SKIPPED, "the row is marked "+r.state.String())
	case len(problems) > 0:
		if p.Options.Prune && isNew && (len(r.Problems) > 0 || !record.IsName(r.facts.Name)) {
			p.uncertain, problems = true, append(problems, "it could be any machine, so nothing is pruned")
		}
		res.refuse(musterv1.ImportResult_INVALID, problems...)
	default:
		if err := p.decide(res, r, found); err != nil {
			res.refuse(musterv1.ImportResult_INVALID, strings.Split(err.Error(), "\n")...)
		}
	}
}

// decide gives the result of a valid row its step.
func (p *matching) decide(res *result, r *row, found match.Row) error {
	about := machine{name: r.facts.Name}
	var old *musterv1.Instance
	if len(found.Live) > 0 {
		about, old = machine{id: found.Live[0].Id}, found.Live[0].Instance
	}
	if first := p.firstRow[about]; first != nil {
		return p.describeRepeat(first.decode(), r, old)
	}
	p.firstRow[about] = r.storedRow
	if r.MayBeCut != "" {
		res.Notes = append(slices.Clip(res.Notes), "check the last value, since the file may be cut: "+r.MayBeCut)
	}
	keepsProtocol := p.Options.Follow && old.GetBmc().GetUrl() != "" || hostOf(old.GetBmc().GetUrl()) == hostOf(r.values.Bmc.GetUrl())
	if r.bareBMC && !keepsProtocol {
		res.Notes = append(slices.Clip(res.Notes), "a BMC that is given as a bare address is taken to speak Redfish")
	}
	var err error
	if old == nil {
		err = p.create(res, r)
	} else {
		writesName := !r.KeepName && (len(p.Options.Only) == 0 || slices.Contains(p.Options.Only, "name"))
		err = p.update(res, r, found.Live[0], writesName && found.MayRename)
	}
	if res.step != nil {
		res.step.IsInstalled = r.KeepName // the row is a Node
	}
	return err
}

// describeRepeat refuses the second row about one record or one new name. Equal names do not make them one machine.
func (p *plan) describeRepeat(first, second *row, old *musterv1.Instance) error {
	switch {
	case first.facts.EqualVT(second.facts):
		return fmt.Errorf("it repeats %s; keep one", first.Location)
	case old != nil && (p.Options.Approve || first.facts.Name != second.facts.Name || first.facts.Name == ""):
		return fmt.Errorf("it finds the record %s, and so does %s; keep one, or correct what they have in common", old.Name, first.Location)
	default:
		return fmt.Errorf("%s has the name %s too; if they are two machines, give each a name of its own, "+
			"as with --map 'name={Name}.{Site}', and otherwise keep one", first.Location, second.facts.Name)
	}
}

func (p *plan) addStep(res *result, action musterv1.ImportResult_Action, e inventory.Edit) {
	res.Action, res.step = action, p.AddStep(e)
	res.step.Location = res.Location
}

func (p *plan) addRetirement(old *inventory.Record, location string) *edit.Step {
	res := &result{ImportResult: &musterv1.ImportResult{Location: location, Name: old.Name}}
	p.results = append(p.results, res)
	p.addStep(res, musterv1.ImportResult_RETIRED, inventory.Retirement(old))
	return res.step
}

func (p *plan) create(res *result, r *row) error {
	in, err := r.newRecord()
	if err == nil {
		p.addStep(res, musterv1.ImportResult_CREATED, edit.Write{Values: in, FromSource: p.Options.Source != ""}.Create())
	}
	return err
}

// newRecord returns the machine that a row gives. That may be the row's own values.
func (r *row) newRecord() (*musterv1.Instance, error) {
	if r.facts == r.values && r.nodeName == "" {
		return r.values, nil
	}
	in := r.values.CloneVT()
	in.Id, in.Cluster = r.facts.Id, cmp.Or(in.Cluster, r.facts.Cluster)
	r.addNodeName(in, nil)
	return record.Normalize(in)
}

func (p *plan) update(res *result, r *row, old *inventory.Record, rename bool) error {
	e, err := p.policy.update(p, res, p.writeOf(r, old, rename), old)
	if err != nil || res.Action == musterv1.ImportResult_SKIPPED {
		return err
	}
	res.Name = e.Next.Name
	if e.ChangesRecord() {
		if old.CheckEtags(r.etag) != nil {
			return errors.New("etag: " + old.Name + " has changed since this file was made; get it again, or remove the row's etag")
		}
		if err := r.checkNotCut(old.Instance, e.Next); err != nil {
			return err
		}
		if err := p.Records.CheckRename(p.Caller, old, e.Next); err != nil {
			return err
		}
		p.addStep(res, musterv1.ImportResult_UPDATED, e)
		return nil
	}
	res.Action, res.Notes = musterv1.ImportResult_UNCHANGED, nil
	if e.HasEffect() && p.Caller.Owns(old.Cluster) { // the record is to remember other fields as its source's
		p.AddStep(e)
	}
	return nil
}

// writeOf returns what a row writes to its record. The write has values of its own.
func (p *plan) writeOf(r *row, old *inventory.Record, rename bool) edit.Write {
	w := edit.Write{Values: r.values.CloneVT(), FromSource: p.Options.Source != "", Declarative: p.Options.Declarative}
	w.Values.Id = ""
	if !rename {
		w.Values.Name = ""
	}
	if r.bareBMC && hostOf(old.Bmc.GetUrl()) == hostOf(r.values.Bmc.Url) {
		w.Values.Bmc.Url = old.Bmc.Url
	}
	if !w.Declarative {
		w.Clear = p.replaced
	}
	r.addNodeName(w.Values, old.Aliases)
	kept, _ := fields.Select(r.Keep)
	w.Keeps = func(part string) bool {
		switch {
		case part == "maintenance" && !w.Declarative && old.Maintenance.GetActor() != p.Caller.Name:
			return true // a blank cell does not end somebody else's
		case len(p.only) > 0 && (!p.only.Has(part) || len(p.replaced) > 0 && !p.replaced.Has(part)):
			return true
		default:
			return kept.Has(part)
		}
	}
	return w
}

// keepHardware makes a write say nothing about the hardware.
func keepHardware(w *edit.Write) {
	keeps := w.Keeps
	w.Values.Hardware = nil
	w.Keeps = func(part string) bool { return strings.HasPrefix(part, "hardware.") || keeps(part) }
}

// addNodeName lets a Node find its record although that has a prefix.
func (r *row) addNodeName(values *musterv1.Instance, recorded []string) {
	if r.nodeName == "" {
		return
	}
	if len(values.Aliases) == 0 {
		values.Aliases = slices.Clone(recorded)
	}
	values.Aliases = append(values.Aliases, r.nodeName)
}
