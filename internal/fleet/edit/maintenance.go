package edit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// startMaintenance gives a machine that is in maintenance already the new reason only if it was named, and not found by a filter.
func startMaintenance(reason string, isNamed bool) (action, error) {
	values, err := record.NormalizePartial(&musterv1.Instance{Maintenance: &musterv1.Maintenance{Reason: reason}})
	return func(_ *Plan, old *inventory.Record) (inventory.Edit, error) {
		if old.Maintenance != nil && !isNamed {
			return old.Edit(musterv1.HistoryEntry_UPDATE), nil
		}
		return Write{Values: values}.Update(old)
	}, err
}

func (p *Plan) warnAboutOtherMaintenance(reason string) {
	p.warnAbout("these were already in maintenance, for another reason: %s", func(s *Step) bool {
		return s.Old.Maintenance != nil && s.Old.Maintenance.Reason != strings.TrimSpace(reason)
	})
}

func endMaintenance(_ *Plan, old *inventory.Record) (inventory.Edit, error) {
	e := old.Edit(musterv1.HistoryEntry_UPDATE)
	e.Next.Maintenance = nil
	return e, nil
}

// checkOneMaintenance keeps the end of the work on a rack from uncordoning a machine that somebody else has taken apart.
func checkOneMaintenance(records []*inventory.Record) error {
	const maxLines = 10
	names := map[string][]string{}
	for _, r := range records {
		if m := r.Maintenance; m != nil {
			work := fmt.Sprintf("started by %s for %s", m.Actor, refusal.Quote(m.Reason))
			names[work] = append(names[work], r.Name)
		}
	}
	if len(names) < 2 {
		return nil
	}
	var list strings.Builder
	for _, work := range slices.Sorted(maps.Keys(names))[:min(len(names), maxLines)] {
		fmt.Fprintf(&list, "  %s: %s\n", work, words.FirstN(names[work]))
	}
	return refusal.New(refusal.WrongState, "these machines are in maintenance for %d different reasons, so nothing was changed\n%s"+
		"name the machines, undo the command that started yours (see muster history), or add the filter --maintenance to end all",
		len(names), &list)
}
