package rig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/muster-ccm/muster/client"
)

// A Daemon is a muster serve process. It keeps its addresses when it is restarted.
type Daemon struct {
	*Process
	DataDir            string
	GRPCAddr, HTTPAddr string
	// Args are added to the command line at each start.
	Args []string
	// Program is the path of the muster binary, for both the daemon and CLI. If it is empty, the rig builds muster
	// from this source tree.
	Program string

	rig  *Rig
	http *http.Client
}

// NewDaemon returns a daemon with a new data directory, and does not start it.
func (r *Rig) NewDaemon(args ...string) *Daemon {
	d := &Daemon{rig: r, GRPCAddr: FreeAddress(), HTTPAddr: FreeAddress(), Args: args}
	d.DataDir = filepath.Join(r.Dir, "data-"+strings.TrimPrefix(d.GRPCAddr, "127.0.0.1:"))
	return d
}

// Launch starts the daemon, or restarts it after it has exited. It does not wait until the daemon is ready.
func (d *Daemon) Launch() error {
	program, err := programOrBuild(d.Program, "cmd/muster")
	if err != nil {
		return err
	}
	args := []string{"serve", "--data-dir", d.DataDir, "--grpc-listen", d.GRPCAddr, "--http-listen", d.HTTPAddr}
	d.Process, err = d.rig.Start(program, append(args, d.Args...)...)
	return err
}

// Start calls Launch, and waits until the daemon is ready. The daemon must use a certificate from its own CA.
func (d *Daemon) Start(ctx context.Context) error {
	if err := d.Launch(); err != nil {
		return err
	}
	return d.Await(ctx, func() error {
		ca, err := os.ReadFile(d.CAFile())
		if err != nil {
			return err
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(ca)
		transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
		d.http = &http.Client{Transport: bearerTransport{d.TokenFile(), transport}}
		_, err = d.REST(ctx, http.MethodGet, "/readyz", "")
		return err
	})
}

// A bearerTransport reads a token from a file, if the file exists, and sends it with each request.
type bearerTransport struct {
	file string
	http.RoundTripper
}

func (b bearerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if secret, err := os.ReadFile(b.file); err == nil {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(secret)))
	}
	return b.RoundTripper.RoundTrip(req)
}

// CAFile is the path of the daemon's ca.crt.
func (d *Daemon) CAFile() string { return filepath.Join(d.DataDir, "ca.crt") }

// TokenFile is the path of the daemon's admin.token.
func (d *Daemon) TokenFile() string { return filepath.Join(d.DataDir, "admin.token") }

// URL is the base of the REST API.
func (d *Daemon) URL() string { return "https://" + d.HTTPAddr }

// REST calls a route as the administrator.
func (d *Daemon) REST(ctx context.Context, method, path, body string) (string, error) {
	return Fetch(ctx, d.http, method, d.URL()+path, body)
}

// SignIn returns an HTTP client that has a session of the console, and no token.
func (d *Daemon) SignIn(ctx context.Context, secret string) (*http.Client, error) {
	jar, err := cookiejar.New(nil)
	if err != nil {
		return nil, err
	}
	browser := &http.Client{Jar: jar, Transport: d.http.Transport.(bearerTransport).RoundTripper}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, d.URL()+"/ui/sign-in", strings.NewReader("token="+url.QueryEscape(secret)))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := browser.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("signing in: %s", resp.Status)
	}
	return browser, nil
}

// Client connects as the administrator.
func (d *Daemon) Client() (*client.Client, error) {
	return client.New(client.Config{Servers: []string{d.GRPCAddr}, CAFile: d.CAFile(), TokenFile: d.TokenFile()})
}

// CLI runs a muster command with the daemon's data directory, and returns its stdout and stderr.
func (d *Daemon) CLI(ctx context.Context, stdin string, args ...string) (stdout, stderr string, err error) {
	program, err := programOrBuild(d.Program, "cmd/muster")
	if err != nil {
		return "", "", err
	}
	var out, errOut strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = d.rig.Dir, append(d.rig.Environment(), "MUSTER_DATA_DIR="+d.DataDir)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errOut
	err = cmd.Run()
	if err != nil {
		err = fmt.Errorf("muster %s: %w: %s", strings.Join(args, " "), err, &errOut)
	}
	return out.String(), errOut.String(), err
}

// CloudConfig returns a cloud-config with a new token for one cluster. More keys can be appended.
func (d *Daemon) CloudConfig(ctx context.Context, cluster string, args ...string) (string, error) {
	command := []string{"token", "create", "--role", "ccm", "--cluster", cluster, "-o", "cloud-config"}
	config, _, err := d.CLI(ctx, "", append(command, args...)...)
	return config, err
}

// StartShim starts muster-ccm, and does not wait for it.
func (r *Rig) StartShim(kubeconfig, cloudConfig string, args ...string) (*Process, error) {
	program, err := programOrBuild(r.ShimProgram, "cmd/muster-ccm")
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

func programOrBuild(program, pkg string) (string, error) {
	if program != "" {
		return program, nil
	}
	return Build(pkg)
}
