package console

import (
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/changeid"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// maxRows is how many rows of a preview are shown. Its counts cover them all.
const maxRows = 200

// A preview is the daemon's answer to what an action, an import or an undo would do. They share its template.
type preview struct {
	Impact   *musterv1.Impact
	Warnings []string
	// Refusal says why the change cannot be made at all.
	Refusal string
	// Rows has at most maxRows, those with a problem first. Omitted counts the others.
	Rows               []*previewRow
	Omitted, Unchanged int
	// LeftOut counts the rows of an import that are invalid or skipped.
	LeftOut int
	// Confirmation goes into the form. It has the preview's digest, a dot, and the id that the change will have.
	Confirmation string
	// Notice says why the last confirmation did not make its change.
	Notice string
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

func (p *preview) show(answer previewAnswer, rows []*previewRow) {
	p.Impact, p.Warnings, p.Confirmation = answer.GetImpact(), answer.GetWarnings(), answer.GetDigest()+"."+changeid.New()
	slices.SortStableFunc(rows, func(a, b *previewRow) int { return min(len(b.Problems), 1) - min(len(a.Problems), 1) })
	p.Rows, p.Omitted = rows[:min(len(rows), maxRows)], max(len(rows)-maxRows, 0)
}

func (pr *pageRequest) isForced() bool { return pr.Value("force") != "" }

// forceWouldHelp asks the daemon whether a preview that has problems would be another one with force.
func (pr *pageRequest) forceWouldHelp(answer previewAnswer, rows []*previewRow, forcedPreview proto.Message) bool {
	if pr.isForced() || !slices.ContainsFunc(rows, func(row *previewRow) bool { return len(row.Problems) > 0 }) {
		return false
	}
	forced, err := call[previewAnswer](pr, forcedPreview)
	return err == nil && forced.GetDigest() != answer.GetDigest()
}

// offerForce keeps the checkbox while it is ticked, although nothing is refused then.
func (pr *pageRequest) offerForce(wouldHelp bool) *input {
	if !wouldHelp && !pr.isForced() {
		return nil
	}
	return &input{Name: "force", Label: "Force", Kind: "checkbox", Value: pr.Value("force"),
		Hint: "Make the changes that the guard refuses, as --force does. This can harm running Nodes."}
}

func (pr *pageRequest) confirmation() (digest, changeID string) {
	digest, changeID, _ = strings.Cut(pr.r.PostForm.Get("confirm"), ".")
	return digest, changeID
}

// writeIfConfirmed makes the change if the request confirms a preview. If the daemon refuses that, the next preview says why.
func (pr *pageRequest) writeIfConfirmed(p *preview, reason *input, write func(digest string) error) (isDone bool, _ error) {
	digest, changeID := pr.confirmation()
	if digest == "" || changeID == "" || reason.Error != "" {
		return false, nil
	}
	err := write(digest)
	switch {
	case !isRefusal(err):
		return err == nil, err
	case gate.Status(err).Code() == codes.Aborted:
		p.Notice = "Nothing was changed, because the form or the fleet has changed since your preview. Here is a new one."
	default:
		p.Notice = "It was refused: " + messageOf(err)
	}
	return false, nil
}

// once serves a request that may confirm a preview, unless that confirmation has already made its change. Without
// this, a second click would cycle a machine's power again.
func (pr *pageRequest) once(serve func(*pageRequest) error) error {
	_, id := pr.confirmation()
	if id == "" {
		return serve(pr)
	}
	finished := make(chan struct{})
	for {
		earlier, isRunning := pr.confirming.LoadOrStore(id, finished)
		if !isRunning {
			break
		}
		<-earlier.(chan struct{})
	}
	defer close(finished)
	defer pr.confirming.Delete(id)

	_, err := call[*musterv1.GetChangeResponse](pr, &musterv1.GetChangeRequest{Ref: id, PageSize: 1})
	switch {
	case err == nil:
		return pr.redirect("/ui/changes/" + url.PathEscape(id) + "?repeated=yes")
	case gate.Status(err).Code() != codes.NotFound:
		return err
	default:
		pr.changeID = id
		return serve(pr)
	}
}
