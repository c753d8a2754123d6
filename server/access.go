package server

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/changelog"
)

// setUpTLS prepares TLS, and makes the store's CA and admin token if it has none.
// It also returns how a client on this machine reaches the daemon.
func (s *Server) setUpTLS(ctx context.Context, cfg Config) (*tls.Config, client.Config, error) {
	local := client.Config{Servers: []string{s.addressFrom(net.IPv4(127, 0, 0, 1))}, Plaintext: cfg.Dev}
	if cfg.Dev {
		if cfg.TLSCert+cfg.TLSKey != "" || len(cfg.TLSSANs) > 0 {
			return nil, local, errors.New("--dev has no TLS; remove either --dev or the --tls flags")
		}
		return nil, local, nil
	}

	tlsConfig, err := s.newTLSConfig(cfg)
	if err != nil {
		return nil, local, err
	}
	caller := changelog.WithID(auth.Caller{Name: token.ServeActor})
	err = pki.EnsureCA(ctx, s.ledger, caller)
	if err != nil {
		return nil, local, fmt.Errorf("make the CA: %w", err)
	}
	local.CA, local.ServerName = pki.Bundle(s.ledger.Latest()), client.OwnName

	// Make the admin token last. Its secret is not stored, so a failure after this step would lose it.
	local.Token, err = token.Tokens{Ledger: s.ledger}.EnsureAdmin(ctx, caller)
	if err != nil {
		return nil, local, fmt.Errorf("make the admin token: %w", err)
	}
	if count := token.CountSuspended(s.ledger.Latest()); count > 0 {
		s.log.Warn("the store was restored from a backup, and tokens are suspended until muster token resume", "tokens", count)
	}
	for _, seeded := range cfg.SeedTokens {
		if s.isAdmin(seeded.Secret) && !s.isAdmin(cfg.LastAdminToken) {
			local.Token = seeded.Secret
		}
	}
	return tlsConfig, local, nil
}

// newTLSConfig checks the TLS settings, and loads the user's certificate if there is one.
func (s *Server) newTLSConfig(cfg Config) (*tls.Config, error) {
	issuer, err := pki.NewIssuer(s.ledger, cfg.TLSSANs)
	if err != nil {
		return nil, fmt.Errorf("--tls-san: %w", err)
	}
	if (cfg.TLSCert == "") != (cfg.TLSKey == "") {
		return nil, errors.New("--tls-cert and --tls-key go together; give both or neither")
	}
	if cfg.TLSCert != "" {
		s.suppliedFiles, err = pki.NewFiles(cfg.TLSCert, cfg.TLSKey, s.log)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert, --tls-key: %w", err)
		}
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		// A client that asks for muster.internal always gets a certificate from the daemon's own CA.
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if s.suppliedFiles != nil && hello.ServerName != client.OwnName {
				return s.suppliedFiles.Certificate(), nil
			}
			return issuer.Certificate(hello.Conn.LocalAddr().(*net.TCPAddr).IP, time.Now())
		},
	}, nil
}

func (s *Server) suppliedCertificate() string {
	if s.suppliedFiles == nil {
		return ""
	}
	return s.suppliedFiles.PEM()
}

func (s *Server) isAdmin(secret string) bool {
	t, err := token.Check(s.ledger.Latest(), token.HashOf(secret))
	return err == nil && token.IsAdmin(t)
}

// addressFrom returns the gRPC listener's address, with ip if it listens on all.
func (s *Server) addressFrom(ip net.IP) string {
	address := *s.GRPCAddr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = ip
	}
	return address.String()
}

// advertisedAddress guesses at the gRPC address that other machines use: the first --tls-san, or else an IP of this host.
// It does not use the host's name, because a new cluster may have no DNS.
func (s *Server) advertisedAddress(sans []string) string {
	if len(sans) > 0 && !strings.HasPrefix(sans[0], "*") {
		return net.JoinHostPort(sans[0], strconv.Itoa(s.GRPCAddr().(*net.TCPAddr).Port))
	}
	best := net.IPv4(127, 0, 0, 1)
	addresses, _ := net.InterfaceAddrs() // without them, loopback is the guess
	for _, address := range addresses {
		network, ok := address.(*net.IPNet)
		if !ok || !network.IP.IsGlobalUnicast() {
			continue
		}
		isFirstIPv4 := best.To4() == nil && network.IP.To4() != nil
		if best.IsLoopback() || isFirstIPv4 {
			best = network.IP
		}
	}
	return s.addressFrom(best)
}

// enrollConfig returns the file with which a booting machine enrols, as one line of JSON.
//
// The machine has just reached bootHost, so that comes first. But it may be a proxy for boot data alone. Under muster.internal
// the daemon always shows a certificate from its own CA, so neither address needs to be in one.
func (s *Server) enrollConfig(bootHost, advertised, credential string) (string, error) {
	port := strconv.Itoa(s.GRPCAddr().(*net.TCPAddr).Port)
	config := client.Config{Servers: slices.Compact([]string{net.JoinHostPort(bootHost, port), advertised}), Plaintext: s.gate.Dev}
	if !s.gate.Dev {
		config.CA, config.ServerName, config.Token = pki.Bundle(s.ledger.Latest()), client.OwnName, credential
	}
	text, err := json.Marshal(config)
	return string(text), err
}
