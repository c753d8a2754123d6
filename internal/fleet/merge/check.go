package merge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// dropConflicts marks the rows as invalid that would break a uniqueness rule once all the others are made.
func (p *plan) dropConflicts(ctx context.Context) error {
	rejected, err := p.index.Conflicts(ctx, p.edits())
	if len(rejected) == 0 {
		return err
	}
	locations := map[*inventory.Edit]string{}
	for _, s := range p.steps {
		if s.edit != nil {
			locations[s.edit] = s.Location
		}
	}
	for _, s := range p.steps {
		var problems []string
		for _, c := range rejected[s.edit] {
			problem := c.Explain(p.caller)
			if location := locations[c.With]; location != "" {
				problem = fmt.Sprintf("%s %s too, at %s; correct one", c.Problem, c.Holder.Name, location)
			}
			problems = append(problems, c.Path+": "+problem)
		}
		if problems != nil {
			s.refuse(musterv1.ImportResult_INVALID, problems...)
		}
	}
	return nil
}

func (p *plan) checkValid() error {
	var bad refusal.Fields
	for _, s := range p.steps {
		if s.Action == musterv1.ImportResult_INVALID && !p.Options.SkipInvalid {
			bad.Add(s.Location, "%s", strings.Join(s.Notes, "; "))
		}
	}
	switch {
	case len(bad) == 0 || !p.Options.AlwaysReport: // otherwise the report lists them
		return bad.Err(refusal.Invalid)
	case p.Options.Approve:
		return refusal.New(refusal.Invalid, "correct or remove the invalid rows")
	default:
		return refusal.New(refusal.Invalid, "correct the invalid rows, or take the rest with --skip-invalid")
	}
}

// checkDisruption asks for force if the import disrupts more than five records, and more than a tenth of all.
func (p *plan) checkDisruption() error {
	const allowedWithoutForce = 5
	disrupted, all := 0, 0
	for _, s := range p.steps {
		if s.edit != nil && s.edit.Old != nil && s.edit.Old.Active() && disrupts(s.edit.Old.Instance, s.edit.Next) {
			disrupted++
		}
	}
	if p.Options.Force || disrupted <= allowedWithoutForce {
		return nil
	}
	for r := range p.index.All() {
		if r.Active() && p.caller.Sees(r.Cluster) {
			all++
		}
	}
	if disrupted*10 <= all {
		return nil
	}
	return refusal.New(refusal.WrongState,
		"this would retire, re-zone, re-address or put a NoExecute taint on %d of %d records; if that is right, add --force",
		disrupted, all)
}

// disrupts reports whether a change could hurt the work on a running Node. Setting an empty field cannot.
func disrupts(old, next *musterv1.Instance) bool {
	lostAddress := slices.ContainsFunc(old.Addresses, func(a *musterv1.Address) bool {
		return !slices.ContainsFunc(next.Addresses, func(b *musterv1.Address) bool { return proto.Equal(a, b) })
	})
	evicts := slices.ContainsFunc(next.Taints, func(t *musterv1.Taint) bool {
		return t.Effect == "NoExecute" && !slices.ContainsFunc(old.Taints, func(u *musterv1.Taint) bool { return proto.Equal(t, u) })
	})
	moved := old.Zone != "" && old.Zone != next.Zone || old.Region != "" && old.Region != next.Region
	return next.State == record.Retired || moved || lostAddress || evicts
}

// isOutdatedBy reports whether a write since the plan could change it. That takes a record
// which has a value in common with a row or an edit, or which the import might prune.
func (p *plan) isOutdatedBy(now *inventory.Index) bool {
	changedValues := map[string]bool{}
	for _, r := range now.ChangedSince(p.index) {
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
	for r := range p.allRows {
		record.EachIdentifier(r.facts, check)
		check(record.ByName.Of(r.nodeName))
	}
	for _, e := range p.edits() {
		record.EachIdentifier(e.Next, check)
	}
	return outdated
}
