package apply

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// warnAboutInstallers names the registered machines that wait to be installed, and get an installer only by this change.
// Package edit warns about the new ones.
func (p *plan) warnAboutInstallers() {
	next := map[string]*musterv1.Instance{}
	var changed []*inventory.Entry
	for _, step := range p.Steps {
		if step.IsChange() && step.Old != nil {
			next[step.Old.Id], changed = step.Next, append(changed, p.Records.EntryOf(step.Old))
		}
	}
	affected := slices.Values(changed)
	if len(p.Before) > 0 { // a changed profile may reach any machine
		affected = p.Records.Unsorted()
	}
	installs := install.NewView(p.stored, p.Caller, time.Now())
	var names []string
	for e := range affected {
		if e.InstallEra == 0 || !p.Caller.Sees(e.Cluster) {
			continue
		}
		old := e.Record().Instance
		in := cmp.Or(next[e.ID], old)
		state, _ := installs.StateOf(e)
		staysWanted := state == install.Wanted && in.State == old.State && in.Pool == ""
		if staysWanted && edit.HasInstaller(p.Snapshot, in) && !edit.HasInstaller(p.stored, old) {
			names = append(names, in.Name)
		}
	}
	if len(names) > 0 {
		slices.Sort(names)
		p.Warn("these get an installer, so their next network boot erases them: %s; "+
			"to keep a machine's disk, run muster reinstall NAME --cancel", words.FirstN(names))
	}
}

// checkUnused refuses to take a profile from machines that could not boot without it. Those that name none need the default
// one only for a while, and reverting a default that was added by mistake must not wait for them.
func checkUnused(s *ledger.Snapshot, p *musterv1.BootProfile) error {
	installs := install.NewView(s, auth.Caller{}, time.Now())
	var names []string
	for e := range inventory.IndexOf(s).Listing().All() {
		if !e.Live() || cmp.Or(e.BootProfile, profile.Default) != p.Name || p.Cluster != "" && p.Cluster != e.Cluster {
			continue
		}
		state, _ := installs.StateOf(e)
		if e.BootProfile != "" || e.Active() && p.GetEveryBoot() || state == install.Installing {
			names = append(names, e.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return refusal.New(refusal.WrongState, "these machines boot with it: %s; give them another profile first, or use --force", words.FirstN(names))
}
