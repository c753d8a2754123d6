// Package discover reads a machine's own identity, stable addresses and hardware.
package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"unicode"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A link is a network interface, as far as it matters here.
type link struct {
	name, kind    string // kind is as `ip -details link` has it, or "device"
	index, master int
	up, carrier   bool
	mac           net.HardwareAddr
	addresses     []address // oldest first
	// gateway tells whether it has the default route, of IPv4 and of IPv6.
	gateway [2]bool
}

type address struct {
	netip.Prefix
	temporary bool // also if it is deprecated, has failed, or was added beside the primary address
	leased    bool // from DHCP or a router
}

// Facts describes this machine. sysfs is where that file system is mounted.
func Facts(ctx context.Context, sysfs string) (*musterv1.Instance, error) {
	_, missing := os.Stat(sysfs)
	problems := []error{missing}
	read := func(files ...string) (value string) {
		for _, file := range files {
			data, err := os.ReadFile(filepath.Join(sysfs, file))
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EINVAL) {
				problems = append(problems, fmt.Errorf("%w; run this as root", err))
			}
			value = cmp.Or(value, plain(string(data)))
		}
		return value
	}
	in := &musterv1.Instance{
		InstanceType: read("class/dmi/id/product_name", "firmware/devicetree/base/model"),
		Hardware: &musterv1.Hardware{
			SystemUuid: read("class/dmi/id/product_uuid"),
			Serial:     read("class/dmi/id/product_serial", "firmware/devicetree/base/serial-number"),
		},
	}
	if placeholderModel.MatchString(in.InstanceType) {
		in.InstanceType = ""
	}
	in.Name, _ = os.Hostname() // without one, the daemon makes one up
	links, err := readLinks()
	addMACsAndIPs(in, links)
	in.Hardware.Facts = host{sysfs}.facts(ctx, links)
	return in, errors.Join(append(problems, err)...)
}

// plain makes firmware's text fit for a request, which must be valid UTF-8.
func plain(text string) string {
	return strings.TrimSpace(strings.Map(printable, strings.ToValidUTF8(text, "")))
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return -1
}

var (
	placeholderModel = regexp.MustCompile(`(?i)^(to be filled|default string|system product name|not specified)`)
	// In a system container, or a test, the NIC is of a virtual kind but has a NIC's name.
	nicName = regexp.MustCompile(`^(eth|en|em|ib)[a-z0-9]*$`)
	// A BMC's USB NIC has the same addresses on every host.
	bmcName = regexp.MustCompile(`^(idrac|usb\d+|enp\w+u\d\w*)$`)
)

func (l link) hasGateway() bool { return l.gateway[0] || l.gateway[1] }

func (l link) isNIC() bool {
	if bmcName.MatchString(l.name) {
		return l.hasGateway()
	}
	return l.kind == "device" || l.kind == "ipoib" || nicName.MatchString(l.name)
}

// belongsToHost reports whether an interface is the machine's own, and not that of a container or an overlay network.
// A bridge is the machine's own if one of its members is.
func (l link) belongsToHost(all []link) bool {
	return l.isNIC() || l.hasGateway() || slices.Contains([]string{"bond", "team", "vlan"}, l.kind) ||
		slices.ContainsFunc(all, func(member link) bool { return member.master == l.index && member.belongsToHost(all) })
}

func addMACsAndIPs(in *musterv1.Instance, links []link) {
	const limit = 64 // a record may have this many of each
	// The interfaces with a default route come first.
	links = slices.Clone(links)
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(links, func(a, b link) int { return rank[a.hasGateway()] - rank[b.hasGateway()] })
	for _, l := range links {
		mac := l.mac.String()
		if l.isNIC() && len(l.mac) == 6 && !slices.Contains(in.Hardware.Macs, mac) && len(in.Hardware.Macs) < limit {
			in.Hardware.Macs = append(in.Hardware.Macs, mac)
		}
		for _, ip := range l.stableIPs() {
			if l.up && l.belongsToHost(links) && len(in.Addresses) < limit {
				in.Addresses = append(in.Addresses, &musterv1.Address{Type: "InternalIP", Address: ip.String()})
			}
		}
	}
}

// stableIPs leaves out virtual IPs, which may move to another machine. A virtual IP is added later than the machine's
// own address, either in the same subnet or as a single address (/32 or /128).
func (l link) stableIPs() (ips []netip.Addr) {
	for family, inFamily := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
		usable := slices.DeleteFunc(slices.Clone(l.addresses), func(a address) bool {
			return !inFamily(a.Addr()) || !a.Addr().IsGlobalUnicast() || a.temporary
		})
		hasSubnet := slices.ContainsFunc(usable, func(a address) bool { return !a.IsSingleIP() })
		for i, a := range usable {
			// A single address is the machine's own if it is leased, or if the default route can use no other.
			ownSingle := a.leased || i == 0 && l.gateway[family] && !hasSubnet
			repeatsSubnet := slices.ContainsFunc(usable[:i], func(b address) bool { return b.Masked() == a.Masked() })
			if (!a.IsSingleIP() || ownSingle) && !repeatsSubnet {
				ips = append(ips, a.Addr())
			}
		}
	}
	return ips
}
