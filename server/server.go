// Package server is the muster daemon: the inventory over gRPC and REST.
//
// This package only wires the parts together. What the daemon serves is listed in internal/services.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/access/oidc"
	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/seed"
	"github.com/muster-ccm/muster/internal/fleet/status"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/bootid"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/boot"
	"github.com/muster-ccm/muster/server/internal/console"
	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/rest"
	"github.com/muster-ccm/muster/server/internal/rpc"
	"github.com/muster-ccm/muster/server/internal/services"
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
	log    *slog.Logger
	ledger *ledger.Ledger
	prober *bmc.Prober
	power  *power.Service
	gate   *gate.Gate

	supplied *pki.Files // nil without TLSCert

	grpc                         *grpc.Server
	http                         *http.Server
	boot                         *http.Server
	grpcAddr, httpAddr, bootAddr net.Addr

	stopping context.Context // ends when Shutdown begins
	stop     context.CancelFunc
	failed   chan error
}

// Start loads the store, and returns once the daemon is listening. The context
// covers only that; the daemon runs until Shutdown.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	return start(ctx, cfg, defaultTimeouts)
}

func start(ctx context.Context, cfg Config, t timeouts) (_ *Server, err error) {
	s := &Server{log: cmp.Or(cfg.Log, slog.Default()), failed: make(chan error, 4)}
	s.stopping, s.stop = context.WithCancel(context.Background())

	var undo []func()
	defer func() {
		for _, f := range undo {
			if err != nil {
				f()
			}
		}
	}()

	if cfg.Dev && cfg.OIDC != "" {
		return nil, errors.New("--oidc: --dev lets everyone in without signing in; remove one of them")
	}
	issuers, err := oidc.Open(cfg.OIDC, s.log)
	if err != nil {
		return nil, fmt.Errorf("--oidc: %w", err)
	}
	if err := s.migrate(ctx, cfg); err != nil {
		return nil, fmt.Errorf("migrate the store: %w", err)
	}
	s.ledger, err = ledger.Open(ctx, cfg.Store, s.log, tables.All...)
	if err != nil {
		return nil, fmt.Errorf("load the store: %w", err)
	}
	undo = append(undo, s.ledger.Close)
	registry := newRegistry(s.ledger)
	s.gate = &gate.Gate{
		Ledger: s.ledger, Log: s.log, Metrics: gate.NewMetrics(registry), Usage: token.NewUsage(s.ledger),
		OIDC: issuers, Dev: cfg.Dev, Stopping: s.stopping, StallTimeout: t.stall, TrustedProxies: cfg.TrustedProxies,
	}
	s.prober, err = bmc.NewProber(cfg.BMCCredentials, s.log, registry)
	if err != nil {
		return nil, fmt.Errorf("--bmc-credentials: %w", err)
	}
	undo = append(undo, s.prober.Close)

	grpcListener, err := s.listen(ctx, cmp.Or(cfg.GRPCListen, ":7440"))
	if err != nil {
		return nil, fmt.Errorf("--grpc-listen: %w", err)
	}
	undo = append(undo, func() { grpcListener.Close() })
	httpListener, err := s.listen(ctx, cmp.Or(cfg.HTTPListen, ":7441"))
	if err != nil {
		return nil, fmt.Errorf("--http-listen: %w", err)
	}
	undo = append(undo, func() { httpListener.Close() })
	s.grpcAddr, s.httpAddr = grpcListener.Addr(), httpListener.Addr()

	bootListener, err := s.listenForBoot(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if bootListener != nil {
		undo = append(undo, func() { bootListener.Close() })
		s.bootAddr = bootListener.Addr()
	}

	ca := &caFollower{ledger: s.ledger, log: s.log}
	s.power = &power.Service{Ledger: s.ledger, Prober: s.prober, Log: s.log, BootID: bootid.Read()}
	daemon := services.Daemon{
		Store: cfg.Store, Ledger: s.ledger, Prober: s.prober, Log: s.log,
		Power:               s.power,
		Installs:            install.NewService(s.ledger, time.Now),
		BootID:              s.power.BootID,
		Usage:               s.gate.Usage,
		OIDC:                issuers,
		Address:             func() string { return s.advertised(cfg.TLSSANs) },
		SuppliedCertificate: s.suppliedCertificate,
		AfterRotation:       cfg.afterRotation,
		AfterCAChange:       ca.check,
	}
	if !cfg.DisableConsole {
		daemon.ConsolePort = s.httpAddr.(*net.TCPAddr).Port
	}
	fleetMetrics := &status.Metrics{Service: daemon.Status()}
	registry.MustRegister(fleetMetrics.Totals())
	methods := daemon.Methods()
	handler, err := rest.New(s.gate, methods, map[string]http.Handler{
		"/healthz":      http.HandlerFunc(serveAlive),
		"/readyz":       http.HandlerFunc(s.serveReady),
		"/metrics":      rest.Metrics(s.gate, services.Metrics, t.request, registry, fleetMetrics.ByName),
		"/openapi.json": http.HandlerFunc(rest.ServeOpenAPI),
	}, t.request)
	if err != nil {
		return nil, err
	}
	if !cfg.DisableConsole {
		handler = console.New(console.Config{
			Gate: s.gate, Rule: services.Console, Methods: methods, Search: daemon.Search(), Sessions: daemon.Sessions(), Timeout: t.request,
			Power: daemon.Power, Installs: daemon.Installs,
		}, handler)
	}
	if err := s.applySeeds(ctx, cfg); err != nil {
		return nil, err
	}
	tlsConfig, local, err := s.secure(ctx, cfg)
	if err == nil && cfg.Announce != nil {
		err = cfg.Announce(local)
	}
	if err != nil {
		return nil, err
	}

	s.http = t.httpServer(handler, s.log)
	s.boot = t.httpServer(boot.Handler{
		Gate: s.gate, Rule: services.BootData, Installs: daemon.Installs,
		EnrollConfig: func(host, credential string) (string, error) {
			return s.enrollConfig(host, daemon.Address(), credential)
		},
	}, s.log)
	serveHTTP := s.http.Serve
	grpcOptions := grpcLimits()
	if tlsConfig != nil {
		s.http.TLSConfig = tlsConfig
		grpcOptions = append(grpcOptions, grpc.Creds(credentials.NewTLS(tlsConfig)))
		serveHTTP = func(listener net.Listener) error { return s.http.ServeTLS(listener, "", "") }
	}
	s.grpc = rpc.NewServer(s.gate, methods, healthService{server: s}, t.request, grpcOptions...)

	retention := cmp.Or(cfg.HistoryRetention, changelog.DefaultRetention)
	go (&changelog.Trimmer{Ledger: s.ledger, Retention: retention, Outlives: inventory.InHistory}).Run(s.stopping)
	go s.gate.Usage.KeepStored(s.stopping)
	go daemon.Pools().KeepHostMarked(s.stopping)
	if issuers != nil {
		go issuers.KeepKeys(s.stopping)
		go daemon.Sessions().KeepChecking(s.stopping)
	}
	if cfg.CAChanged != nil && !cfg.Dev {
		ca.changed, ca.saved = cfg.CAChanged, local.CA
		go ca.keepChecking(s.stopping)
	}
	go s.serve(s.grpc.Serve, grpcListener)
	go s.serve(serveHTTP, httpListener)
	if bootListener != nil {
		go s.serve(s.boot.Serve, bootListener)
	}
	return s, nil
}

// applySeeds checks the tokens first. If either seed is bad, an empty store stays empty, and can still be restored to.
func (s *Server) applySeeds(ctx context.Context, cfg Config) error {
	if _, err := token.CheckSupplied(cfg.SeedTokens); err != nil {
		return fmt.Errorf("--seed-tokens: %w", err)
	}
	if err := seed.Inventory(ctx, s.ledger, cfg.SeedInventory, s.log); err != nil {
		return fmt.Errorf("--seed-inventory: %w", err)
	}
	if err := seed.Tokens(ctx, s.ledger, cfg.SeedTokens, s.log); err != nil {
		return fmt.Errorf("--seed-tokens: %w", err)
	}
	return nil
}

func (s *Server) serve(serve func(net.Listener) error, listener net.Listener) {
	err := serve(listener)
	if s.stopping.Err() == nil {
		s.failed <- fmt.Errorf("serve on %s: %w", listener.Addr(), err)
	}
}

// GRPCAddr returns where the daemon listens for gRPC.
func (s *Server) GRPCAddr() net.Addr { return s.grpcAddr }

// HTTPAddr returns where the daemon listens for REST.
func (s *Server) HTTPAddr() net.Addr { return s.httpAddr }

// BootAddr returns where the daemon serves boot data, or nil.
func (s *Server) BootAddr() net.Addr { return s.bootAddr }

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
