package autoscaler

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	certutil "k8s.io/client-go/util/cert"

	"github.com/muster-ccm/muster/internal/cloudconfig"
)

// An endpoint is where the server listens. The autoscaler has no tokens, and the shim's pod uses the host's
// network, where every process could reach a port. So it is a Unix socket, or a port that needs a client certificate.
type endpoint struct {
	cloudconfig.Autoscaler
	// socket is empty for a port.
	socket string
}

func newEndpoint(config cloudconfig.Autoscaler) (*endpoint, error) {
	e := &endpoint{Autoscaler: config}
	if socket, isSocket := strings.CutPrefix(config.Listen, "unix:"); isSocket {
		e.socket = socket
		switch {
		case !strings.HasPrefix(socket, "/"):
			return nil, fmt.Errorf("autoscaler.listen: %q has no absolute path; write it as unix:/run/muster/autoscaler.sock",
				config.Listen)
		case config.CertFile+config.KeyFile+config.ClientCAFile != "":
			return nil, errors.New("autoscaler: a Unix socket has no TLS; remove certFile, keyFile and clientCAFile")
		}
		return e, nil
	}
	if _, port, err := net.SplitHostPort(config.Listen); err != nil || port == "" {
		return nil, fmt.Errorf("autoscaler.listen: %q is not valid; use unix:PATH or HOST:PORT", config.Listen)
	}
	if config.CertFile == "" || config.KeyFile == "" || config.ClientCAFile == "" {
		return nil, errors.New("autoscaler: a port needs certFile, keyFile and clientCAFile, " +
			"because whoever can call it can switch machines; add them, or listen on unix:PATH")
	}
	_, err := e.readTLS(nil)
	return e, err
}

// readTLS runs for each connection, so renewed files need no restart.
func (e *endpoint) readTLS(*tls.ClientHelloInfo) (*tls.Config, error) {
	certificate, err := tls.LoadX509KeyPair(e.CertFile, e.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("autoscaler.certFile and keyFile: %w", err)
	}
	clientCAs, err := certutil.NewPool(e.ClientCAFile)
	if err != nil {
		return nil, fmt.Errorf("autoscaler.clientCAFile: %w", err)
	}
	return &tls.Config{
		Certificates: []tls.Certificate{certificate}, ClientCAs: clientCAs, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}

func (e *endpoint) newServer() *grpc.Server {
	if e.socket != "" {
		return grpc.NewServer()
	}
	return grpc.NewServer(grpc.Creds(credentials.NewTLS(&tls.Config{GetConfigForClient: e.readTLS})))
}

func (e *endpoint) listen() (net.Listener, error) {
	if e.socket == "" {
		return net.Listen("tcp", e.Listen)
	}
	if old, err := os.Lstat(e.socket); err == nil && old.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(e.socket) // an earlier run has left it; if it stays, Listen says so
	}
	listener, err := net.Listen("unix", e.socket)
	if err != nil {
		return nil, err
	}
	return listener, os.Chmod(e.socket, 0o660)
}
