package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/muster-ccm/muster/internal/access/oidc"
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
	"github.com/muster-ccm/muster/server/internal/boot"
	"github.com/muster-ccm/muster/server/internal/console"
	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/rest"
	"github.com/muster-ccm/muster/server/internal/rpc"
	"github.com/muster-ccm/muster/server/internal/services"
)

// Start loads the store, and returns once the daemon is listening. The context
// covers only that; the daemon runs until Shutdown.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	return start(ctx, cfg, defaultTimeouts)
}

func start(ctx context.Context, cfg Config, t timeouts) (*Server, error) {
	s := &Server{log: cmp.Or(cfg.Log, slog.Default()), timeouts: t, failed: make(chan error, 4)}
	s.stopping, s.stop = context.WithCancel(context.Background())
	if err := s.start(ctx, cfg); err != nil {
		for _, undo := range s.undoStart {
			undo()
		}
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, cfg Config) error {
	if err := s.load(ctx, cfg); err != nil {
		return err
	}
	if err := s.openListeners(ctx, cfg); err != nil {
		return err
	}
	ca := &caFollower{ledger: s.ledger, log: s.log}
	daemon := s.newDaemon(cfg, ca)
	methods := daemon.Methods()
	handler, err := s.newHTTPHandler(cfg, daemon, methods)
	if err != nil {
		return err
	}
	if err := s.applySeeds(ctx, cfg); err != nil {
		return err
	}
	tlsConfig, local, err := s.setUpTLS(ctx, cfg)
	if err == nil && cfg.Announce != nil {
		err = cfg.Announce(local)
	}
	if err != nil {
		return err
	}

	s.startBackgroundWork(cfg, daemon)
	if cfg.CAChanged != nil && !cfg.Dev {
		ca.changed, ca.saved = cfg.CAChanged, local.CA
		go ca.keepChecking(s.stopping)
	}
	s.serveAll(daemon, methods, handler, tlsConfig)
	return nil
}

// load reads the store, and the files of OpenID providers and BMC credentials.
func (s *Server) load(ctx context.Context, cfg Config) error {
	if cfg.Dev && cfg.OIDC != "" {
		return errors.New("--oidc: --dev lets everyone in without signing in; remove one of them")
	}
	issuers, err := oidc.Open(cfg.OIDC, s.log)
	if err != nil {
		return fmt.Errorf("--oidc: %w", err)
	}
	if err := s.migrate(ctx, cfg); err != nil {
		return fmt.Errorf("migrate the store: %w", err)
	}
	s.ledger, err = ledger.Open(ctx, cfg.Store, s.log, tables.All...)
	if err != nil {
		return fmt.Errorf("load the store: %w", err)
	}
	s.undoStart = append(s.undoStart, s.ledger.Close)

	s.registry = newRegistry(s.ledger)
	s.gate = &gate.Gate{
		Ledger: s.ledger, Log: s.log, Metrics: gate.NewMetrics(s.registry), Usage: token.NewUsage(s.ledger),
		OIDC: issuers, Dev: cfg.Dev, Stopping: s.stopping, StallTimeout: s.timeouts.stall, TrustedProxies: cfg.TrustedProxies,
	}
	s.prober, err = bmc.NewProber(cfg.BMCCredentials, s.log, s.registry)
	if err != nil {
		return fmt.Errorf("--bmc-credentials: %w", err)
	}
	s.undoStart = append(s.undoStart, s.prober.Close)
	s.power = &power.Service{Ledger: s.ledger, Prober: s.prober, Log: s.log, BootID: bootid.Read()}
	return nil
}

func (s *Server) newDaemon(cfg Config, ca *caFollower) services.Daemon {
	daemon := services.Daemon{
		Store: cfg.Store, Ledger: s.ledger, Prober: s.prober, Log: s.log,
		Power:               s.power,
		Installs:            install.NewService(s.ledger, time.Now),
		BootID:              s.power.BootID,
		Usage:               s.gate.Usage,
		OIDC:                s.gate.OIDC,
		Address:             func() string { return s.advertisedAddress(cfg.TLSSANs) },
		SuppliedCertificate: s.suppliedCertificate,
		AfterRotation:       cfg.afterRotation,
		AfterCAChange:       ca.check,
	}
	if !cfg.DisableConsole {
		daemon.ConsolePort = s.HTTPAddr().(*net.TCPAddr).Port
	}
	return daemon
}

// newHTTPHandler serves REST, the public pages and the console.
func (s *Server) newHTTPHandler(cfg Config, daemon services.Daemon, methods []rpc.Method) (http.Handler, error) {
	fleetMetrics := &status.Metrics{Service: daemon.Status()}
	s.registry.MustRegister(fleetMetrics.Totals())
	api, err := rest.New(s.gate, methods, map[string]http.Handler{
		"/healthz":      http.HandlerFunc(serveAlive),
		"/readyz":       http.HandlerFunc(s.serveReady),
		"/metrics":      rest.Metrics(s.gate, services.Metrics, s.timeouts.request, s.registry, fleetMetrics.ByName),
		"/openapi.json": http.HandlerFunc(rest.ServeOpenAPI),
	}, s.timeouts.request)
	if err != nil || cfg.DisableConsole {
		return api, err
	}
	return console.New(console.Config{
		Gate: s.gate, Rule: services.Console, Methods: methods, Timeout: s.timeouts.request,
		Search: daemon.Search(), Sessions: daemon.Sessions(), Power: daemon.Power, Installs: daemon.Installs,
	}, api), nil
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

func (s *Server) startBackgroundWork(cfg Config, daemon services.Daemon) {
	retention := cmp.Or(cfg.HistoryRetention, changelog.DefaultRetention)
	go (&changelog.Trimmer{Ledger: s.ledger, Retention: retention, Outlives: inventory.InHistory}).Run(s.stopping)
	go s.gate.Usage.KeepStored(s.stopping)
	go daemon.Pools().KeepHostMarked(s.stopping)
	if daemon.OIDC != nil {
		go daemon.OIDC.KeepKeys(s.stopping)
		go daemon.Sessions().KeepChecking(s.stopping)
	}
}

func (s *Server) serveAll(daemon services.Daemon, methods []rpc.Method, handler http.Handler, tlsConfig *tls.Config) {
	s.http = s.timeouts.httpServer(handler, s.log)
	s.boot = s.timeouts.httpServer(boot.Handler{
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
	s.grpc = rpc.NewServer(s.gate, methods, healthService{server: s}, s.timeouts.request, grpcOptions...)

	go s.serve(s.grpc.Serve, s.grpcListener)
	go s.serve(serveHTTP, s.httpListener)
	if s.bootListener != nil {
		go s.serve(s.boot.Serve, s.bootListener)
	}
}

func (s *Server) serve(serve func(net.Listener) error, listener net.Listener) {
	err := serve(listener)
	if s.stopping.Err() == nil {
		s.failed <- fmt.Errorf("serve on %s: %w", listener.Addr(), err)
	}
}
