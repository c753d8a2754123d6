package install

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/render"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// maxScripts lets an installer that fails early try again, and ends a loop.
	maxScripts = 3
	// joinStartTimeout is how long a join token waits for its machine to begin.
	joinStartTimeout = 10 * time.Minute
)

// decide returns a known machine's answer, and its progress once it has had that.
func (b *boot) decide(r *inventory.Record, p progress) (Answer, progress, error) {
	switch {
	case r.Retired():
		return refuse(Gone, "%s is retired", r.Name), p, nil
	case !r.Active():
		return refuse(Blocked, "%[1]s awaits approval; run: muster approve %[1]s", r.Name), p, nil
	}
	own, profileErr := profile.Of(b.snapshot, r.Instance)
	next := p
	if own.GetEveryBoot() && b.Credential == "" && (!p.isOpen() || !p.IsEveryBoot) && b.File != profile.MetaData {
		next = b.newRequest(r)
		next.IsEveryBoot = true
	}
	if why := b.whyEnded(r, own, next); why != "" {
		if content, isHarmless := profile.HarmlessFile(b.snapshot, own, r.Instance, b.File); isHarmless {
			return Answer{Content: content}, p, nil
		}
		return refuse(Ended, "%s", why), p, nil
	}
	if why := cmp.Or(errorText(profileErr), b.whyMayBeWorkingNode(r, own, next), b.whyForbidden(r, own)); why != "" {
		return refuse(Blocked, "%s", why), p, nil
	}

	answer, after, err := b.serve(r, own, next)
	if reflect.DeepEqual(after, next) { // it has not begun
		after = p
	}
	return answer, after, err
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// whyEnded says why a machine is not to get a file of its profile, or returns "".
func (b *boot) whyEnded(r *inventory.Record, own *musterv1.BootProfile, p progress) string {
	switch {
	case p.State == Failed:
		return fmt.Sprintf("the installation of %s has failed: %s", r.Name, p.Problem)
	case p.State == Installed || p.IsEveryBoot && !own.GetEveryBoot():
		why := fmt.Sprintf("%[1]s is installed; to erase it and install it again, run: muster reinstall %[1]s", r.Name)
		wasNeverServed := p.State == Installed && p.ID == ""
		if wasNeverServed && own.GetIpxe() != "" && b.File == render.IPXE {
			why += "; if it has no disk, its profile needs --every-boot"
		}
		return why
	case b.Credential != "" && b.installationID != p.ID:
		return "this address is of an earlier installation of " + r.Name
	case b.File != render.IPXE || p.IsEveryBoot:
		return ""
	case p.HasUserData:
		return r.Name + " is being installed, and has had its installer"
	case p.IsUncordoned:
		return fmt.Sprintf("%[1]s has had its installer, and its Node has been uncordoned since; "+
			"to erase it, run: muster reinstall %[1]s", r.Name)
	case p.Scripts >= maxScripts:
		return fmt.Sprintf("%[1]s has had its installer %[2]d times, and has never fetched its user-data; "+
			"look at its console, and then run: muster reinstall %[1]s", r.Name, p.Scripts)
	default:
		return ""
	}
}

// whyForbidden says why the boot token may not install a machine, or returns "". An installation changes the machine, and one
// without a cluster may be meant for another.
func (b *boot) whyForbidden(r *inventory.Record, own *musterv1.BootProfile) string {
	switch {
	case own == nil || b.File == profile.MetaData:
		return ""
	case !b.Caller.Owns(r.Cluster):
		return fmt.Sprintf("%[1]s is not in the cluster that the boot token is confined to; "+
			"run muster set %[1]s --cluster CLUSTER, or use another boot token", r.Name)
	default:
		return errorText(profile.CheckMayRead(b.snapshot, own, b.Caller))
	}
}

// serve fills in a file for an open installation.
func (b *boot) serve(r *inventory.Record, own *musterv1.BootProfile, p progress) (Answer, progress, error) {
	if own == nil || b.File == profile.MetaData || b.File == render.IPXE && strings.TrimSpace(own.GetIpxe()) == "" {
		content, isHarmless := profile.HarmlessFile(b.snapshot, own, r.Instance, b.File)
		if !isHarmless {
			return refuse(Ended, "%s has no boot profile with the file %s", r.Name, b.File), p, nil
		}
		return Answer{Content: content}, p, nil
	}
	key, err := b.key()
	if err != nil {
		return Answer{}, p, err
	}
	timeout := profile.InstallTimeout(own)
	next := p
	// A machine that comes back much later must not begin with a token that is about to end.
	if next.ID == "" || next.State == Wanted && !next.JoinExpiry.IsZero() && next.JoinExpiry.Before(b.now.Add(timeout)) {
		next.ID, next.JoinExpiry, next.Join = rand.Text(), time.Time{}, nil
	}
	seed := b.BaseURL + key.Sign(forMachine, r.Id, next.ID, b.Caller.Clusters.Single()) + "/self/"
	secrets := render.Secrets{DoneURL: seed + DoneFile, Join: next.Join}

	content, err := profile.FileOf(b.snapshot, own, r.Instance, b.File, secrets)
	if err == nil && p.State == Wanted { // no disk is to be erased by an installer that will lack a file
		err = profile.CheckFilesWith(b.snapshot, own, r.Instance, secrets)
	}
	switch {
	case errors.Is(err, render.ErrNoJoinToken):
		if next.JoinExpiry.IsZero() {
			next.JoinAsked, next.JoinExpiry = b.now, b.now.Add(timeout+joinStartTimeout)
		}
		return refuse(Soon, "%s waits for its join token; the shim of the cluster %s makes it, "+
			"if it runs with joinTokens: {enabled: true}", r.Name, r.Cluster), next, nil
	case errors.Is(err, render.ErrBusy):
		return refuse(Soon, "%v", render.ErrBusy), p, nil
	case err != nil:
		return refuse(Blocked, "%v", err), p, nil
	case b.File != render.IPXE && b.File != profile.UserData:
		return Answer{Content: content, Seed: seed}, next, nil
	}
	if next.State == Wanted {
		next.State, next.Since, next.Deadline = Installing, b.now, b.now.Add(timeout)
	}
	if b.File == profile.UserData || own.UserData == "" { // an installer without user-data shows nothing more
		next.HasOldSystem = false
	}
	if b.File == profile.UserData {
		next.HasUserData = true
	} else if !next.IsEveryBoot {
		next.Scripts++
	}
	return Answer{Content: content, Seed: seed}, next, nil
}
