package edit

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file gives machines their addresses from the subnets of a request's ipFrom. Nothing is stored about that but the
// address in the record, so an address is free again once nothing has it.

// An allocation is what one plan takes from one subnet.
type allocation struct {
	subnet *musterv1.Subnet
	supply *address.Supply
	// given has the addresses by the id of their machine, and unserved counts the machines for which none was left.
	given    map[string]netip.Addr
	unserved int
}

func (a *allocation) is4() bool { return subnet.Prefix(a.subnet).Addr().Is4() }

func (p *Plan) openSubnets() error {
	for _, name := range p.options.IPFrom {
		from, err := subnet.Table.Find(p.Snapshot, p.Caller, name)
		if err != nil {
			return refusal.OfField(refusal.NotFound, "ipFrom", "%v", err)
		}
		if len(from.Allocate) == 0 {
			return refusal.OfField(refusal.WrongState, "ipFrom", "the subnet %[1]s has no addresses to allocate; "+
				"run muster subnet set %[1]s --allocate FIRST-LAST", name)
		}
		a := &allocation{subnet: from, supply: address.NewSupply(p.Snapshot, from), given: map[string]netip.Addr{}}
		for _, other := range p.allocations {
			if other.is4() == a.is4() {
				return refusal.OfField(refusal.Invalid, "ipFrom", "%s and %s are of the same IP family; keep one", other.subnet.Name, name)
			}
		}
		p.allocations = append(p.allocations, a)
	}
	return nil
}

// allocate gives a normalised record an address of each subnet in which it has none. It never replaces an address.
func (p *Plan) allocate(in *musterv1.Instance) error {
	var wanted []*allocation
	for _, a := range p.allocations {
		if cluster := a.subnet.Cluster; cluster != "" && cluster != cmp.Or(in.Cluster, p.Caller.Clusters.Single()) {
			return refusal.OfField(refusal.WrongState, "ipFrom", "the subnet %s is only for the cluster %s, which %s is not in; "+
				"set its cluster, or take another subnet", a.subnet.Name, cluster, in.Name)
		}
		switch own := a.addressesOf(in); {
		case len(own) == 0:
			wanted = append(wanted, a)
		case !slices.ContainsFunc(own, subnet.Prefix(a.subnet).Contains):
			return refusal.OfField(refusal.WrongState, "ipFrom", "%s has the address %s, which is not in the subnet %s; "+
				"remove that address, or take its subnet", in.Name, own[0], a.subnet.Name)
		}
	}
	if len(wanted) > 0 && !p.options.Force { // after a restore, only the Nodes know which addresses were given since the backup
		if why := p.Nodes.WhyMayHideNode(cmp.Or(in.Cluster, p.Caller.Clusters.Single())); why != "" {
			return refusal.OfField(refusal.WrongState, "ipFrom", "%s could get an address that a Node has: %s, or use --force", in.Name, why)
		}
	}
	var c record.Checker
	for _, a := range wanted {
		ip := a.supply.Next()
		if !ip.IsValid() {
			a.unserved++
			continue
		}
		a.given[in.Id] = ip
		in.Addresses = append(in.Addresses, c.Address("ipFrom", record.InternalIP, ip.String()))
		c.Within("addresses", len(in.Addresses), record.MaxAddresses)
	}
	return c.Err(refusal.Invalid)
}

// addressesOf returns a record's InternalIPs of the subnet's family.
func (a *allocation) addressesOf(in *musterv1.Instance) (ips []netip.Addr) {
	for _, text := range fields.Addresses(in, record.InternalIP) {
		if ip, _ := record.ParseIP(text); ip.Is4() == a.is4() {
			ips = append(ips, ip)
		}
	}
	return ips
}

// allocates reports whether a part of a record is one that ipFrom fills.
func (p *Plan) allocates(part string) bool {
	return slices.ContainsFunc(p.allocations, func(a *allocation) bool {
		return part == fields.AddressPart(&musterv1.Address{Type: record.InternalIP, Address: a.subnet.Cidr})
	})
}

// checkEnoughAddresses refuses the whole change, so that a rack is not left half approved.
func (p *Plan) checkEnoughAddresses() error {
	for _, a := range p.allocations {
		if a.unserved > 0 {
			return refusal.OfField(refusal.WrongState, "ipFrom", "the subnet %[1]s has %[2]s for %[3]s, so nothing was changed; "+
				"widen its ranges with muster subnet set %[1]s --allocate, or purge retired machines that have addresses there",
				a.subnet.Name, words.Count(len(a.given), "free address"), words.Count(len(a.given)+a.unserved, "machine"))
		}
	}
	return nil
}

// areAddressesStillFree is asked at each commit. The rules of uniqueness would not do: they let a machine have the
// address of another cluster's machine, of a Node or of a Service.
func (p *Plan) areAddressesStillFree(s *ledger.Snapshot, id string) bool {
	for _, a := range p.allocations {
		if ip, isGiven := a.given[id]; isGiven && !address.IsFreeForMachine(s, ip) {
			return false
		}
	}
	return true
}
