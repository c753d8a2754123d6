package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/internal/access/token"
)

// secure prepares TLS, and makes the store's CA and admin token if it has none.
// It returns how a client on this machine reaches the daemon.
func (s *Server) secure(ctx context.Context, cfg Config) (*tls.Config, client.Config, error) {
	local := client.Config{Servers: []string{s.addressFrom(net.IPv4(127, 0, 0, 1))}, Plaintext: cfg.Dev}
	if cfg.Dev {
		if cfg.TLSCert+cfg.TLSKey != "" || len(cfg.TLSSANs) > 0 {
			return nil, local, errors.New("--dev has no TLS; leave out it, or the --tls flags")
		}
		return nil, local, nil
	}

	issuer, err := pki.NewIssuer(s.ledger, cfg.TLSSANs)
	if err != nil {
		return nil, local, fmt.Errorf("--tls-san: %w", err)
	}
	var files *pki.Files
	if (cfg.TLSCert == "") != (cfg.TLSKey == "") {
		return nil, local, errors.New("--tls-cert and --tls-key go together; give both or neither")
	} else if cfg.TLSCert != "" {
		if files, err = pki.NewFiles(cfg.TLSCert, cfg.TLSKey, s.log); err != nil {
			return nil, local, fmt.Errorf("--tls-cert, --tls-key: %w", err)
		}
	}

	ca, err := pki.EnsureCA(ctx, s.ledger)
	if err != nil {
		return nil, local, fmt.Errorf("make the CA: %w", err)
	}
	local.CA, local.ServerName = string(ca), client.OwnName
	// Last of all that can fail, since its secret exists only in the result.
	if local.Token, err = (token.Tokens{Ledger: s.ledger}).EnsureAdmin(ctx); err != nil {
		return nil, local, fmt.Errorf("make the admin token: %w", err)
	}
	for _, seeded := range cfg.SeedTokens {
		if s.isAdmin(seeded.Secret) && !s.isAdmin(cfg.LastAdminToken) {
			local.Token = seeded.Secret
		}
	}

	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		// A client that asks for the daemon's own name trusts its own CA, whatever the others get.
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if files != nil && hello.ServerName != client.OwnName {
				return files.Certificate(), nil
			}
			return issuer.Certificate(hello.Conn.LocalAddr().(*net.TCPAddr).IP, time.Now())
		},
	}, local, nil
}

func (s *Server) isAdmin(secret string) bool {
	t, err := token.Check(s.ledger.Latest(), token.HashOf(secret))
	return err == nil && t.Role == token.Admin
}

// addressFrom returns the gRPC listener's address, with ip if it listens on all.
func (s *Server) addressFrom(ip net.IP) string {
	address := *s.grpcAddr.(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = ip
	}
	return address.String()
}

// advertised guesses at the gRPC address that other machines use. It prefers
// what the user has said, and then an IP: a new cluster may have no DNS.
func (s *Server) advertised(sans []string) string {
	if len(sans) > 0 && !strings.HasPrefix(sans[0], "*") {
		return net.JoinHostPort(sans[0], strconv.Itoa(s.grpcAddr.(*net.TCPAddr).Port))
	}
	best := net.IPv4(127, 0, 0, 1)
	addresses, _ := net.InterfaceAddrs() // without them, loopback is the guess
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() && (best.IsLoopback() || best.To4() == nil && network.IP.To4() != nil) {
			best = network.IP
		}
	}
	return s.addressFrom(best)
}
