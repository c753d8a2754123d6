package discover

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func readLinks() (links []link, _ error) {
	all, err := netlink.LinkList()
	if err != nil {
		return nil, fmt.Errorf("list the network interfaces: %w", err)
	}
	for _, found := range all {
		attrs := found.Attrs()
		if attrs.Flags&net.FlagLoopback != 0 {
			continue
		}
		l := link{
			name: attrs.Name, kind: found.Type(), index: attrs.Index, master: attrs.MasterIndex,
			up: attrs.Flags&net.FlagUp != 0, carrier: attrs.RawFlags&unix.IFF_LOWER_UP != 0, mac: attrs.HardwareAddr,
		}
		if len(attrs.PermHWAddr) > 0 { // a bond gives its members one address
			l.mac = attrs.PermHWAddr
		}
		for i, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
			routes, err := netlink.RouteList(found, family)
			if err != nil {
				return nil, fmt.Errorf("list the routes of %s: %w", l.name, err)
			}
			l.gateway[i] = slices.ContainsFunc(routes, func(r netlink.Route) bool {
				return r.Dst == nil || r.Dst.IP.IsUnspecified()
			})

			addresses, err := netlink.AddrList(found, family)
			if err != nil {
				return nil, fmt.Errorf("list the addresses of %s: %w", l.name, err)
			}
			if family == netlink.FAMILY_V6 {
				slices.Reverse(addresses) // the kernel lists these newest first
			}
			for _, a := range addresses {
				prefix, _ := netip.ParsePrefix(a.IPNet.String()) // stableIPs leaves out an invalid one
				l.addresses = append(l.addresses, address{
					Prefix: prefix,
					// IFA_F_SECONDARY is also IPv6's IFA_F_TEMPORARY.
					temporary: a.Flags&(unix.IFA_F_SECONDARY|unix.IFA_F_DEPRECATED|unix.IFA_F_DADFAILED) != 0 ||
						a.Label != "" && a.Label != l.name,
					leased: a.Flags&unix.IFA_F_PERMANENT == 0,
				})
			}
		}
		links = append(links, l)
	}
	return links, nil
}
