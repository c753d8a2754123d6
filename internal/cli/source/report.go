package source

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/muster-ccm/muster/internal/cli/output"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func printImportReport(p output.Printer, report *musterv1.ImportInstancesResponse, dryRun bool) (err error) {
	counts, printed := map[musterv1.ImportResult_Action]int{}, map[string]bool{}
	rows := [][]string{{"ACTION", "NAME", "CHANGES"}}
	var problems []string
	for _, r := range report.Results {
		counts[r.Action]++
		p.NoteWarning(r)
		switch r.Action {
		case musterv1.ImportResult_UNCHANGED:
		case musterv1.ImportResult_INVALID, musterv1.ImportResult_SKIPPED:
			for _, note := range r.Notes {
				problems = append(problems, fmt.Sprintf("%s: %s: %s", strings.ToLower(r.Action.String()), cmp.Or(r.Location, r.Name), note))
			}
		default:
			changes := output.ChangesText(r.Changes)
			if r.Action == musterv1.ImportResult_CREATED {
				changes = strings.ReplaceAll(changes, "<none> -> ", "")
			}
			rows = append(rows, []string{output.EnumText(r.Action), r.Name, changes})
			for _, note := range r.Notes {
				if !printed[note] { // many rows may have the same note, such as about a converted zone
					p.Note("  " + note)
				}
				printed[note] = true
			}
		}
	}
	if p.ForPrograms() {
		err = p.PrintMessage(report)
	} else if len(rows) > 1 && (report.Refusal == "" || dryRun || counts[musterv1.ImportResult_INVALID] == 0) {
		err = p.PrintTable(rows)
	}

	var totals []string
	for action := musterv1.ImportResult_CREATED; action <= musterv1.ImportResult_INVALID; action++ {
		if counts[action] > 0 {
			totals = append(totals, fmt.Sprint(counts[action], " ", strings.ToLower(action.String())))
		}
	}
	summary := strings.Join(totals, ", ") + "."
	if len(totals) == 0 {
		summary = "No row was taken."
	} else if dryRun || report.Refusal != "" {
		summary = "It would be: " + summary
	}
	p.Note(append(problems, summary)...)
	return err
}
