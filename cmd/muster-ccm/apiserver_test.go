package main

import (
	"crypto/tls"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"
)

func TestOnlyTheClustersOwnAPIServerIsChosen(t *testing.T) {
	var trusted []byte
	serve := func(name string, trust bool) string {
		certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		if trust {
			trusted = append(trusted, certPEM...)
		}
		pair, _ := tls.X509KeyPair(certPEM, keyPEM)
		server := httptest.NewUnstartedServer(nil)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	service, local := serve("127.0.0.1", true), serve(apiServerName, true)
	otherCluster, kubelet := serve(apiServerName, false), serve("n1", true)
	caFile := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(caFile, trusted, 0o600); err != nil {
		t.Fatal(err)
	}

	for want, addresses := range map[string][]string{
		service: {service, local},
		local:   {otherCluster, otherCluster, kubelet, local},
		"":      {otherCluster, kubelet},
	} {
		got, err := firstAPIServer(t.Context(), caFile, addresses)
		if got != want || want == "" && !strings.Contains(err.Error(), kubelet) {
			t.Errorf("%v: got %q and %v, want %q", addresses, got, err, want)
		}
	}
}
