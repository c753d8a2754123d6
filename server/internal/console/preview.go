package console

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A preview is the daemon's answer to what an action, an import or an undo would do. They share its template.
type preview struct {
	Impact   *musterv1.Impact
	Warnings []string
	// Refusal says why the change cannot be made at all.
	Refusal string
	// Rows has one page of all the rows: first those with a problem, and then those with a warning.
	Rows []*previewRow
	// Page is that page's number. First and Last are those of its rows, and Total counts all.
	Page, First, Last, Total int
	// Problems counts the rows that have one.
	Problems, Unchanged int
	// LeftOut counts the rows of an import that are invalid or skipped.
	LeftOut int
	// Confirmation goes into the form. It has the preview's digest, a dot, and the id that the change will have.
	Confirmation string
	// Force is nil unless it would make a difference. Reason is nil if the action has asked for one already.
	Force, Reason *input
	// Button has the words on the button that confirms. Cancel is the page to go back to.
	Button, Cancel string
	Dangerous      bool
}

// A previewRow is about one machine.
type previewRow struct {
	Name string
	// Badge has the state of its Node, or what an import does with it. Location is its place in a file.
	Badge           statusBadge
	Location        string
	Changes         []*musterv1.FieldChange
	Problems, Notes []string
	Warning         string
	id              string
}

// A previewAnswer is what the answers of an edit, an import and an undo have in common.
type previewAnswer interface {
	proto.Message
	GetImpact() *musterv1.Impact
	GetWarnings() []string
	GetDigest() string
}

func (row *previewRow) rank() int {
	switch {
	case len(row.Problems) > 0:
		return 0
	case row.Warning != "":
		return 1
	default:
		return 2
	}
}

// showPreview fills a preview in, with the page of rows that the request asks for.
func (pr *pageRequest) showPreview(p *preview, answer previewAnswer, rows []*previewRow) {
	p.Impact, p.Warnings, p.Confirmation = answer.GetImpact(), answer.GetWarnings(), answer.GetDigest()+"."+changeid.New()
	slices.SortStableFunc(rows, func(a, b *previewRow) int { return cmp.Compare(a.rank(), b.rank()) })
	p.Total, p.Problems = len(rows), len(withProblems(rows))

	asked, _ := strconv.Atoi(pr.Value("rows"))
	lastPage := (len(rows) + rowsPerPage - 1) / rowsPerPage
	p.Page = max(min(asked, lastPage), 1)
	p.First, p.Last = (p.Page-1)*rowsPerPage+1, min(p.Page*rowsPerPage, len(rows))
	p.Rows = rows[p.First-1 : p.Last]
}

func withProblems(rows []*previewRow) []*previewRow {
	return slices.DeleteFunc(slices.Clone(rows), func(row *previewRow) bool { return len(row.Problems) == 0 })
}

// showResult leads to a change that was made, or to its only machine. The change has only what was done, so the notice
// counts the rest. A new preview lists all of that first.
func (pr *pageRequest) showResult(address string, rows []*previewRow) error {
	const mostLines, mostLetters, mostLinkBytes = 3, 200, 1000
	n := &notice{Tone: "good", Text: "Done."}
	if address != "" {
		n = pr.doneNotice()
	}
	left := withProblems(rows)
	for _, row := range left[:min(len(left), mostLines)] {
		n.Lines = append(n.Lines, shorten(cmp.Or(row.Name, row.Location)+": "+reword(row.Problems[0]), mostLetters))
	}
	if len(left) > 0 {
		n.Tone, n.Text = "warn", fmt.Sprintf("Done, except for %s.", words.Count(len(left), "machine"))
	}
	switch again := pr.formAddress(); {
	case len(left) == 0:
	case len(again) <= mostLinkBytes && !pr.r.Form.Has("content"):
		n.Links = append(n.Links, option{again, "List what is left"})
	default:
		n.Text += " Go back to the preview to list what is left."
	}
	return pr.redirect(pr.withNotice(cmp.Or(address, changeLink(pr.changeID)), n))
}

func (pr *pageRequest) isForced() bool { return pr.Value("force") != "" }

// forceWouldHelp asks the daemon whether a preview that has problems would be another one with force.
func (pr *pageRequest) forceWouldHelp(answer previewAnswer, rows []*previewRow, forcedPreview proto.Message) bool {
	if pr.isForced() || len(withProblems(rows)) == 0 {
		return false
	}
	forced, isAllowed := probe[previewAnswer](pr, forcedPreview)
	return isAllowed && forced.GetDigest() != answer.GetDigest()
}

// offerForce keeps the checkbox while it is ticked, although nothing is refused then.
func (pr *pageRequest) offerForce(wouldHelp bool) *input {
	if !wouldHelp && !pr.isForced() {
		return nil
	}
	return &input{Name: "force", Label: "Force", Kind: "checkbox", Value: pr.Value("force"),
		Hint: "Make the changes that the guard refuses. This can harm running Nodes."}
}
