// Package merge merges the rows of an import into the inventory.
//
// It finds each row's record, and says what to write to it. Package edit judges and commits those steps.
package merge

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sourcegraph/conc"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/cores"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An Import is the rows of a file. They are normalised as they arrive.
type Import struct {
	// Options is the request without its records.
	Options *musterv1.ImportInstancesRequest
	// CheckMemory is optional. It is called now and then during the plan, and its error refuses the import.
	CheckMemory func() error

	caller auth.Caller
	// An import has two lists of records, which come in this order in its report.
	instances, rows []*storedRow
	// reading is the work on the latest part, which goes on while the next one arrives.
	reading conc.WaitGroup

	counts        map[musterv1.ImportResult_Action]int
	notPruned     int
	partlyApplied bool
	policy        policy
	// replaced selects the parts of Options.Replace, and only those of Options.Only.
	replaced, only fields.Selector
}

// NewImport checks an import's options, and returns an import without rows.
func NewImport(caller auth.Caller, options *musterv1.ImportInstancesRequest) (*Import, error) {
	var c record.Checker
	im := &Import{Options: options, caller: caller, policy: policyOf(options)}
	options.Source = c.Word("source", options.Source)
	im.policy.checkOptions(&c, options)
	if options.Declarative && options.Source == "" {
		c.Add("declarative", "needs a source, whose fields are the ones to clear")
	}
	options.Declarative = options.Source != "" && (options.Declarative || options.Follow || len(options.Replace) > 0)
	if options.EverySeconds < 0 {
		c.Add("everySeconds", "%d is negative; leave it out", options.EverySeconds)
	}
	im.replaced = selectColumns(&c, "replace", options.Replace)
	var badPaths error
	options.Only, badPaths = record.CheckPaths("only", options.Only)
	im.only, _ = fields.Select(options.Only)
	return im, cmp.Or(c.Err(refusal.Invalid), badPaths)
}

func selectColumns(c *record.Checker, path string, columns []string) fields.Selector {
	if !c.Within(path, len(columns), record.MaxParts) {
		return nil
	}
	selector, unknown := fields.Select(columns)
	for _, column := range columns {
		if !fields.IsClearable(column) || slices.Contains(unknown, column) {
			c.Add(path, "%s is not a field that an import may clear; name it as an export's column does", refusal.Quote(column))
		}
	}
	return selector
}

// Add takes over the records of one part of the request.
func (im *Import) Add(part *musterv1.ImportInstancesRequest) {
	im.reading.Wait()
	var given []*musterv1.ImportRow
	for i, in := range part.Instances {
		given = append(given, &musterv1.ImportRow{Instance: in, Location: record.Item("instances", len(im.instances)+i)})
	}
	for i, r := range part.Rows {
		if r.Location == "" {
			r.Location = record.Item("rows", len(im.rows)+i)
		}
		given = append(given, r)
	}
	instances := len(part.Instances)
	im.reading.Go(func() {
		read := cores.Map(given, func(r *musterv1.ImportRow) *storedRow { return readRow(im.caller, im.Options, r) })
		im.instances, im.rows = append(im.instances, read[:instances]...), append(im.rows, read[instances:]...)
	})
}

// Len returns the number of rows.
func (im *Import) Len() int { return len(im.storedRows()) }

func (im *Import) storedRows() []*storedRow {
	im.reading.Wait()
	return slices.Concat(im.instances, im.rows)
}

// Counts returns how many results have each action, or nil if the import has not been planned.
func (im *Import) Counts() map[musterv1.ImportResult_Action]int { return im.counts }

// LeftOut returns how many rows were invalid, and how many machines the guard kept from being pruned.
func (im *Import) LeftOut() int { return im.counts[musterv1.ImportResult_INVALID] + im.notPruned }

// Fields returns the fields that some row gives a value, with each label on its own as labels.KEY.
func (im *Import) Fields() []string {
	given := map[string]bool{}
	for _, f := range fields.Columns {
		if f.Path != "labels" && slices.Contains(im.Options.Replace, f.Column) {
			given[f.Path] = true
		}
	}
	for _, stored := range im.storedRows() {
		r := stored.decode()
		for _, f := range fields.Columns {
			if !given[f.Path] && f.Path != "labels" && f.Path != "state" && f.Cell(r.values) != "" {
				given[f.Path] = true
			}
		}
		for key := range r.values.Labels {
			given["labels."+key] = true
		}
	}
	return slices.Sorted(maps.Keys(given))
}

// PartlyApplied reports whether the import failed after the first of several commits.
func (im *Import) PartlyApplied() bool { return im.partlyApplied }

