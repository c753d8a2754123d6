package address

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// machineAt returns a live record, of any cluster, that has an address or whose BMC has it. It returns nil if there is none.
func machineAt(machines *inventory.Index, ip netip.Addr) *inventory.Record {
	return recordAt(machines, ip, inventory.All.Where((*inventory.Record).Live))
}

// isOfRecord is true for a retired machine's addresses too. It may still be running, and its retirement may be undone,
// so they go only to a Service that asks for them.
func isOfRecord(machines *inventory.Index, ip netip.Addr) bool {
	return recordAt(machines, ip, inventory.All) != nil
}

func recordAt(machines *inventory.Index, ip netip.Addr, among inventory.Selection) *inventory.Record {
	text := ip.String()
	for _, kind := range record.IPKinds {
		if r := machines.First(kind.Of(text), among); r != nil {
			return r
		}
	}
	return nil
}

// describeMachine names the machine, or the BMC, that has an address.
func describeMachine(r *inventory.Record, ip netip.Addr, readersCluster string) string {
	name := "the machine " + r.Name
	if !(auth.Caller{Cluster: readersCluster}).Sees(r.Cluster) {
		name = "a machine of another cluster"
	}
	isIt := func(a *musterv1.Address) bool { return a.Address == ip.String() }
	if !slices.ContainsFunc(r.Addresses, isIt) {
		return "the BMC of " + name
	}
	return name
}

// Warning names each address of a machine that a Service or a reservation has too. It is nil if there is none.
// Such a record is not refused, because the machine may really have that address.
func Warning(s *ledger.Snapshot, caller auth.Caller, in *musterv1.Instance) *string {
	ix := indexOf(s)
	if ix.byIP.Len() == 0 || in.State == musterv1.Instance_RETIRED {
		return nil
	}
	var taken []string
	for _, ip := range record.IPs(in) {
		if e := ix.at(ip); e != nil && e.state() != released {
			taken = append(taken, fmt.Sprintf("%s also belongs to %s", ip, e.describeOwner(caller.Cluster)))
		}
	}
	if len(taken) == 0 {
		return nil
	}
	return new(strings.Join(taken, "; ") + "; give one of them another address")
}
