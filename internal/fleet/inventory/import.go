package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// An import needs force to disturb more than this many records, if they are also more than a tenth of all.
const disturbedWithoutForce = 5

// An importing is one attempt to fit an import to one state of the inventory.
type importing struct {
	*musterv1.ImportInstancesRequest
	caller auth.Caller
	ix     *index
	rows   []*row
	steps  []*step
}

// A step is what becomes of one row, or of one record that is pruned.
type step struct {
	*musterv1.ImportResult
	edit edit // has no next unless something is to be written
}

func (s *step) refuse(action musterv1.ImportResult_Action, notes ...string) {
	s.Action, s.Notes, s.Changes, s.edit = action, notes, nil, edit{}
}

// Import runs an import that is in one message. It uses up the request.
func (inv *Inventory) Import(ctx context.Context, caller auth.Caller, req *musterv1.ImportInstancesRequest) (*musterv1.ImportInstancesResponse, error) {
	im, err := NewImport(caller, wire.ImportOptions(req))
	if err != nil {
		return nil, err
	}
	im.Add(req)
	return inv.RunImport(ctx, im)
}

// RunImport merges many records. It checks them as a whole, and writes all or
// nothing, unless the store needs several commits for them.
func (inv *Inventory) RunImport(ctx context.Context, given *Import) (*musterv1.ImportInstancesResponse, error) {
	caller, req, rows := given.caller, given.Options, slices.Concat(given.instances, given.rows)

	var report *musterv1.ImportInstancesResponse
	var rest [][]edit
	err := inv.ledger.Write(ctx, func(s *ledger.Snapshot) (ops []store.Op, err error) {
		im := &importing{ImportInstancesRequest: req, caller: caller, ix: indexOf(s), rows: rows}
		im.plan()
		report, rest = new(musterv1.ImportInstancesResponse), nil
		for _, step := range im.steps {
			report.Results = append(report.Results, step.ImportResult)
		}
		groups := im.groups()
		if err := errors.Join(im.checkValid(), im.checkGentle(), checkGroupsFit(groups, inv.ledger.Limits())); err != nil {
			if report.Refusal = err.Error(); req.AlwaysReport {
				return nil, nil
			}
			return nil, err
		}
		if !req.ValidateOnly {
			ops, rest, err = im.ix.commitGroups(caller, groups, inv.ledger.Limits())
		}
		return ops, err
	})

	if ctx.Err() == nil && report != nil { // otherwise the plan may still be running
		given.counts = map[musterv1.ImportResult_Action]int{}
		for _, result := range report.Results {
			given.counts[result.Action]++
		}
	}
	for err == nil && len(rest) > 0 {
		groups := rest
		err = inv.ledger.Write(ctx, func(s *ledger.Snapshot) (ops []store.Op, err error) {
			ops, rest, err = indexOf(s).commitGroups(caller, groups, inv.ledger.Limits())
			return ops, err
		})
		given.partlyApplied = err != nil
	}
	if err != nil {
		return nil, err
	}
	return report, nil
}

func (im *importing) plan() {
	present, certain := im.matchRows()
	// An empty file is more likely a failed export than a wish to retire everything.
	if im.Prune && certain && len(im.rows) > 0 {
		for r := range im.ix.all() {
			if r.State == active && r.Source == im.Source && !present[r] && (im.caller.Cluster == "" || r.Cluster == im.caller.Cluster) {
				next := proto.CloneOf(r.Instance)
				next.State = retired
				im.steps = append(im.steps, &step{&musterv1.ImportResult{Name: r.Name, Action: musterv1.ImportResult_RETIRED}, edit{musterv1.HistoryEntry_RETIRE, r, next}})
			}
		}
	}
	im.dropConflicts()
}

// dropConflicts marks the rows that would break a uniqueness rule once all the others are made.
func (im *importing) dropConflicts() {
	after := im.ix.scratch()
	records, steps := map[*step]*record{}, map[*record]*step{}
	for _, s := range im.steps {
		if s.edit.next != nil {
			records[s] = after.try(s.edit)
			steps[records[s]] = s
		}
	}
	// A row that is dropped keeps its record's old values, which other rows may have counted on.
	for suspects := im.steps; len(suspects) > 0; {
		var dropped []*step
		problems := map[*step][]string{}
		for _, s := range suspects {
			if s.edit.next == nil || problems[s] != nil {
				continue
			}
			after.conflicts(records[s], func(path, problem string, f facet, holder *record) {
				if other := steps[holder]; other != nil && other.Location != "" {
					problem = fmt.Sprintf("%s %s too, at %s; correct one", problem, holder.Name, other.Location)
				} else {
					problem = fmt.Sprintf("%s %s; %s", problem, holder.describeTo(im.caller), wayOut(holder, f))
				}
				problems[s] = append(problems[s], path+": "+problem)
			})
			if problems[s] != nil {
				dropped = append(dropped, s)
			}
		}
		suspects = nil
		for _, s := range dropped {
			if after.remove(records[s]); s.edit.old != nil {
				after.add(s.edit.old)
				after.conflicts(s.edit.old, func(_, _ string, _ facet, holder *record) {
					if other := steps[holder]; other != nil {
						suspects = append(suspects, other)
					}
				})
			}
			s.refuse(musterv1.ImportResult_INVALID, problems[s]...)
		}
	}
}

// try makes an edit in a scratch index.
func (ix *index) try(e edit) *record {
	r := e.record(ix.nextSeq())
	if e.old != nil {
		ix.remove(e.old)
	}
	ix.add(r)
	return r
}

func (im *importing) checkValid() error {
	var bad refusal.Fields
	for _, s := range im.steps {
		if s.Action == musterv1.ImportResult_INVALID && !im.SkipInvalid {
			bad.Add(s.Location, "%s", strings.Join(s.Notes, "; "))
		}
	}
	if len(bad) > 0 && im.AlwaysReport { // the report has them
		return refusal.New(refusal.Invalid, "correct the invalid rows, or take the rest with --skip-invalid")
	}
	return bad.Err(refusal.Invalid)
}

func (im *importing) checkGentle() error {
	disturbed, all := 0, 0
	for _, s := range im.steps {
		if s.edit.old != nil && s.edit.next != nil && disturbs(s.edit.old.Instance, s.edit.next) {
			disturbed++
		}
	}
	if im.Force || disturbed <= disturbedWithoutForce {
		return nil
	}
	for r := range im.ix.all() {
		if r.State == active && im.caller.Sees(r.Cluster) {
			all++
		}
	}
	if disturbed*10 <= all {
		return nil
	}
	return refusal.New(refusal.WrongState, "this would retire, re-zone, re-address or put a NoExecute taint on %d of %d records; if that is right, add --force", disturbed, all)
}

// disturbs reports whether a change could hurt the work on a running Node. Filling a blank cannot.
func disturbs(old, next *musterv1.Instance) bool {
	lostAddress := slices.ContainsFunc(old.Addresses, func(a *musterv1.Address) bool {
		return !slices.ContainsFunc(next.Addresses, func(b *musterv1.Address) bool { return proto.Equal(a, b) })
	})
	evicts := slices.ContainsFunc(next.Taints, func(t *musterv1.Taint) bool {
		return t.Effect == "NoExecute" && !slices.ContainsFunc(old.Taints, func(u *musterv1.Taint) bool { return proto.Equal(t, u) })
	})
	moved := old.Zone != "" && old.Zone != next.Zone || old.Region != "" && old.Region != next.Region
	return next.State == retired || moved || lostAddress || evicts
}
