package edit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has what an edit must know of rolls. The package roll writes their plans, and imports this one.

const (
	// RollPlanBucket has the plan of each roll, by its name.
	RollPlanBucket = "roll-plans"
	// RollReason and a roll's name make the reason of the maintenances that it starts.
	RollReason = "roll "
)

// RollPlans is the table of RollPlanBucket.
var RollPlans = table.NewRows[*musterv1.Roll](RollPlanBucket)

// warnAboutRolls is for a person who asks for a maintenance, and leaves it in a roll's hands.
func (p *Plan) warnAboutRolls() {
	reasonOf := func(step *Step) string { return cmp.Or(step.Next, step.Old.Instance).Maintenance.GetReason() }
	rolls := map[string]bool{}
	for _, step := range p.Steps {
		name, hasPrefix := strings.CutPrefix(reasonOf(step), RollReason)
		if hasPrefix && RollPlans.Get(p.Snapshot, name) != nil {
			rolls[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(rolls)) {
		format := "the roll " + name + " has these, and will act on them and end their maintenance: %s; " +
			"to take one over, name it and give --reason"
		p.warnAbout(format, func(step *Step) bool { return reasonOf(step) == RollReason+name })
	}
}
