// Package subnet has the commands for subnets.
package subnet

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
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
		List:       "List the subnets",
		Delete:     "Erase a subnet",
	},
	AddSetFlags: func(flags *pflag.FlagSet) {
		flags.String("cidr", "", "the subnet's `CIDR`, such as 192.0.2.0/24")
		flags.String("gateway", "", "the default gateway's `address`")
		flags.StringSlice("dns", nil, "the DNS servers' `addresses`")
		flags.StringSlice("search-domain", nil, "the `domains` to search")
		flags.Int32("vlan", 0, "the VLAN's `id`, if the machines must tag their traffic")
		flags.Int32("mtu", 0, "the MTU in `bytes`")
		flags.String("cluster", "", "use the subnet only for this `cluster`'s machines")
	},
	ReadSetFlags: readSubnetFlags,

	Header: []string{"NAME", "CIDR", "GATEWAY", "DNS", "VLAN", "MTU", "CLUSTER"},
	Row: func(s *subnet) []string {
		return []string{s.Name, s.Cidr, s.Gateway, strings.Join(s.Dns, ","), unlessZero(s.Vlan), unlessZero(s.Mtu), s.Cluster}
	},
	Items: (*musterv1.ListSubnetsResponse).GetSubnets,

	Get: func(ctx context.Context, s *session.Session, name string) (*subnet, error) {
		return s.GetSubnet(ctx, &musterv1.GetSubnetRequest{Ref: name})
	},
	List: func(ctx context.Context, s *session.Session, pageToken string) (*musterv1.ListSubnetsResponse, error) {
		return s.ListSubnets(ctx, &musterv1.ListSubnetsRequest{PageToken: pageToken})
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

func readSubnetFlags(flags *pflag.FlagSet) (func(*subnet), error) {
	edits := resource.FlagEdits[*subnet]{Flags: flags}
	cidr, err := flags.GetString("cidr")
	edits.IfGiven("cidr", func(s *subnet) { s.Cidr = cidr }, err)
	gateway, err := flags.GetString("gateway")
	edits.IfGiven("gateway", func(s *subnet) { s.Gateway = gateway }, err)
	dns, err := flags.GetStringSlice("dns")
	edits.IfGiven("dns", func(s *subnet) { s.Dns = dns }, err)
	domains, err := flags.GetStringSlice("search-domain")
	edits.IfGiven("search-domain", func(s *subnet) { s.SearchDomains = domains }, err)
	vlan, err := flags.GetInt32("vlan")
	edits.IfGiven("vlan", func(s *subnet) { s.Vlan = vlan }, err)
	mtu, err := flags.GetInt32("mtu")
	edits.IfGiven("mtu", func(s *subnet) { s.Mtu = mtu }, err)
	cluster, err := resource.ReadClusterFlag(flags)
	edits.IfGiven("cluster", func(s *subnet) { s.Cluster = cluster }, err)
	return edits.Result("a new subnet needs at least --cidr")
}
