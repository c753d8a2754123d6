package console

import (
	"cmp"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// installBadges have symbols of their own, because a rack's tile shows nothing else of them.
var installBadges = map[fields.InstallMark]statusBadge{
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
	return cmp.Or(installBadges[fields.MarkOfInstall(i)], unmarked)
}

// planReinstall never uses force, so no click erases a Node that may have work.
func (pr *pageRequest) planReinstall(m search.Machine) singleAction {
	return singleAction{
		refusal: pr.Installs.QuickCheckReinstall(pr.Caller, m.Id),
		change:  &musterv1.FieldChange{Field: "install", OldValue: word(m.Install.GetState()), NewValue: "Wanted"},
		do: func() error {
			_, err := call[*musterv1.Instance](pr, &musterv1.ReinstallInstanceRequest{Ref: m.Id, Etag: m.Etag})
			return err
		},
	}
}
