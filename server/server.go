// Package server is the muster daemon: the inventory over gRPC and REST.
//
// It translates, and holds no rules. REST is a gateway that calls a second gRPC
// server inside the process, built just like the public one, so a request of
// either protocol passes the same interceptors and limits.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/test/bufconn"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/muster-ccm/muster/internal/inventory"
	"github.com/muster-ccm/muster/internal/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// The limits on every listener.
const (
	maxRequestBytes = 1 << 20
	maxHeaderBytes  = 32 << 10
	maxStreams      = 1000 // per connection
	headerTimeout   = 10 * time.Second
	requestTimeout  = time.Minute
	idleTimeout     = 5 * time.Minute
)

// Config says how to run a daemon.
type Config struct {
	// Store is required. The caller closes it after Shutdown.
	Store store.Store
	// GRPCListen and HTTPListen are host:port. Empty means :7440 and :7441.
	GRPCListen, HTTPListen string
	// Dev serves without TLS or tokens, and so only on loopback.
	Dev bool
	// Log receives the daemon's log. Nil means slog's default.
	Log *slog.Logger
}

// A Server is a running daemon.
type Server struct {
	log       *slog.Logger
	ledger    *ledger.Ledger
	inventory *inventory.Inventory
	metrics   *metrics

	// stallTimeout is how long a client may leave a response unread.
	stallTimeout time.Duration

	grpc, behindREST   *grpc.Server
	gateway            *grpc.ClientConn
	http               *http.Server
	grpcAddr, httpAddr net.Addr

	stopping context.Context // ends when Shutdown begins
	stop     context.CancelFunc
	failed   chan error
}

// Start loads the store, and returns once the daemon is listening. The context
// covers only that; the daemon runs until Shutdown.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	return start(ctx, cfg, 30*time.Second)
}

func start(ctx context.Context, cfg Config, stallTimeout time.Duration) (_ *Server, err error) {
	if !cfg.Dev {
		return nil, errors.New("this version has no TLS or tokens, so it runs only with --dev")
	}
	s := &Server{log: cmp.Or(cfg.Log, slog.Default()), stallTimeout: stallTimeout, failed: make(chan error, 3)}
	s.stopping, s.stop = context.WithCancel(context.Background())

	var undo []func()
	defer func() {
		for _, f := range undo {
			if err != nil {
				f()
			}
		}
	}()

	if s.ledger, err = ledger.Open(ctx, cfg.Store, s.log, inventory.Schema); err != nil {
		return nil, fmt.Errorf("load the store: %w", err)
	}
	undo = append(undo, s.ledger.Close)
	s.inventory = inventory.New(s.ledger)
	s.metrics = newMetrics(s)

	grpcListener, err := listen(ctx, cmp.Or(cfg.GRPCListen, ":7440"), cfg.Dev)
	if err != nil {
		return nil, fmt.Errorf("--grpc-listen: %w", err)
	}
	undo = append(undo, func() { grpcListener.Close() })
	httpListener, err := listen(ctx, cmp.Or(cfg.HTTPListen, ":7441"), cfg.Dev)
	if err != nil {
		return nil, fmt.Errorf("--http-listen: %w", err)
	}
	undo = append(undo, func() { httpListener.Close() })
	s.grpcAddr, s.httpAddr = grpcListener.Addr(), httpListener.Addr()

	pipe := bufconn.Listen(256 << 10)
	if s.gateway, err = dialGateway(pipe); err != nil {
		return nil, err
	}
	handler, err := s.httpHandler(ctx)
	if err != nil {
		return nil, err
	}
	s.grpc, s.behindREST = s.newGRPCServer("grpc", networkLimits()...), s.newGRPCServer("rest")
	s.http = &http.Server{
		Handler:           handler,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}

	go s.serve(s.grpc.Serve, grpcListener)
	go s.serve(s.behindREST.Serve, pipe)
	go s.serve(s.http.Serve, httpListener)
	return s, nil
}

func (s *Server) newGRPCServer(protocol string, options ...grpc.ServerOption) *grpc.Server {
	chain := interceptors{s, protocol}
	g := grpc.NewServer(append(options,
		grpc.UnaryInterceptor(chain.unary),
		grpc.StreamInterceptor(chain.stream),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.MaxHeaderListSize(2*maxHeaderBytes),
		grpc.ConnectionTimeout(headerTimeout),
	)...)
	musterv1.RegisterInventoryServiceServer(g, inventoryService{inventory: s.inventory})
	healthpb.RegisterHealthServer(g, healthService{server: s})
	reflection.Register(g)
	return g
}

// networkLimits are for connections from other machines, which can vanish or hoard streams.
func networkLimits() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: time.Minute, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
}

func (s *Server) serve(serve func(net.Listener) error, listener net.Listener) {
	if err := serve(listener); s.stopping.Err() == nil {
		s.failed <- fmt.Errorf("serve on %s: %w", listener.Addr(), err)
	}
}

// GRPCAddr returns where the daemon listens for gRPC.
func (s *Server) GRPCAddr() net.Addr { return s.grpcAddr }

// HTTPAddr returns where the daemon listens for REST.
func (s *Server) HTTPAddr() net.Addr { return s.httpAddr }

// Failed receives an error if a listener breaks. Shutdown must still be called.
func (s *Server) Failed() <-chan error { return s.failed }

// Shutdown ends watches, and lets other requests finish for as long as ctx allows.
func (s *Server) Shutdown(ctx context.Context) {
	s.stop()
	defer context.AfterFunc(ctx, func() {
		s.http.Close()
		s.grpc.Stop()
	})()

	drained := make(chan struct{})
	go func() {
		defer close(drained)
		s.grpc.GracefulStop()
	}()
	_ = s.http.Shutdown(ctx) // fails only when ctx ends, which closes everything
	<-drained

	s.gateway.Close()
	s.behindREST.Stop()
	s.ledger.Close()
}
