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

// hosts is where a credential may be sent. Whoever edits a record picks the
// address, and this keeps them from picking one of their own.
type hosts struct {
	networks []netip.Prefix
	patterns [][]string // by label
}

var errNotAllowed = errors.New("its address is not among the hosts of its credentials; correct the record, or the daemon's --bmc-credentials")

// A last label with a star would let in any domain, as 10.0.*.* does 10.0.example.com.
var namePattern = regexp.MustCompile(`^(([a-z0-9*_-]+\.)+[a-z][a-z0-9-]*|[a-z0-9*_-]*[a-z][a-z0-9*_-]*)$`)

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

// named reports whether a host's name fits a pattern. A star never stands for a dot.
func (h hosts) named(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return false
	}
	return slices.ContainsFunc(h.patterns, func(pattern []string) bool {
		return slices.EqualFunc(pattern, strings.Split(host, "."), func(want, label string) bool {
			fits, _ := path.Match(want, label) // add lets in no malformed pattern
			return fits
		})
	})
}

// dial connects only where the hosts allow. Any other name is judged by the very
// address that is about to be used, so DNS cannot answer one way for the check and another after.
func (h hosts) dial(ctx context.Context, network string, a address) (net.Conn, error) {
	var dialer net.Dialer
	if !h.named(a.host) {
		if len(h.networks) == 0 {
			return nil, errNotAllowed
		}
		dialer.Control = func(_, target string, _ syscall.RawConn) error {
			to, err := netip.ParseAddrPort(target)
			if err != nil || !slices.ContainsFunc(h.networks, func(n netip.Prefix) bool { return n.Contains(to.Addr().Unmap().WithZone("")) }) {
				return errNotAllowed
			}
			return nil
		}
	}
	return dialer.DialContext(ctx, network, net.JoinHostPort(a.host, a.port))
}
