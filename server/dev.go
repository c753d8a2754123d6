package server

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// checkNotForged refuses what a web page could make the developer's browser
// send. Its own requests carry its Origin; with DNS rebinding they carry its Host.
func (s *Server) checkNotForged(r *http.Request) error {
	if !s.dev {
		return nil
	}
	if !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return status.Error(codes.PermissionDenied, "Host: a --dev daemon answers only to localhost and loopback addresses")
	}
	if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host {
		return status.Error(codes.PermissionDenied, "Origin: a --dev daemon answers no web page; leave the header out")
	}
	return nil
}
