// Package e2e tests the built programs together, against a real API server.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/test/rig"
)

const currentRelease = "1.34"

// An API server is slow to start, so tests take turns on one for each release.
var (
	clusterRig *rig.Rig
	clusters   = map[string]*rig.Cluster{}
)

func TestMain(m *testing.M) {
	var err error
	if clusterRig, err = rig.New(); err != nil {
		panic(err)
	}
	defer clusterRig.Close()
	m.Run()
}

// must fails the test on an error. A missing program only skips it, except in CI.
func must(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, rig.ErrMissing) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// A world is one test's daemon and, if it has asked for one, its empty cluster.
type world struct {
	*testing.T
	rig     *rig.Rig
	daemon  *rig.Daemon
	cluster *rig.Cluster
}

func newRig(t *testing.T) *rig.Rig {
	r, err := rig.New()
	must(t, err)
	t.Cleanup(func() {
		for _, p := range r.Processes() {
			if log := p.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "\npanic: ") {
				t.Errorf("%s:\n%s", p.Name, log)
			} else if t.Failed() {
				t.Logf("%s:\n%s", p.Name, p.Tail(30))
			}
		}
		must(t, r.Close())
	})
	return r
}

func withDaemon(t *testing.T) *world {
	w := &world{T: t, rig: newRig(t)}
	var err error
	w.daemon, err = w.rig.StartDaemon(t.Context())
	must(t, err)
	return w
}

func withCluster(t *testing.T, release string) *world {
	if clusters[release] == nil {
		cluster, err := clusterRig.StartCluster(context.Background(), release)
		must(t, err)
		clusters[release] = cluster
	}
	c := clusters[release]
	for _, deleteAll := range []func(context.Context, metav1.DeleteOptions, metav1.ListOptions) error{
		c.CoreV1().Nodes().DeleteCollection,
		c.CoreV1().Events(metav1.NamespaceDefault).DeleteCollection,
		c.CoordinationV1().Leases(metav1.NamespaceSystem).DeleteCollection,
		c.CertificatesV1().CertificateSigningRequests().DeleteCollection,
	} {
		must(t, deleteAll(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	w := withDaemon(t)
	w.cluster = c
	return w
}

func (w *world) rest(method, path, body string) string {
	w.Helper()
	reply, err := w.daemon.REST(w.Context(), method, path, body)
	must(w, err)
	return reply
}

func (w *world) register(record string, args ...any) {
	w.Helper()
	w.rest("POST", "/v1/instances", fmt.Sprintf(record, args...))
}

// muster runs the CLI beside the daemon.
func (w *world) muster(stdin string, args ...string) (string, error) {
	w.Helper()
	program, err := rig.Build("cmd/muster")
	must(w, err)
	cmd := exec.CommandContext(w.Context(), program, args...)
	cmd.Env = append(w.rig.Environment(), "MUSTER_DATA_DIR="+w.daemon.DataDir)
	cmd.Dir, cmd.Stdin = w.rig.Dir, strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// startShim serves the cluster "prod", with more cloud-config and flags.
func (w *world) startShim(config string, args ...string) *rig.Process {
	w.Helper()
	base, err := w.daemon.CloudConfig(w.Context(), "prod")
	must(w, err)
	shim, err := w.rig.StartShim(w.cluster.Kubeconfig, base+config, append([]string{"--node-monitor-period=200ms"}, args...)...)
	must(w, err)
	return shim
}

func (w *world) await(check func() error) {
	w.Helper()
	must(w, rig.Await(w.Context(), check))
}

// join creates a Node as a kubelet would, after any edits.
func (w *world) join(name string, edits ...func(*v1.Node)) *v1.Node {
	w.Helper()
	node := rig.NewNode(name)
	for _, edit := range edits {
		edit(node)
	}
	node, err := w.cluster.CoreV1().Nodes().Create(w.Context(), node, metav1.CreateOptions{})
	must(w, err)
	return node
}

func (w *world) node(name string) *v1.Node {
	w.Helper()
	node, err := w.cluster.CoreV1().Nodes().Get(w.Context(), name, metav1.GetOptions{})
	must(w, err)
	return node
}

func (w *world) awaitNode(name, what string, check func(*v1.Node) bool) (node *v1.Node) {
	w.Helper()
	w.await(func() error {
		if node = w.node(name); !check(node) {
			return fmt.Errorf("%s never %s: %v %v %v %v", name, what, node.Spec, node.Labels, node.Annotations, node.Status.Addresses)
		}
		return nil
	})
	return node
}

func (w *world) awaitInitialised(name string) *v1.Node {
	w.Helper()
	return w.awaitNode(name, "was initialised", rig.Initialised)
}
