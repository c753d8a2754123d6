// Package subnet has the commands for subnets.
package subnet

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type subnet = musterv1.Subnet

// Command returns muster subnet.
func Command() *cobra.Command { return subnets.Command() }

var subnets = resource.Kind[*subnet, *musterv1.ListSubnetsResponse]{
	Name: "subnet",
	Help: resource.Help{
		Group:      "Manage the subnets that give machines' addresses a gateway, DNS and a VLAN",
		Set:        "Create a subnet, or change some of its settings",
		SetExample: "  muster subnet set r12 --cidr 192.0.2.0/24 --gateway 192.0.2.1 --dns 192.0.2.53 --vlan 112",
		Get:        "Show a subnet",
		List:       "List the subnets, and how full their allocate ranges are",
		Delete:     "Erase a subnet",
	},
	AddSetFlags:  addSetFlags,
	NothingToSet: "a new subnet needs at least --cidr",

	Header: []string{"NAME", "CIDR", "GATEWAY", "DNS", "VLAN", "MTU", "CLUSTER", "USED", "FREE"},
	Row: func(s *subnet) []string {
		var used, free string
		if s.Usage != nil {
			used, free = words.AddressCount(s.Usage.Used), words.AddressCount(s.Usage.Free)
		}
		return []string{s.Name, s.Cidr, s.Gateway, strings.Join(s.Dns, ","), unlessZero(s.Vlan), unlessZero(s.Mtu), s.Cluster, used, free}
	},
	Items: (*musterv1.ListSubnetsResponse).GetSubnets,

	Get: func(ctx context.Context, s *session.Session, name string) (*subnet, error) {
		return s.GetSubnet(ctx, &musterv1.GetSubnetRequest{Ref: name})
	},
	List: func(ctx context.Context, s *session.Session) (*musterv1.ListSubnetsResponse, error) {
		return session.AllPages(ctx, s.ListSubnets, new(musterv1.ListSubnetsRequest))
	},
	Put: func(ctx context.Context, s *session.Session, name string, value *subnet, dryRun bool) (*subnet, error) {
		return s.PutSubnet(ctx, &musterv1.PutSubnetRequest{Ref: name, Subnet: value, ValidateOnly: dryRun})
	},
	Delete: func(ctx context.Context, s *session.Session, name string, dryRun bool) (*subnet, error) {
		return s.DeleteSubnet(ctx, &musterv1.DeleteSubnetRequest{Ref: name, ValidateOnly: dryRun})
	},
}

func unlessZero(n int32) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(int(n))
}

func addSetFlags(f *resource.Flags[*subnet]) {
	resource.Field(f, f.String, "cidr", "the subnet's `CIDR`, such as 192.0.2.0/24", func(s *subnet, v string) { s.Cidr = v })
	resource.Field(f, f.String, "gateway", "the default gateway's `address`", func(s *subnet, v string) { s.Gateway = v })
	resource.Field(f, f.StringSlice, "dns", "the DNS servers' `addresses`", func(s *subnet, v []string) { s.Dns = v })
	resource.Field(f, f.StringSlice, "search-domain", "the `domains` to search", func(s *subnet, v []string) { s.SearchDomains = v })
	resource.Field(f, f.Int32, "vlan", "the VLAN's `id`, if the machines must tag their traffic", func(s *subnet, v int32) { s.Vlan = v })
	resource.Field(f, f.Int32, "mtu", "the MTU in `bytes`", func(s *subnet, v int32) { s.Mtu = v })
	resource.Field(f, f.StringSlice, "allocate", "the addresses that --ip-from may give to machines, each entry as `FIRST-LAST` or a CIDR",
		func(s *subnet, v []string) { s.Allocate = v })
	resource.Parsed(f, f.String, "cluster", "use the subnet only for this `cluster`'s machines",
		resource.ParseCluster, func(s *subnet, v string) { s.Cluster = v })
}
