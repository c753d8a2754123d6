// Package subnet keeps the subnets, from which a machine's addresses get their prefix length, gateway and DNS.
package subnet

import (
	"context"
	"net/netip"
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Table holds the subnets.
var Table = table.Table[*musterv1.Subnet]{
	Bucket: "subnets", Noun: "subnet", Command: "muster subnet",
	Sees: func(caller auth.Caller, s *musterv1.Subnet) bool { return caller.Owns(s.Cluster) },
}

func init() { Table.CheckPut = checkPut } // it reads the table

// Of returns the subnet that an address of a cluster's machine lies in, or nil.
func Of(s *ledger.Snapshot, cluster string, ip netip.Addr) (found *musterv1.Subnet) {
	for _, subnet := range Table.All(s) {
		isBetter := subnet.Cluster == cluster || subnet.Cluster == "" && found == nil
		if isBetter && Prefix(subnet).Contains(ip) {
			found = subnet
		}
	}
	return found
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
}

// Get returns one subnet.
func (s Subnets) Get(ctx context.Context, caller auth.Caller, req *musterv1.GetSubnetRequest) (*musterv1.Subnet, error) {
	return Table.Get(ctx, s.Ledger, caller, req.Ref)
}

// List returns a page of subnets.
func (s Subnets) List(ctx context.Context, caller auth.Caller, req *musterv1.ListSubnetsRequest) (*musterv1.ListSubnetsResponse, error) {
	subnets, next, err := Table.List(ctx, s.Ledger, caller, req)
	return &musterv1.ListSubnetsResponse{Subnets: subnets, NextPageToken: next}, err
}

// Put creates or replaces a subnet.
func (s Subnets) Put(ctx context.Context, caller auth.Caller, req *musterv1.PutSubnetRequest) (*musterv1.Subnet, error) {
	return Table.Put(ctx, s.Ledger, caller, req, req.Subnet)
}

// Delete erases a subnet, unless a machine's boot data depends on it.
func (s Subnets) Delete(ctx context.Context, caller auth.Caller, req *musterv1.DeleteSubnetRequest) (*musterv1.Subnet, error) {
	return changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Subnet, error) {
		old, err := Table.PlanDelete(tx, req.Ref, req.Etag)
		if err != nil {
			return nil, err
		}
		for r := range inventory.IndexOf(tx.Snapshot).All() {
			if r.Live() && s.AreNeededBy(tx.Snapshot, r.Instance) && hasAddressIn(tx.Snapshot, r.Instance, old) {
				return nil, refusal.New(refusal.WrongState, "the boot data of %s depends on the subnet %s; "+
					"change the subnet with muster subnet set, or give its machines other addresses first", r.Name, old.Name)
			}
		}
		return old, nil
	})
}

func hasAddressIn(s *ledger.Snapshot, in *musterv1.Instance, subnet *musterv1.Subnet) bool {
	return slices.ContainsFunc(in.Addresses, func(a *musterv1.Address) bool {
		ip, err := netip.ParseAddr(a.Address)
		return err == nil && a.Type == record.InternalIP && Prefix(subnet).Contains(ip) && Of(s, in.Cluster, ip) == subnet
	})
}
