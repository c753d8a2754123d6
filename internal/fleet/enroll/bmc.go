package enroll

import (
	"fmt"
	"net/netip"

	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// fillBMC gives a record without a BMC the one that its facts name. The daemon contacts no BMC without credentials, and an
// enrolment gives none. An address that is in use is left out, since muster switches neither of two machines with one BMC.
func fillBMC(p *edit.Plan, next *musterv1.Instance) (notes []string) {
	url := record.ReportedBMC(next)
	if url == "" || next.Bmc != nil {
		return nil
	}
	ip := netip.MustParseAddr(next.Hardware.Facts.BmcAddress) // FitFacts has checked it
	isInUse := subnet.HostsOf(p.Snapshot).Gateways[ip]
	for _, kind := range record.IPKinds {
		isInUse = isInUse || p.Records.First(kind.Of(ip.String()), inventory.All.Where((*inventory.Record).Live)) != nil
	}
	if isInUse {
		return []string{fmt.Sprintf("its BMC's address %s does not become bmc.url, since a machine or a gateway has it", ip)}
	}
	next.Bmc = &musterv1.Bmc{Url: url}
	return nil
}
