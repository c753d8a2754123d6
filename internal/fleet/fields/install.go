package fields

import musterv1 "github.com/muster-ccm/muster/proto/muster/v1"

// An InstallMark is what a list of machines says of an installation.
type InstallMark string

// The marks.
const (
	InstallWanted InstallMark = "InstallWanted"
	Installing    InstallMark = "Installing"
	InstallStuck  InstallMark = "InstallStuck"
	InstallFailed InstallMark = "InstallFailed"
)

// MarkOfInstall is empty for a machine that is installed, and for one that muster does not install at all.
func MarkOfInstall(i *musterv1.Install) InstallMark {
	switch state := i.GetState(); {
	case state == musterv1.Install_FAILED:
		return InstallFailed
	case IsInstallOpen(i) && i.Problem != "":
		return InstallStuck
	case state == musterv1.Install_INSTALLING:
		return Installing
	case state == musterv1.Install_WANTED && i.HasProfile:
		return InstallWanted
	default:
		return ""
	}
}

// IsInstallOpen reports whether a machine is wanted or being installed.
func IsInstallOpen(i *musterv1.Install) bool {
	return i.GetState() == musterv1.Install_WANTED || i.GetState() == musterv1.Install_INSTALLING
}

// UsesBootData reports whether a machine's installation is worth a place on its page.
func UsesBootData(i *musterv1.Install) bool {
	return i.GetHasProfile() || i.GetProblem() != "" || len(i.GetRequests()) > 0
}
