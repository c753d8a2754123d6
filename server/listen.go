package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/server/internal/gate"
)

func (s *Server) openListeners(ctx context.Context, cfg Config) (err error) {
	s.grpcListener, err = s.listen(ctx, cmp.Or(cfg.GRPCListen, ":7440"))
	if err != nil {
		return fmt.Errorf("--grpc-listen: %w", err)
	}
	s.httpListener, err = s.listen(ctx, cmp.Or(cfg.HTTPListen, ":7441"))
	if err != nil {
		return fmt.Errorf("--http-listen: %w", err)
	}
	s.bootListener, err = s.listenForBoot(ctx, cfg)
	return err
}

// listen opens a TCP listener. In dev mode a missing host means loopback, and
// any other host is refused.
func (s *Server) listen(ctx context.Context, address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%q is not HOST:PORT or :PORT", address)
	}
	if s.gate.Dev {
		if strings.EqualFold(cmp.Or(host, "localhost"), "localhost") {
			host = "127.0.0.1"
		}
		if !gate.IsLoopback(host) {
			return nil, fmt.Errorf("%s is not a loopback address, and --dev has no TLS or tokens; use 127.0.0.1:%s", host, port)
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	s.undoStart = append(s.undoStart, func() { listener.Close() })
	return &loggingListener{Listener: listener, log: s.log, sometimes: rate.Sometimes{Interval: time.Minute}}, nil
}

// listenForBoot returns nil if there is to be no boot listener.
func (s *Server) listenForBoot(ctx context.Context, cfg Config) (net.Listener, error) {
	withTLS := cfg.BootTLSCert+cfg.BootTLSKey != ""
	if withTLS && (cfg.BootListen == "" || cfg.BootTLSCert == "" || cfg.BootTLSKey == "") {
		return nil, errors.New("--boot-tls-cert and --boot-tls-key go together, and with --boot-listen")
	}
	if cfg.BootListen == "" {
		return nil, nil
	}
	listener, err := s.listen(ctx, cfg.BootListen)
	if err != nil {
		return nil, fmt.Errorf("--boot-listen: %w", err)
	}
	if !withTLS {
		return listener, nil
	}
	files, err := pki.NewFiles(cfg.BootTLSCert, cfg.BootTLSKey, s.log)
	if err != nil {
		return nil, fmt.Errorf("--boot-tls-cert, --boot-tls-key: %w", err)
	}
	certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return files.Certificate(), nil }
	return tls.NewListener(listener, &tls.Config{GetCertificate: certificate}), nil
}

// A loggingListener warns when connections cannot be accepted. The gRPC and HTTP
// servers only try again, so clients would hang and nothing would say why.
type loggingListener struct {
	net.Listener
	log       *slog.Logger
	sometimes rate.Sometimes
}

func (l *loggingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil && !errors.Is(err, net.ErrClosed) {
		l.sometimes.Do(func() {
			l.log.Warn("the daemon cannot accept connections, so clients are left waiting; if it has too many open files, "+
				"raise its limit (LimitNOFILE in systemd), or find the client that holds the connections", "error", err)
		})
	}
	return conn, err
}