// Apply runs an import that is in one message. It takes over the request.
func Apply(ctx context.Context, edits edit.Service, caller auth.Caller, req *musterv1.ImportInstancesRequest) (*musterv1.ImportInstancesResponse, error) {
	im, err := NewImport(caller, wire.Options(req))
	if err != nil {
		return nil, err
	}
	im.Add(req)
	return im.Run(ctx, edits)
}

// Run merges the rows. It checks them as a whole, and writes all or nothing, unless the store needs several commits for them.
func (im *Import) Run(ctx context.Context, edits edit.Service) (*musterv1.ImportInstancesResponse, error) {
	var p *plan // the last one is the one that counts
	o := im.Options
	done, err := edits.Run(ctx, im.caller, edit.Request{
		Options: edit.Options{Force: o.Force, Confirm: o.Confirm, ValidateOnly: o.ValidateOnly, Source: o.Source},
		Large:   true,
		AddSteps: func(steps *edit.Plan) error {
			p = &plan{Import: im, Plan: steps}
			return p.addRows(ctx)
		},
		Check:        func(*edit.Plan) error { return p.checkValid() },
		IsOutdatedBy: func(r *inventory.Record) bool { return o.Prune && r.Source == o.Source },
	})
	if done == nil {
		return nil, err
	}
	if done.WasOvertaken() {
		err = refusal.New(refusal.Stale, "another change got in the way of the import, part of which has been made; run it again to complete it")
	}
	report, created := p.report(edits.Ledger.Latest())
	im.partlyApplied = err != nil && done.Refusal == nil
	if done.Refusal != nil && o.AlwaysReport {
		report.Refusal, err = err.Error(), nil
	}
	if err != nil {
		return nil, err
	}
	cores.ForEach(created, (*result).listValues)
	return report, nil
}

// checkValid gives the results of the refused steps their reasons, and refuses an import that has invalid rows.
func (p *plan) checkValid() error {
	var bad refusal.Fields
	heldBack := 0
	for _, res := range p.results {
		if step := res.step; step != nil && step.Refusal != nil {
			// A machine that is kept from being pruned is no fault of the file, so the rest goes ahead.
			action := musterv1.ImportResult_INVALID
			if step.Prunes && step.IsHeldBack() {
				action = musterv1.ImportResult_SKIPPED
			} else if step.IsHeldBack() {
				heldBack++
			}
			res.refuse(action, strings.Split(step.Refusal.Error(), "\n")...)
		}
		if res.Action == musterv1.ImportResult_INVALID && !p.Options.SkipInvalid {
			bad.Add(res.Location, "%s", strings.Join(res.Notes, "; "))
		}
	}
	switch {
	case len(bad) == 0 || !p.Options.AlwaysReport:
		return bad.Err(refusal.Invalid)
	case heldBack > 0: // the report lists the rows
		return refusal.New(refusal.Invalid, "%s would harm a running machine, which needs --force; otherwise %s",
			words.Count(heldBack, "row"), p.policy.advice())
	default:
		return refusal.New(refusal.Invalid, "%s", p.policy.advice())
	}
}

// report returns the answer, and the results that still need listValues. They no longer need the plan.
func (p *plan) report(snapshot *ledger.Snapshot) (report *musterv1.ImportInstancesResponse, created []*result) {
	report = &musterv1.ImportInstancesResponse{Impact: p.Impact, Warnings: p.Warnings, Digest: p.Digest, ChangeId: p.ChangeID}
	p.counts = map[musterv1.ImportResult_Action]int{}
	report.Impact.Refused = 0 // an invalid row is not a machine, and fails the import unless it may be skipped
	for _, step := range p.Steps {
		if step.IsHeldBack() {
			report.Impact.Refused++
		}
		if step.IsHeldBack() && step.Prunes {
			p.notPruned++
		}
	}
	cores.ForEach(p.results, func(res *result) {
		if res.step != nil {
			res.Warning = cmp.Or(edit.WarningOf(snapshot, p.Caller, res.step.Record()), res.Warning)
			if res.Action == musterv1.ImportResult_UPDATED {
				res.Changes = res.step.Changes
			}
			res.step = nil
		}
	})
	for _, res := range p.results {
		p.counts[res.Action]++
		report.Results = append(report.Results, res.ImportResult)
		if res.Action == musterv1.ImportResult_CREATED {
			created = append(created, res)
		}
	}
	return report, created
}

// listValues gives the result of a new machine its changes, which are the values of its row.
func (res *result) listValues() {
	in, _ := res.row.decode().newRecord() // the plan has done the same
	res.Changes = fields.Diff(&musterv1.Instance{Name: in.Name}, in)
	if in.Id != "" {
		res.Changes = append(res.Changes, &musterv1.FieldChange{Field: "id", NewValue: in.Id})
	}
}
