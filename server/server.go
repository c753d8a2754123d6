// Package server is the muster daemon: the inventory over gRPC and REST.
//
// This package only wires the parts together. What the daemon serves is listed in internal/services.
package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/store"
)

// Config says how to run a daemon.
type Config struct {
	// Store is required. The caller closes it after Shutdown.
	Store store.Store
	// GRPCListen and HTTPListen are host:port. Empty means :7440 and :7441.
	GRPCListen, HTTPListen string
	// BootListen is where machines fetch boot data. Empty means nowhere.
	BootListen string
	// BootTLSCert and BootTLSKey are PEM files for that listener. Empty means plain
	// HTTP, since stock images trust no private CA.
	BootTLSCert, BootTLSKey string
	// DisableConsole turns off the web console, which is otherwise at /ui/ on the HTTP port.
	DisableConsole bool
	// Dev serves without TLS or tokens, and so only on loopback.
	Dev bool
	// TLSCert and TLSKey are PEM files, read again when they change. Empty means
	// certificates from the store's own CA.
	TLSCert, TLSKey string
	// TLSSANs are more names and IPs for the certificates from that CA.
	TLSSANs []string
	// TrustedProxies may give a client's address in X-Forwarded-For, for the log and the audit trail.
	TrustedProxies []netip.Prefix
	// BMCCredentials is a YAML file, read again when it changes. Empty means that no BMC is asked.
	BMCCredentials string
	// OIDC is a YAML file of OpenID providers, read again when it changes. Empty means that only tokens count.
	OIDC string
	// HistoryRetention is how long a change stays in the log. Zero means 400 days.
	HistoryRetention time.Duration
	// SeedTokens, each with its name and secret, are created or replaced whenever
	// they differ from those of the last start.
	SeedTokens []*musterv1.Token
	// SeedInventory, unless nil, gives machines. Those that the inventory lacks are added, if they
	// differ from those of the last start. An error stops only a daemon that has no records.
	SeedInventory func(context.Context) ([]*musterv1.ImportRow, error)
	// LastAdminToken is the secret that the caller has. While that is an admin's, Announce is not given a seeded admin token.
	LastAdminToken string
	// Announce, unless nil, is told how a client on this machine reaches the daemon,
	// before any request is served. The Token is set only if it is an admin's among
	// SeedTokens, or if this start made it, and then its secret is kept nowhere else.
	Announce func(client.Config) error
	// CAChanged, unless nil, is told when a rotation on any replica changes the CA that Announce
	// was given. It gets the certificates in PEM, newest first. After an error it is called again.
	CAChanged func(ca string) error
	// AdminRotated, unless nil, is given the new secret when this daemon rotates an admin
	// token. replaces reports whether another secret is an earlier one of the same token.
	AdminRotated func(secret string, replaces func(string) bool)
	// BeforeMigration saves a backup of a store of an earlier format, and says where. The store
	// is migrated only if that succeeds. With nil, only a store.BackupKeeper gets a backup.
	BeforeMigration func(format uint64, backup []byte) (path string, err error)
	// Log receives the daemon's log. Nil means slog's default.
	Log *slog.Logger
}

// A Server is a running daemon.
type Server struct {
	log      *slog.Logger
	timeouts timeouts
	ledger   *ledger.Ledger
	registry *prometheus.Registry
	prober   *bmc.Prober
	power    *power.Service
	gate     *gate.Gate

	suppliedFiles *pki.Files // nil without TLSCert

	grpc                       *grpc.Server
	http, boot                 *http.Server
	grpcListener, httpListener net.Listener
	bootListener               net.Listener // nil without BootListen

	// undoStart closes what has been opened, if the start fails.
	undoStart []func()

	stopping context.Context // ends when Shutdown begins
	stop     context.CancelFunc
	failed   chan error
}

// GRPCAddr returns where the daemon listens for gRPC.
func (s *Server) GRPCAddr() net.Addr { return s.grpcListener.Addr() }

// HTTPAddr returns where the daemon listens for REST.
func (s *Server) HTTPAddr() net.Addr { return s.httpListener.Addr() }

// BootAddr returns where the daemon serves boot data, or nil.
func (s *Server) BootAddr() net.Addr {
	if s.bootListener == nil {
		return nil
	}
	return s.bootListener.Addr()
}

// Failed receives an error if a listener breaks. Shutdown must still be called.
func (s *Server) Failed() <-chan error { return s.failed }

// Shutdown ends watches, and lets other requests finish for as long as ctx allows.
func (s *Server) Shutdown(ctx context.Context) {
	s.stop()
	s.prober.Close()
	defer context.AfterFunc(ctx, func() {
		s.http.Close()
		s.boot.Close()
		s.grpc.Stop()
	})()

	drained := make(chan struct{})
	go func() {
		defer close(drained)
		s.grpc.GracefulStop()
	}()
	_ = s.http.Shutdown(ctx) // fails only when ctx ends, which closes everything
	_ = s.boot.Shutdown(ctx)
	<-drained
	s.power.AwaitCycles(ctx)

	_ = s.gate.Usage.Store(ctx) // at worst, the last few seconds' uses of tokens are not recorded
	s.ledger.Close()
}
