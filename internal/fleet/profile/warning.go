package profile

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A record may name a profile that is made later, so these are warnings and not refusals.

// Warning says why a machine cannot have the profile that its record names. It is nil if it can.
func Warning(s *ledger.Snapshot, in *musterv1.Instance) *string {
	if _, err := profileOf(s, in); err != nil && in.State != record.Retired {
		return new("it will wait for its boot data, because " + err.Error())
	}
	return nil
}

// withWarning returns a profile with a warning about the machines that name it, and have lost it.
func withWarning(s *ledger.Snapshot, caller auth.Caller, p *musterv1.BootProfile, hasLostIt func(*inventory.Record) bool) *musterv1.BootProfile {
	var names []string
	for r := range inventory.IndexOf(s).All() {
		if r.BootProfile == p.Name && r.Live() && caller.Sees(r.Cluster) && hasLostIt(r) {
			names = append(names, r.Name)
		}
	}
	if len(names) == 0 {
		return p
	}
	slices.Sort(names)
	p = proto.CloneOf(p)
	p.Warning = new("these machines name it and cannot have it, so they will wait for their boot data: " + words.FirstN(names))
	return p
}
