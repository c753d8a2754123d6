package install

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/render"
)

// discover answers a machine that has no record, or had none when it began to boot. It writes nothing.
func (b *boot) discover() (Answer, error) {
	own, _ := profile.Of(b.snapshot, nil)
	if own == nil {
		return Answer{}, refusal.New(refusal.NotFound,
			"no machine is known as %s; register it, or make a boot profile called %s", refusal.Quote(b.Machine), profile.Discovery)
	}
	if why := b.whyNotToDiscover(); why != "" {
		return refuse(Blocked, "no machine is known as %s, and %s", refusal.Quote(b.Machine), why), nil
	}
	if err := profile.CheckMayRead(b.snapshot, own, b.Caller); err != nil {
		return refuse(Blocked, "%v", err), nil
	}
	key, err := b.key()
	if err != nil {
		return Answer{}, err
	}
	// A seed hands on its own pass, so that nobody can renew one without the boot token.
	pass := b.pass
	if pass == nil {
		pass = &Pass{Machine: b.Machine, Secret: b.Secret, issued: b.now}
	}
	secrets := render.Secrets{EnrollConfig: func() (string, error) { return b.EnrollConfig(pass.sign(key, forEnrolment)) }}
	content, err := profile.FileOf(b.snapshot, own, nil, b.File, secrets)
	switch {
	case errors.Is(err, render.ErrBusy):
		return refuse(Soon, "%v", err), nil
	case err != nil:
		return refuse(Blocked, "%v", err), nil
	case b.File == render.IPXE && content == "":
		return refuse(Ended, "the profile %s has no iPXE script", profile.Discovery), nil
	default:
		return Answer{Content: content, Seed: b.BaseURL + pass.sign(key, forDiscovery) + "/self/"}, nil
	}
}

// whyNotToDiscover says why an unknown machine is to go on to its disk, or returns "".
func (b *boot) whyNotToDiscover() string {
	if b.pass != nil { // its discovery has begun
		return ""
	}
	if why := cmp.Or(b.nodes.WhyUnknownMayBeNode(b.UUID), b.nodes.WhyMayHideNode(b.Caller.Clusters.Single())); why != "" {
		return "this one may be a working Node: " + why
	}
	if reason := recentRefusal(b.snapshot, b.Caller.Clusters.Single(), b.Machine, b.now); reason != "" && b.File == render.IPXE {
		return fmt.Sprintf("its enrolment was refused less than %.0f minutes ago: %s", refusalLifetime.Minutes(), reason)
	}
	return ""
}

// readDiscoveryCredential leaves the machine unknown, even if it has enrolled since. So the discovery system gets the
// rest of its own files, and never those of an installer.
func (b *boot) readDiscoveryCredential() error {
	pass, err := readPass(b.snapshot, forDiscovery, b.Credential, b.now)
	if err != nil {
		return err
	}
	if pass.IsOld {
		return errUnknownCredential
	}
	b.pass, b.Machine = pass, pass.Machine
	b.actAs(pass.Caller())
	return nil
}
