package gate

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// IsLoopback reports whether a host is this machine.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// CheckNotForged protects a daemon without tokens from web pages in the developer's browser.
// A page's requests carry the page's Origin, or with DNS rebinding its Host.
func (g *Gate) CheckNotForged(r *http.Request) error {
	if !g.Dev {
		return nil
	}
	if !IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return status.Error(codes.PermissionDenied, "Host: a --dev daemon answers only to localhost and loopback addresses")
	}
	if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host {
		return status.Error(codes.PermissionDenied, "Origin: a --dev daemon answers no web page; leave the header out")
	}
	return nil
}
