package console

import (
	"strings"

	"google.golang.org/grpc/codes"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

func (pr *pageRequest) confirmation() (digest, changeID string) {
	digest, changeID, _ = strings.Cut(pr.r.PostForm.Get("confirm"), ".")
	return digest, changeID
}

// writeIfConfirmed makes the change if the request confirms a preview. If that fails, it sets the notice.
func (pr *pageRequest) writeIfConfirmed(isFormValid bool, write func(digest string) error) (isDone bool, _ error) {
	digest, changeID := pr.confirmation()
	if digest == "" || changeID == "" || !isFormValid {
		return false, nil
	}
	err := write(digest)
	switch {
	case err == nil || isSignedOut(err):
		return err == nil, err
	case gate.Status(err).Code() == codes.Aborted:
		pr.notice = &notice{Tone: "warn", Text: "Nothing was changed, because the form or the fleet has changed since your preview. Here is a new one."}
	default:
		pr.notice = failureNotice(err)
	}
	return false, nil
}

// confirmOnce serves a request that may confirm a preview, unless that confirmation has already made its change. Without
// this, a second click would cycle a machine's power again.
func (pr *pageRequest) confirmOnce(serve func(*pageRequest) error) error {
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

	made, err := call[*musterv1.GetChangeResponse](pr, &musterv1.GetChangeRequest{Ref: id, PageSize: 1})
	switch {
	case err == nil:
		address := changeLink(id)
		if pr.r.PathValue("action") == "power" && len(made.Items) > 0 { // the log has the command, and not its result
			address = machineLink(made.Items[0].Id)
		}
		repeated := &notice{Tone: "info", Text: "You had already confirmed this, so it was not done again."}
		return pr.redirect(pr.withNotice(address, repeated))
	case gate.Status(err).Code() != codes.NotFound:
		return err
	default:
		pr.changeID = id
		return serve(pr)
	}
}
