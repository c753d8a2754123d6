package rig

import (
	"context"
	"net/http"
	"os"

	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/client"
)

// A Daemon is muster serve. It keeps its addresses when it is started again.
type Daemon struct {
	*Process
	DataDir            string
	GRPCAddr, HTTPAddr string
	// Args are added to the command line at each start.
	Args []string

	rig *Rig
}

// StartDaemon starts a daemon on a new data directory, and waits until it is ready.
func (r *Rig) StartDaemon(ctx context.Context, args ...string) (*Daemon, error) {
	dir, err := os.MkdirTemp(r.Dir, "data-")
	if err != nil {
		return nil, err
	}
	d := &Daemon{rig: r, DataDir: dir, GRPCAddr: FreeAddress(), HTTPAddr: FreeAddress(), Args: args}
	return d, d.Start(ctx)
}

// Start runs the daemon, or runs it again after it has ended.
func (d *Daemon) Start(ctx context.Context) error {
	program, err := Build("cmd/muster")
	if err != nil {
		return err
	}
	args := []string{"serve", "--dev", "--data-dir", d.DataDir, "--grpc-listen", d.GRPCAddr, "--http-listen", d.HTTPAddr}
	if d.Process, err = d.rig.Start(program, append(args, d.Args...)...); err != nil {
		return err
	}
	return d.Await(ctx, func() error {
		_, err := d.REST(ctx, http.MethodGet, "/readyz", "")
		return err
	})
}

// URL is the base of the REST API.
func (d *Daemon) URL() string { return "http://" + d.HTTPAddr }

// REST calls a route as the administrator.
func (d *Daemon) REST(ctx context.Context, method, path, body string) (string, error) {
	return Fetch(ctx, http.DefaultClient, method, d.URL()+path, body)
}

// ClientConfig is how the administrator reaches the daemon over gRPC.
func (d *Daemon) ClientConfig() client.Config {
	return client.Config{Servers: []string{d.GRPCAddr}, Plaintext: true}
}

// CloudConfig returns a cloud-config for one cluster, to which more keys can be appended.
func (d *Daemon) CloudConfig(_ context.Context, cluster string) (string, error) {
	data, err := yaml.Marshal(d.ClientConfig())
	return string(data) + "cluster: " + cluster + "\n", err
}

// StartShim starts muster-ccm, and does not wait for it.
func (r *Rig) StartShim(kubeconfig, cloudConfig string, args ...string) (*Process, error) {
	program, err := Build("cmd/muster-ccm")
	if err != nil {
		return nil, err
	}
	file, err := r.WriteFile("cloud-config", []byte(cloudConfig))
	if err != nil {
		return nil, err
	}
	return r.Start(program, append([]string{
		"--kubeconfig", kubeconfig, "--cloud-config", file, "--bind-address=127.0.0.1", "--secure-port=0",
	}, args...)...)
}
