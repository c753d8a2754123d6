package apply

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-ccm/muster/internal/cli/output"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type action = musterv1.ApplyResult_Action

// A report is the daemon's answer, as lines for people.
type report struct {
	answer *musterv1.ApplyResponse
	counts map[action]int

	changes, kept, undeclared, invalid, warnings []string
}

func countActions(answer *musterv1.ApplyResponse) map[action]int {
	counts := map[action]int{}
	for _, result := range answer.Results {
		counts[result.Action]++
	}
	return counts
}

func newReport(in *input, answer *musterv1.ApplyResponse) *report {
	r := &report{answer: answer, counts: countActions(answer)}
	for i, result := range answer.Results {
		subject := result.Kind + " " + result.Name
		for _, warning := range result.Warnings {
			r.warnings = append(r.warnings, "warning: "+subject+": "+warning)
		}
		switch result.Action {
		case musterv1.ApplyResult_CREATED:
			r.changes = append(r.changes, fmt.Sprintf("+ %s (%s)", subject, result.Location))
			for _, c := range result.Changes {
				r.changes = append(r.changes, "    "+c.Field+": "+c.NewValue)
			}
			if in.documents[i].MayBeCut {
				r.warnings = append(r.warnings, "warning: "+subject+": check its last value, since the file's last line has no line break")
			}
		case musterv1.ApplyResult_UPDATED:
			r.changes = append(r.changes, fmt.Sprintf("~ %s (%s)", subject, result.Location))
			for j := range result.Changes {
				r.changes = append(r.changes, "    "+output.ChangesText(result.Changes[j:j+1]))
			}
		case musterv1.ApplyResult_PRUNED:
			r.changes = append(r.changes, "- "+subject)
		case musterv1.ApplyResult_KEPT:
			r.kept = append(r.kept, "! "+subject+": "+result.Problems[0].Message)
		case musterv1.ApplyResult_UNDECLARED:
			r.undeclared = append(r.undeclared, fmt.Sprintf("? %s is in no file (source: %s)", subject, cmp.Or(result.Source, "none")))
		case musterv1.ApplyResult_INVALID:
			for _, problem := range result.Problems {
				where := subject
				if i < len(in.documents) {
					where = in.documents[i].Locate(problem.Field)
				}
				r.invalid = append(r.invalid, strings.TrimSuffix(where+": "+problem.Field, ": ")+": "+problem.Message)
			}
		}
	}
	return r
}

// refusal returns why the whole change is refused, or nil.
func (r *report) refusal() error {
	switch {
	case r.answer.Refusal == "":
		return nil
	case len(r.invalid) > 0:
		return errors.New("nothing was changed, because the daemon refuses this:\n" + strings.Join(r.invalid, "\n"))
	default:
		return errors.New("nothing was changed: " + r.answer.Refusal)
	}
}

func (r *report) summary(isPreview bool) string {
	var totals []string
	for a := musterv1.ApplyResult_CREATED; a <= musterv1.ApplyResult_KEPT; a++ {
		if r.counts[a] > 0 {
			totals = append(totals, fmt.Sprint(r.counts[a], " ", strings.ToLower(a.String())))
		}
	}
	if len(r.undeclared) > 0 {
		totals = append(totals, fmt.Sprint(len(r.undeclared), " in no file"))
	}
	if isPreview && len(r.changes)+len(r.kept) > 0 {
		return "It would be: " + strings.Join(totals, ", ") + "."
	}
	return strings.Join(totals, ", ") + "."
}
