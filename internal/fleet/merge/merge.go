// Package merge merges the rows of an import into the inventory.
//
// Planning a large import takes seconds, so it is done on a snapshot while other writes go on.
// The ledger's single writer only checks that the plan still holds, and commits it.
package merge

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An Import is the rows of a file. They are normalised as they arrive, so that they are not in memory twice.
type Import struct {
	// Options is the request without its records.
	Options *musterv1.ImportInstancesRequest

	caller auth.Caller
	// An import has two lists of records, which come in this order in its report.
	instances, rows []*row

	counts        map[musterv1.ImportResult_Action]int
	partlyApplied bool
	// replaced has the fields of Options.Replace.
	replaced []*fields.Field
}

// NewImport checks an import's options, and returns an import without rows.
func NewImport(caller auth.Caller, options *musterv1.ImportInstancesRequest) (*Import, error) {
	var c record.Checker
	options.Source = c.Word("source", options.Source)
	if options.Prune && options.Source == "" {
		c.Add("prune", "needs a source, whose records are the ones to prune")
	}
	if options.Prune && options.CreateOnly {
		c.Add("prune", "changes records, which createOnly forbids; keep one")
	}
	if options.Follow && (options.Source == "" || options.Prune || options.CreateOnly || options.NamePrefix != "" || len(options.Only) > 0) {
		c.Add("follow", "needs a source, and does not go with prune, createOnly, namePrefix or only")
	}
	if options.Approve && (options.Follow || options.Prune || options.CreateOnly || options.NamePrefix != "") {
		c.Add("approve", "does not go with follow, prune, createOnly or namePrefix")
	}
	if options.EverySeconds < 0 {
		c.Add("everySeconds", "%d is negative; leave it out", options.EverySeconds)
	}
	replaced := replacedFields(&c, options.Replace)
	var badPaths error
	options.Only, badPaths = record.CheckPaths("only", options.Only)
	if err := cmp.Or(c.Err(refusal.Invalid), badPaths); err != nil {
		return nil, err
	}
	return &Import{Options: options, caller: changelog.WithID(caller), replaced: replaced}, nil
}

func replacedFields(c *record.Checker, columns []string) (replaced []*fields.Field) {
	const most = 300 // more than a record has, with all of its labels
	if len(columns) > most {
		c.Add("replace", "names %d fields, which is more than a record has", len(columns))
		return nil
	}
	for _, column := range columns {
		if f := fields.Clearable(column); f != nil {
			replaced = append(replaced, f)
		} else {
			c.Add("replace", "%s is not a field that an import may clear; name it as an export's column does", refusal.Quote(column))
		}
	}
	return replaced
}

// Add takes the records out of one part of the request.
func (im *Import) Add(part *musterv1.ImportInstancesRequest) {
	for _, in := range part.Instances {
		given := &musterv1.ImportRow{Instance: in, Location: record.Item("instances", len(im.instances))}
		im.instances = append(im.instances, readRow(im.caller, im.Options, given))
	}
	for _, given := range part.Rows {
		given.Location = cmp.Or(given.Location, record.Item("rows", len(im.rows)))
		im.rows = append(im.rows, readRow(im.caller, im.Options, given))
	}
	part.Instances, part.Rows = nil, nil
}

// Len returns the number of rows.
func (im *Import) Len() int { return len(im.instances) + len(im.rows) }

func (im *Import) allRows(yield func(*row) bool) {
	for _, r := range slices.Concat(im.instances, im.rows) {
		if !yield(r) {
			return
		}
	}
}

// Counts returns how many results have each action, or nil if the import has not been planned.
func (im *Import) Counts() map[musterv1.ImportResult_Action]int { return im.counts }

// Fields returns the fields that some row gives a value, with each label on its own as labels.KEY.
func (im *Import) Fields() []string {
	given := map[string]bool{}
	for _, f := range im.replaced {
		if f.Path != "labels" {
			given[f.Path] = true
		}
	}
	for r := range im.allRows {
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

// Apply runs an import that is in one message. It uses up the request.
func Apply(ctx context.Context, l *ledger.Ledger, caller auth.Caller, req *musterv1.ImportInstancesRequest) (*musterv1.ImportInstancesResponse, error) {
	im, err := NewImport(caller, wire.ImportOptions(req))
	if err != nil {
		return nil, err
	}
	im.Add(req)
	return im.Run(ctx, l)
}

// plansOutsideWriter is how often an import is planned on a snapshot. If other writes keep
// changing its machines, it is then planned inside the writer, where nothing can overtake it.
const plansOutsideWriter = 3

var errOutdated = errors.New("the import's plan is outdated")

// Run merges the rows. It checks them as a whole, and writes all or nothing,
// unless the store needs several commits for them.
func (im *Import) Run(ctx context.Context, l *ledger.Ledger) (*musterv1.ImportInstancesResponse, error) {
	snapshot, err := l.Read(ctx)
	if err != nil {
		return nil, err
	}
	var p *plan
	for attempt := 1; p == nil; attempt++ {
		p, err = im.planAndCommit(ctx, l, snapshot, attempt == plansOutsideWriter)
		if err != nil && !errors.Is(err, errOutdated) {
			return nil, err
		}
		snapshot = l.Latest()
	}

	report := new(musterv1.ImportInstancesResponse)
	im.counts = map[musterv1.ImportResult_Action]int{}
	for _, s := range p.steps {
		s.listCreatedFields()
		report.Results = append(report.Results, s.ImportResult)
		im.counts[s.Action]++
		if s.edit != nil {
			s.Warning = cmp.Or(address.Warning(snapshot, im.caller, s.edit.Next), s.Warning, profile.Warning(snapshot, s.edit.Next))
		}
		s.edit = nil // which frees its copy of the record
	}
	if p.refusal != nil && !im.Options.AlwaysReport {
		return nil, p.refusal
	}
	if p.refusal != nil {
		report.Refusal = p.refusal.Error()
	}
	if _, err := inventory.New(l).Commit(ctx, im.caller, p.batch); err != nil {
		im.partlyApplied = true
		return nil, err
	}
	return report, nil
}

// planAndCommit plans the import on a snapshot, and makes its first commit. The plan
// that it returns has only the edits that did not fit into that commit.
func (im *Import) planAndCommit(ctx context.Context, l *ledger.Ledger, snapshot *ledger.Snapshot, lastAttempt bool) (*plan, error) {
	planned, err := im.plan(ctx, snapshot, l.Limits())
	if err != nil || len(planned.batch) == 0 {
		return planned, err
	}
	return changelog.Apply(ctx, l, im.caller, false, func(tx *changelog.Tx) (_ *plan, err error) {
		ix, p := inventory.IndexOf(tx.Snapshot), planned
		if p.isOutdatedBy(ix) {
			if !lastAttempt {
				return nil, errOutdated
			}
			p, err = im.plan(ctx, tx.Snapshot, l.Limits())
			if err != nil {
				return nil, err
			}
		}
		committed := *p // a copy, because the ledger may run this function again
		committed.batch, err = inventory.PlanBatch(tx, p.batch, l.Limits())
		return &committed, err
	})
}
