package server

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// listen opens a TCP listener. In dev mode a missing host means loopback, and
// any other host is refused.
func listen(ctx context.Context, address string, dev bool) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%q is not HOST:PORT or :PORT", address)
	}
	if dev {
		if strings.EqualFold(cmp.Or(host, "localhost"), "localhost") {
			host = "127.0.0.1"
		}
		if !isLoopback(host) {
			return nil, fmt.Errorf("%s is not a loopback address, and --dev has no TLS or tokens; use 127.0.0.1:%s", host, port)
		}
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
}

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
