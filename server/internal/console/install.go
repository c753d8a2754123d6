package console

import (
	"cmp"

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
	return pr.May("ReinstallInstance") && pr.Installs.QuickCheckReinstall(pr.Caller, m.Id) == nil
}

func (pr *pageRequest) reinstall(edit *editRequest) (*musterv1.EditInstancesResponse, error) {
	m, err := pr.onlyMachine(edit)
	if err != nil {
		return nil, err
	}
	return singleAction{
		machine: m, refusal: pr.Installs.QuickCheckReinstall(pr.Caller, m.Id),
		change: &musterv1.FieldChange{Field: "install", OldValue: word(m.Install.GetState()), NewValue: "Wanted"},
		do: func() error {
			_, err := call[*musterv1.Instance](pr, &musterv1.ReinstallInstanceRequest{Ref: m.Id, Etag: m.Etag})
			return err
		},
	}.answer(edit)
}
