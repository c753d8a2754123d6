package changes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const maxCounts = 100

// describe returns a change as if it had only the items that keep accepts.
func describe(e *changelog.Entry, keep func(*musterv1.ChangeCount) bool) *musterv1.Change {
	change := &musterv1.Change{Id: e.ID, Time: timestamppb.New(e.Time), Actor: e.Actor, Reason: e.Reason, Automatic: e.Automatic}
	var totals []*musterv1.ChangeCount // by kind and action
	for _, c := range e.Counts() {
		if !keep(c) {
			continue
		}
		change.Count += c.Count
		if len(change.Counts) < maxCounts {
			change.Counts = append(change.Counts, c)
		}
		if len(totals) == 0 || totals[len(totals)-1].Kind != c.Kind || totals[len(totals)-1].Action != c.Action {
			totals = append(totals, &musterv1.ChangeCount{Kind: c.Kind, Action: c.Action, FirstName: c.FirstName})
		}
		total := totals[len(totals)-1]
		total.Count += c.Count
		total.Fields = append(total.Fields, c.Fields...)
	}
	var phrases []string
	for _, total := range totals {
		phrases = append(phrases, phrase(total))
	}
	change.Summary = strings.Join(phrases, "; ")
	return change
}

// phrase says what was done, such as "updated 200 machines (taints, zone)" or "deleted the boot profile default".
func phrase(c *musterv1.ChangeCount) string {
	var object string
	switch {
	case c.Count > 1:
		object = words.Count(c.Count, c.Kind)
	case c.Kind == inventory.Kind:
		object = c.FirstName
	default:
		object = "the " + c.Kind + " " + cmp.Or(c.FirstName, "without a name")
	}
	if c.Action != "updated" || len(c.Fields) == 0 {
		return c.Action + " " + object
	}
	slices.Sort(c.Fields)
	changed := inventory.Enumerate(slices.Compact(c.Fields), func(field string) string { return field })
	return fmt.Sprintf("%s %s (%s)", c.Action, object, changed)
}
