package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type subnet = musterv1.Subnet

var subnets = resource[*subnet, *musterv1.ListSubnetsResponse]{
	name: "subnet",
	help: resourceHelp{
		group:      "Manage the subnets that give machines' addresses a gateway, DNS and a VLAN",
		set:        "Create a subnet, or change some of its settings",
		setExample: "  muster subnet set r12 --cidr 192.0.2.0/24 --gateway 192.0.2.1 --dns 192.0.2.53 --vlan 112",
		get:        "Show a subnet",
		list:       "List the subnets",
		delete:     "Erase a subnet",
	},
	addSetFlags: func(flags *pflag.FlagSet) {
		flags.String("cidr", "", "the subnet's `CIDR`, such as 192.0.2.0/24")
		flags.String("gateway", "", "the default gateway's `address`")
		flags.StringSlice("dns", nil, "the DNS servers' `addresses`")
		flags.StringSlice("search-domain", nil, "the `domains` to search")
		flags.Int32("vlan", 0, "the VLAN's `id`, if the machines must tag their traffic")
		flags.Int32("mtu", 0, "the MTU in `bytes`")
		flags.String("cluster", "", "use the subnet only for this `cluster`'s machines")
	},
	readSetFlags: readSubnetFlags,

	header: []string{"NAME", "CIDR", "GATEWAY", "DNS", "VLAN", "MTU", "CLUSTER"},
	row: func(s *subnet) []string {
		return []string{s.Name, s.Cidr, s.Gateway, strings.Join(s.Dns, ","), unlessZero(s.Vlan), unlessZero(s.Mtu), s.Cluster}
	},
	items: (*musterv1.ListSubnetsResponse).GetSubnets,

	get: func(ctx context.Context, s *session, name string) (*subnet, error) {
		return s.GetSubnet(ctx, &musterv1.GetSubnetRequest{Ref: name})
	},
	list: func(ctx context.Context, s *session, pageToken string) (*musterv1.ListSubnetsResponse, error) {
		return s.ListSubnets(ctx, &musterv1.ListSubnetsRequest{PageToken: pageToken})
	},
	put: func(ctx context.Context, s *session, name string, value *subnet, dryRun bool) (*subnet, error) {
		return s.PutSubnet(ctx, &musterv1.PutSubnetRequest{Ref: name, Subnet: value, ValidateOnly: dryRun})
	},
	delete: func(ctx context.Context, s *session, name string, dryRun bool) (*subnet, error) {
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
	edits := flagEdits[*subnet]{flags: flags}
	cidr, err := flags.GetString("cidr")
	edits.ifGiven("cidr", func(s *subnet) { s.Cidr = cidr }, err)
	gateway, err := flags.GetString("gateway")
	edits.ifGiven("gateway", func(s *subnet) { s.Gateway = gateway }, err)
	dns, err := flags.GetStringSlice("dns")
	edits.ifGiven("dns", func(s *subnet) { s.Dns = dns }, err)
	domains, err := flags.GetStringSlice("search-domain")
	edits.ifGiven("search-domain", func(s *subnet) { s.SearchDomains = domains }, err)
	vlan, err := flags.GetInt32("vlan")
	edits.ifGiven("vlan", func(s *subnet) { s.Vlan = vlan }, err)
	mtu, err := flags.GetInt32("mtu")
	edits.ifGiven("mtu", func(s *subnet) { s.Mtu = mtu }, err)
	cluster, err := readClusterFlag(flags)
	edits.ifGiven("cluster", func(s *subnet) { s.Cluster = cluster }, err)
	return edits.result("a new subnet needs at least --cidr")
}
