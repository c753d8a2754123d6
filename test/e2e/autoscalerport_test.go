package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/testing/scaling"
)

func TestTheAutoscalersPortNeedsItsCertificate(t *testing.T) {
	w := withCluster(t, currentRelease)
	newPair := func() (pair tls.Certificate, certFile, keyFile string) {
		certFile, keyFile = w.selfSigned()
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		must(t, err)
		return pair, certFile, keyFile
	}
	server, certFile, keyFile := newPair()
	client, clientCAFile, _ := newPair()
	stranger, _, _ := newPair()
	address := rig.FreeAddress()
	config, err := w.daemon.CloudConfig(t.Context(), "prod", "--scale")
	must(t, err)
	s := w.startShimWith(config + fmt.Sprintf("autoscaler: {listen: %q, certFile: %q, keyFile: %q, clientCAFile: %q}", address, certFile, keyFile, clientCAFile))
	roots := x509.NewCertPool()
	roots.AddCert(server.Leaf)
	refresh := func(security credentials.TransportCredentials) error {
		c, err := scaling.Dial(address, security)
		must(t, err)
		defer c.Close()
		return c.Refresh(t.Context())
	}
	with := func(certificates ...tls.Certificate) credentials.TransportCredentials {
		return credentials.NewTLS(&tls.Config{RootCAs: roots, Certificates: certificates})
	}
	must(t, s.Await(t.Context(), func() error { return refresh(with(client)) }))
	if refresh(with(stranger)) == nil || refresh(with()) == nil || refresh(insecure.NewCredentials()) == nil {
		t.Error("a caller without the certificate was answered")
	}
}

func TestTheChartServesTheAutoscalerOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	w := bare(t)
	for values, want := range map[string][]string{
		"{}":               nil,
		"autoscaler: null": nil, // as after an upgrade with --reuse-values
		"autoscaler: {enabled: true, image: ca}": {
			`unix:/run/muster/autoscaler.sock\"`, "address: unix:/run/muster/autoscaler.sock", "pods/eviction", "--address=127.0.0.1:8085"},
		"autoscaler: {external: {tlsSecret: tls}}": {`\"clientCAFile\":\"/run/muster/ca.crt\"`, "port: 7442", `secretName: "tls"`},
	} {
		text, err := w.render(values)
		must(t, err)
		lacks := func(words string) bool { return !strings.Contains(text, words) }
		if slices.ContainsFunc(want, lacks) || lacks("autoscaler") != (want == nil) || lacks("eviction") == strings.Contains(values, "enabled") {
			t.Errorf("%s gives:\n%s", values, text)
		}
	}
}
