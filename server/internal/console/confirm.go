package console

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/muster-ccm/muster/internal/api/changeid"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// A preview is what a change would do. A change is made only if it would still do just what its visitor was shown.
type preview struct {
	// Confirmation goes into the form. It has a digest of the preview, a dot, and the id that the change will have.
	Confirmation string
	// Outdated is true if the visitor has confirmed another preview than this one.
	Outdated  bool
	confirmed bool
}

// newPreview takes everything that the visitor is shown.
func (v *visit) newPreview(shown ...any) preview {
	data, _ := json.Marshal(shown) // only texts and numbers
	digest := fmt.Sprintf("%x", sha256.Sum256(data))
	p := preview{Confirmation: digest + "." + changeid.New()}
	if given, id := v.confirmation(); id != "" {
		p.confirmed, p.Outdated = given == digest, given != digest
	}
	return p
}

func (v *visit) confirmation() (digest, changeID string) {
	digest, changeID, _ = strings.Cut(v.r.PostForm.Get("confirm"), ".")
	return digest, changeID
}

// once serves a request that may confirm a preview, unless that confirmation has already made its change. Without
// this, a second click would cycle a machine's power again.
func (v *visit) once(serve func(*visit) error) error {
	_, id := v.confirmation()
	if id == "" {
		return serve(v)
	}
	finished := make(chan struct{})
	for {
		earlier, isRunning := v.confirming.LoadOrStore(id, finished)
		if !isRunning {
			break
		}
		<-earlier.(chan struct{})
	}
	defer close(finished)
	defer v.confirming.Delete(id)

	_, err := call[*musterv1.GetChangeResponse](v, &musterv1.GetChangeRequest{Ref: id, PageSize: 1})
	switch {
	case err == nil:
		return v.redirect("/ui/changes/" + url.PathEscape(id) + "?repeated=yes")
	case gate.Status(err).Code() != codes.NotFound:
		return err
	default:
		v.changeID = id
		return serve(v)
	}
}
