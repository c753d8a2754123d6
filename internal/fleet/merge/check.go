package merge

import (
	"cmp"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// checkValid gives the results of the refused steps their reasons, and refuses an import that has invalid rows.
func (p *plan) checkValid() error {
	var bad refusal.Fields
	for _, res := range p.results {
		if step := res.step; step != nil && step.Refusal != nil {
			// A machine that is kept from being pruned is no fault of the file, so the rest goes ahead.
			action := musterv1.ImportResult_INVALID
			if step.Prunes && step.IsHeldBack() {
				action = musterv1.ImportResult_SKIPPED
			}
			res.refuse(action, strings.Split(step.Refusal.Error(), "\n")...)
		}
		if res.Action == musterv1.ImportResult_INVALID && !p.Options.SkipInvalid {
			bad.Add(res.Location, "%s", strings.Join(res.Notes, "; "))
		}
	}
	if len(bad) > 0 && p.Options.AlwaysReport { // the report lists them
		return refusal.New(refusal.Invalid, "%s", p.policy.advice())
	}
	return bad.Err(refusal.Invalid)
}

// report returns the answer, and frees the plan's copies of the records.
func (p *plan) report(snapshot *ledger.Snapshot) *musterv1.ImportInstancesResponse {
	report := &musterv1.ImportInstancesResponse{Impact: p.Impact, Warnings: p.Warnings, Digest: p.Digest, ChangeId: p.ChangeID}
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
	for _, res := range p.results {
		if res.step != nil {
			res.Warning = cmp.Or(edit.WarningOf(snapshot, p.Caller, res.step.Next), res.Warning)
			res.listChanges()
			*res.step = edit.Step{}
		}
		report.Results = append(report.Results, res.ImportResult)
		p.counts[res.Action]++
	}
	return report
}

// listChanges runs after the commit, because a new machine's changes take more memory than its record.
func (res *result) listChanges() {
	switch res.Action {
	case musterv1.ImportResult_UPDATED:
		res.Changes = res.step.Changes
	case musterv1.ImportResult_CREATED:
		res.Changes = fields.Diff(&musterv1.Instance{Name: res.created.Name}, res.created)
		if res.created.Id != "" {
			res.Changes = append(res.Changes, &musterv1.FieldChange{Field: "id", NewValue: res.created.Id})
		}
	default:
	}
}

// isOutdatedBy reports whether a write since the plan could change it. That takes a record
// which has a value in common with a row or an edit, or which the import might prune.
func (p *plan) isOutdatedBy(now *inventory.Index) bool {
	changedValues := map[string]bool{}
	for _, r := range now.ChangedSince(p.Records) {
		if p.Options.Prune && r.Source == p.Options.Source {
			return true
		}
		record.EachIdentifier(r.Instance, func(id record.Identifier) { changedValues[id.Value] = true })
	}
	if len(changedValues) == 0 {
		return false
	}
	outdated := false
	check := func(id record.Identifier) { outdated = outdated || changedValues[id.Value] }
	for _, r := range p.allRows() {
		record.EachIdentifier(r.facts, check)
		check(record.ByName.Of(r.nodeName))
	}
	for _, step := range p.Steps {
		record.EachIdentifier(step.Next, check)
	}
	return outdated
}
