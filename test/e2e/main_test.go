// Package e2e tests the built programs together, against a real API server.
package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const currentRelease, oldestRelease = "1.34", "1.24"

// An API server is slow to start, so tests take turns on one for each release. Such a test must not call t.Parallel.
var (
	clusterRig *rig.Rig
	clusters   = map[string]*rig.Cluster{}
)

func TestMain(m *testing.M) {
	// Programs such as ip and dnsmasq are not on an ordinary user's PATH.
	err := os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	if err != nil {
		panic(err)
	}
	clusterRig, err = rig.New()
	if err != nil {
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
	testing.TB
	rig     *rig.Rig
	daemon  *rig.Daemon
	cluster *rig.Cluster
}

func newRig(t testing.TB) *rig.Rig {
	r, err := rig.New()
	must(t, err)
	t.Cleanup(func() {
		for _, p := range r.Processes() {
			if log := p.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "\npanic: ") {
				t.Errorf("%s:\n%s", p.Name, log)
			} else if t.Failed() {
				t.Logf("%s:\n%s", p.Name, lastLines(log))
			}
		}
		must(t, r.Close())
	})
	return r
}

// lastLines returns the end of a log, without the line that upstream's refreshes repeat.
func lastLines(log string) string {
	lines := slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool { return strings.Contains(line, refreshLine) })
	return strings.Join(lines[max(0, len(lines)-31):], "\n")
}

func withDaemon(t testing.TB) *world {
	w := &world{TB: t, rig: newRig(t)}
	w.daemon = w.rig.NewDaemon()
	must(t, w.daemon.Start(t.Context()))
	return w
}

func withCluster(t testing.TB, release string) *world {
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
	stdout, stderr, err := w.daemon.CLI(w.Context(), stdin, args...)
	return stdout + stderr, err
}

// run is muster for a command that must succeed, and returns its standard output.
func (w *world) run(args ...string) string {
	w.Helper()
	stdout, _, err := w.daemon.CLI(w.Context(), "", args...)
	must(w, err)
	return stdout
}

func (w *world) await(check func() error) {
	w.Helper()
	must(w, rig.Await(w.Context(), check))
}
