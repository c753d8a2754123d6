package bmc

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// hosts is the allowlist of addresses that a credential may be sent to. Anyone who can edit a record chooses the
// BMC's address. Without the allowlist, they could choose their own server and receive the password.
type hosts struct {
	networks []netip.Prefix
	patterns [][]string // each one split into its DNS labels
}

var errNotAllowed = errors.New("its address is not among the hosts of its credentials; " +
	"correct the record, or the daemon's --bmc-credentials")

// namePattern matches a valid pattern for host names. If a pattern has several labels, the last one must not have a
// star, because that would allow any domain. For example, 10.0.*.* would match 10.0.example.com.
var namePattern = regexp.MustCompile(`^(([a-z0-9*_-]+\.)+[a-z][a-z0-9-]*|[a-z0-9*_-]*[a-z][a-z0-9*_-]*)$`)

// add adds an IP address, a CIDR or a name pattern. It returns false if entry is none of those.
func (h *hosts) add(entry string) bool {
	entry = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(entry)), ".")
	if ip, err := netip.ParseAddr(entry); err == nil {
		h.networks = append(h.networks, netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen()))
	} else if network, err := netip.ParsePrefix(entry); err == nil {
		h.networks = append(h.networks, network)
	} else if namePattern.MatchString(entry) {
		h.patterns = append(h.patterns, strings.Split(entry, "."))
	} else {
		return false
	}
	return true
}

// matchesName reports whether a host name matches one of the patterns. A star never matches a dot.
func (h hosts) matchesName(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return false
	}
	return slices.ContainsFunc(h.patterns, func(pattern []string) bool {
		return slices.EqualFunc(pattern, strings.Split(host, "."), func(want, label string) bool {
			fits, _ := path.Match(want, label) // add has rejected malformed patterns
			return fits
		})
	})
}

// dial connects to a BMC, if the allowlist permits it. If the host matches no name pattern, dial checks the IP
// address at the moment of connecting. So DNS cannot give one address for the check and another for the connection.
func (h hosts) dial(ctx context.Context, network string, a address) (net.Conn, error) {
	var dialer net.Dialer
	if !h.matchesName(a.host) {
		if len(h.networks) == 0 {
			return nil, errNotAllowed
		}
		dialer.Control = func(_, target string, _ syscall.RawConn) error {
			to, err := netip.ParseAddrPort(target)
			containsTarget := func(n netip.Prefix) bool { return n.Contains(to.Addr().Unmap().WithZone("")) }
			if err != nil || !slices.ContainsFunc(h.networks, containsTarget) {
				return errNotAllowed
			}
			return nil
		}
	}
	return dialer.DialContext(ctx, network, net.JoinHostPort(a.host, a.port))
}
