package e2e

import (
	"crypto/tls"
	"net"
	"net/http"
	"regexp"
	"strconv"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// startKubernetes runs one of the cluster's own programs.
func (w *world) startKubernetes(name string, args ...string) *rig.Process {
	w.Helper()
	program, err := rig.KubernetesProgram(w.cluster.Release, name)
	must(w, err)
	p, err := w.rig.Start(program, args...)
	must(w, err)
	return p
}

// startControl runs kube-scheduler or kube-controller-manager.
func (w *world) startControl(name string, args ...string) *rig.Process {
	w.Helper()
	return w.startKubernetes(name, append([]string{"--kubeconfig=" + w.cluster.Kubeconfig, "--leader-elect=false", "--secure-port=0"}, args...)...)
}

// A shim is a running muster-ccm.
type shim struct {
	*rig.Process
	address string
}

// startShim serves the cluster "prod", with more cloud-config and flags.
func (w *world) startShim(config string, args ...string) *shim {
	w.Helper()
	base, err := w.daemon.CloudConfig(w.Context(), "prod")
	must(w, err)
	return w.startShimWith(base+config, args...)
}

func (w *world) startShimWith(config string, args ...string) *shim {
	w.Helper()
	s := &shim{address: rig.FreeAddress()}
	_, port, _ := net.SplitHostPort(s.address)
	var err error
	s.Process, err = w.rig.StartShim(w.cluster.Kubeconfig, config, append([]string{
		"--node-monitor-period=100ms", "--secure-port=" + port, "--authorization-always-allow-paths=/metrics,/healthz",
	}, args...)...)
	must(w, err)
	return s
}

// The shim makes up its serving certificate in memory, so there is nothing to verify it by.
var trusting = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

// values returns those of the series that match a pattern.
func (w *world) values(s *shim, pattern string) (values []float64) {
	w.Helper()
	var text string
	must(w, s.Await(w.Context(), func() (err error) {
		text, err = rig.Fetch(w.Context(), trusting, http.MethodGet, "https://"+s.address+"/metrics", "")
		return err
	}))
	for _, match := range regexp.MustCompile(`(?m)^`+pattern+` (.*)$`).FindAllStringSubmatch(text, -1) {
		value, err := strconv.ParseFloat(match[len(match)-1], 64)
		must(w, err)
		values = append(values, value)
	}
	return values
}

func (w *world) sum(s *shim, pattern string) (sum float64) {
	for _, value := range w.values(s, pattern) {
		sum += value
	}
	return sum
}

// metric returns the value of a series, or -1 if the shim has none such.
func (w *world) metric(s *shim, series string) float64 {
	return append(w.values(s, regexp.QuoteMeta(series)), -1)[0]
}

func (w *world) awaitMetric(s *shim, series string, want float64) {
	w.Helper()
	w.await(func() error {
		got := w.metric(s, series)
		return unless(got == want, "%s is %v, want %v", series, got, want)
	})
}
