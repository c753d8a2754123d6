package console

import (
	"cmp"
	"fmt"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// installMarks have symbols of their own, because a rack's tile shows nothing else of them.
var installMarks = map[fields.InstallMark]statusBadge{
	fields.InstallWanted: {"Install wanted", "info", "▷"},
	fields.Installing:    {"Installing", "info", "►"},
	fields.InstallStuck:  {"Install stuck", "warn", "!"},
	fields.InstallFailed: {"Install failed", "bad", "×"},
}

// installBadge is for an active machine's own page, which also says that it is installed.
func installBadge(i *musterv1.Install) statusBadge {
	unmarked := absent("No boot profile")
	if i.GetState() == musterv1.Install_INSTALLED {
		unmarked = good("Installed")
	}
	return cmp.Or(installMarks[fields.MarkOfInstall(i)], unmarked)
}

func installInput() *input {
	return &input{Name: "install", Label: "Installation", Kind: "select",
		Options: options("", "Any", "wanted", "Wanted", "installing", "Installing", "installed", "Installed", "failed", "Failed")}
}

// OffersReinstall reports whether the daemon would allow that without force. No click erases a Node that may have work.
func (pr *pageRequest) OffersReinstall(m search.Machine) bool {
	_, isAllowed := ask[*musterv1.Instance](pr, &musterv1.ReinstallInstanceRequest{Ref: m.Id, ValidateOnly: true})
	return isAllowed
}

// reinstall calls ReinstallInstance, and answers as an edit would. Its digest is all that the preview shows.
func (pr *pageRequest) reinstall(edit *editRequest) (*musterv1.EditInstancesResponse, error) {
	m, err := pr.onlyMachine(edit)
	if err != nil {
		return nil, err
	}
	req := &musterv1.ReinstallInstanceRequest{Ref: m.Id, Etag: m.Etag, ValidateOnly: true}
	result := &musterv1.EditResult{Id: m.Id, Name: m.Name}
	answer := &musterv1.EditInstancesResponse{Results: []*musterv1.EditResult{result}, Impact: new(musterv1.Impact)}
	_, err = call[*musterv1.Instance](pr, req)
	switch {
	case isSignedOut(err):
		return nil, err
	case err != nil:
		result.Outcome, result.Refusal, answer.Impact.Refused = musterv1.EditResult_REFUSED, messageOf(err), 1
	default:
		result.Outcome, answer.Impact.Machines = musterv1.EditResult_CHANGED, 1
		result.Changes = []*musterv1.FieldChange{{Field: "install", OldValue: word(m.Install.GetState()), NewValue: "Wanted"}}
		answer.Digest = fmt.Sprintf("%s-%s-%s", m.Etag, m.GetNodeStatus(), m.Install.GetState())
		if m.Node.GetReady() {
			answer.Impact.Running = 1
		}
	}
	switch {
	case edit.ValidateOnly:
		return answer, nil
	case edit.Confirm != answer.Digest:
		return nil, refusal.New(refusal.Stale, "the reinstall would no longer do what its preview showed")
	}
	req.ValidateOnly = false
	_, err = call[*musterv1.Instance](pr, req)
	return answer, err
}
