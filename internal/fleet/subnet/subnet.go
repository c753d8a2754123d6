// Package subnet keeps the subnets, from which a machine's addresses get their prefix length, gateway and DNS.
package subnet

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Table holds the subnets. Write to them through Subnets, which adds the checks.
var Table = table.Table[*musterv1.Subnet]{
	Bucket: "subnets", Noun: "subnet", Command: "muster subnet",
	Sees: func(caller auth.Caller, s *musterv1.Subnet) bool { return caller.Owns(s.Cluster) },
}

// Prefix returns the CIDR of a stored subnet.
func Prefix(s *musterv1.Subnet) netip.Prefix {
	prefix, _ := netip.ParsePrefix(s.Cidr) // checkPut has accepted it
	return prefix
}

// Subnets answers requests about the subnets in a ledger.
type Subnets struct {
	Ledger *ledger.Ledger
	// AreNeededBy reports whether a machine's boot data may depend on subnets.
	AreNeededBy func(*ledger.Snapshot, *musterv1.Instance) bool
	// Usage says, by name, how full those subnets are that have allocate ranges.
	Usage func(*ledger.Snapshot, []*musterv1.Subnet) map[string]*musterv1.SubnetUsage
}

// withUsage returns copies of some subnets.
func (s Subnets) withUsage(stored ...*musterv1.Subnet) (copies []*musterv1.Subnet) {
	usage := s.Usage(s.Ledger.Latest(), stored)
	for _, one := range stored {
		one = proto.CloneOf(one)
		one.Usage = usage[one.Name]
		copies = append(copies, one)
	}
	return copies
}

// Get returns one subnet.
func (s Subnets) Get(ctx context.Context, caller auth.Caller, req *musterv1.GetSubnetRequest) (*musterv1.Subnet, error) {
	stored, err := Table.Get(ctx, s.Ledger, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	return s.withUsage(stored)[0], nil
}

// List returns a page of subnets.
func (s Subnets) List(ctx context.Context, caller auth.Caller, req *musterv1.ListSubnetsRequest) (*musterv1.ListSubnetsResponse, error) {
	subnets, next, err := Table.List(ctx, s.Ledger, caller, req)
	return &musterv1.ListSubnetsResponse{Subnets: s.withUsage(subnets...), NextPageToken: next}, err
}

// Put creates or replaces a subnet.
func (s Subnets) Put(ctx context.Context, caller auth.Caller, req *musterv1.PutSubnetRequest) (*musterv1.Subnet, error) {
	return s.CheckedTable().Put(ctx, s.Ledger, caller, req, req.Subnet)
}

// Delete erases a subnet.
func (s Subnets) Delete(ctx context.Context, caller auth.Caller, req *musterv1.DeleteSubnetRequest) (*musterv1.Subnet, error) {
	return s.CheckedTable().Delete(ctx, s.Ledger, caller, req)
}

// CheckedTable returns Table with the checks of a write.
func (s Subnets) CheckedTable() *table.Table[*musterv1.Subnet] {
	t := Table
	t.CheckPut = func(snapshot *ledger.Snapshot, old, next *musterv1.Subnet) error {
		next.Usage = nil
		if err := checkPut(snapshot, next); err != nil {
			return err
		}
		return cmp.Or(s.checkGatewayIsFree(snapshot, old, next), s.checkStrandsNobody(snapshot, old, next))
	}
	t.CheckDelete = func(snapshot *ledger.Snapshot, old *musterv1.Subnet) error {
		return s.checkStrandsNobody(snapshot, old, nil)
	}
	return &t
}

// checkStrandsNobody refuses to leave an address without the subnet that its machine's boot data needs. next is nil for a delete.
func (s Subnets) checkStrandsNobody(snapshot *ledger.Snapshot, old, next *musterv1.Subnet) error {
	if old == nil || old.Cidr == next.GetCidr() && old.Cluster == next.GetCluster() {
		return nil
	}
	var remaining []*musterv1.Subnet
	for _, other := range Table.All(snapshot) {
		if other != old && Prefix(other).Overlaps(Prefix(old)) {
			remaining = append(remaining, other)
		}
	}
	for e := range inventory.IndexOf(snapshot).Listing().All() {
		if !e.Live() || old.Cluster != "" && old.Cluster != e.Cluster {
			continue
		}
		for _, text := range fields.Addresses(e.Part("addresses"), record.InternalIP) {
			ip, _ := netip.ParseAddr(text) // the record has been checked
			covers := func(s *musterv1.Subnet) bool {
				return s != nil && (s.Cluster == "" || s.Cluster == e.Cluster) && Prefix(s).Contains(ip)
			}
			losesSubnet := covers(old) && !covers(next) && !slices.ContainsFunc(remaining, covers)
			if losesSubnet && s.AreNeededBy(snapshot, e.Record().Instance) {
				return refusal.New(refusal.WrongState, "the boot data of %s needs a subnet for %s, and only %s has that; "+
					"give its machines other addresses first", e.Name, ip, old.Name)
			}
		}
	}
	return nil
}
