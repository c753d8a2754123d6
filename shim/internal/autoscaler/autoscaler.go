// Package autoscaler lets the stock cluster-autoscaler switch the machines of the cluster's pools on and off.
//
// The daemon has the pools, their rules and the BMCs. This package has two halves that tell it what happens in the cluster:
//
//   - Every replica runs the server, because the autoscaler elects a leader of its own. It answers the
//     autoscaler's externalgrpc API, passes its wishes on, and writes nothing to the cluster.
//   - The leader runs the Controller. It shows the daemon each member's Node, which is the only
//     occasion on which the daemon sends a command, and deletes the Node of a machine that is off.
package autoscaler

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/autoscaler/externalgrpc"
)

// An Autoscaler is what the server and the Controller share.
type Autoscaler struct {
	daemon  *client.Client
	planner *nodeplan.Planner
	catalog *catalog
}

// Check reports every problem with the cloud-config's key autoscaler.
func Check(config cloudconfig.Config) error {
	if config.Autoscaler == (cloudconfig.Autoscaler{}) {
		return nil
	}
	_, err := newEndpoint(config.Autoscaler)
	if config.Settings.Cluster == "" {
		err = errors.Join(err, errors.New("autoscaler: needs the key cluster, because a machine pool belongs to one cluster"))
	}
	if !config.Settings.Deletion.Enabled {
		err = errors.Join(err, errors.New("autoscaler: needs deletion.enabled, "+
			"because a machine is not started again until its old Node has been deleted"))
	}
	return err
}

// Start serves the autoscaler for as long as the process runs.
func Start(config cloudconfig.Autoscaler, daemon *client.Client, planner *nodeplan.Planner, kube kubernetes.Interface) (*Autoscaler, error) {
	endpoint, err := newEndpoint(config)
	if err != nil {
		return nil, err
	}
	listener, err := endpoint.listen()
	if err != nil {
		return nil, err
	}
	a := &Autoscaler{daemon: daemon, planner: planner, catalog: &catalog{daemon: daemon, cluster: planner.Cluster}}
	grpcServer := endpoint.newServer()
	externalgrpc.RegisterCloudProviderServer(grpcServer, &server{Autoscaler: a, kube: kube})
	klog.InfoS("Serving cluster-autoscaler", "address", config.Listen)
	go func() { klog.ErrorS(grpcServer.Serve(listener), "Stopped serving cluster-autoscaler") }()
	return a, nil
}

// planAlone is a controller.PlanFunc for a replica that has no cache of Nodes. It cannot see that
// a second Node claims the record. The leader looks for that before any command is sent.
func (a *Autoscaler) planAlone(ctx context.Context, node *v1.Node) (nodeplan.Plan, error) {
	facts := nodeplan.Facts{Node: node, Now: time.Now()}
	if a.planner.DependsOnInventory(node) {
		var err error
		facts.Verdict, err = a.daemon.ResolveNode(ctx, a.planner.ResolveRequest(node))
		if byClaim := a.planner.ClaimRequest(node, facts.Verdict); byClaim != nil && err == nil {
			facts.Verdict, err = a.daemon.ResolveNode(ctx, byClaim)
		}
		if err != nil {
			return nodeplan.Plan{}, err
		}
	}
	return a.planner.Plan(facts), nil
}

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
			return nil, fmt.Errorf("autoscaler.listen: %q has no absolute path; write it as unix:/run/muster/autoscaler.sock", config.Listen)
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
	return &tls.Config{Certificates: []tls.Certificate{certificate}, ClientCAs: clientCAs, ClientAuth: tls.RequireAndVerifyClientCert}, nil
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
