package install

import (
	"cmp"
	"fmt"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/render"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// whyMayBeWorkingNode says why a machine that is to be installed may be a working Node after all, or returns "".
// Each such doubt keeps the installer from the machine, unless whoever asked for the installation has overruled it.
func (b *boot) whyMayBeWorkingNode(r *inventory.Record, own *musterv1.BootProfile, p progress) string {
	if !b.mayStartInstaller(own, p) {
		return ""
	}
	// The reason is stored, so it names only what every reader of the record may know. No cluster's name has a space.
	reports := nodes.NewView(b.snapshot, auth.Caller{Clusters: auth.Only(cmp.Or(r.Cluster, "no cluster"))}, b.now)
	for _, doubt := range []struct {
		why         string
		isOverruled bool
	}{
		// Its cluster is silent. A reinstall without a deadline may be weeks old, and so says nothing about today.
		{reports.WhyMayHideNode(r.Cluster), p.IsReinstall && !p.Deadline.IsZero()},
		// The booting machine has the UUID of another machine's Node. A reinstall cannot have checked that.
		{reports.WhyMayBeWrongRecord(r.Instance, b.UUID), p.IsForced},
		// A Node has the record's UUID, and no MAC tells the two apart.
		{reports.WhyMayBeNodeWithoutMAC(r.Hardware.GetSystemUuid()), p.IsReinstall},
	} {
		if doubt.why != "" && !doubt.isOverruled {
			return fmt.Sprintf("%[1]s may be a working Node: %[2]s. To install it anyway, run: muster reinstall %[1]s --force",
				r.Name, doubt.why)
		}
	}
	return ""
}

// mayStartInstaller reports whether the file could start an installer. One that is running must get the rest of its files.
func (b *boot) mayStartInstaller(own *musterv1.BootProfile, p progress) bool {
	installs := own != nil && !own.GetEveryBoot()
	isRunning := p.State == Installing && b.File != render.IPXE
	return installs && !isRunning && b.File != profile.MetaData
}
