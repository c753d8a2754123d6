package install

import (
	"errors"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/render"
)

// discover answers a machine that has no record. It writes nothing.
func (b *boot) discover() (Answer, error) {
	own, _ := profile.Of(b.snapshot, nil)
	if own == nil {
		return Answer{}, refusal.New(refusal.NotFound,
			"no machine is known as %s; register it, or make a boot profile called %s", refusal.Quote(b.Machine), profile.Discovery)
	}
	if why := b.nodes.WhyMayBeNodeWithoutMAC(b.UUID); why != "" {
		return refuse(Blocked, "no machine is known as %s, and this one may be a working Node: %s", refusal.Quote(b.Machine), why), nil
	}
	content, err := profile.FileOf(b.snapshot, own, nil, b.File, render.Secrets{})
	switch {
	case errors.Is(err, render.ErrBusy):
		return refuse(Soon, "%v", err), nil
	case err != nil:
		return refuse(Blocked, "%v", err), nil
	case b.File == render.IPXE && content == "":
		return refuse(Ended, "the profile %s has no iPXE script", profile.Discovery), nil
	default:
		return Answer{Content: content}, nil
	}
}

func (b *boot) readDiscoveryCredential() error { return errUnknownCredential }
