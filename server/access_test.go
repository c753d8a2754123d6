package server

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/muster-ccm/muster/client"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// verifies reports whether both listeners prove themselves by a name, under a CA.
func (d *daemon) verifies(ca []byte, name string) bool {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: name, NextProtos: []string{"h2"}}
	config.RootCAs.AppendCertsFromPEM(ca)
	for _, address := range []string{d.GRPCAddr().String(), d.HTTPAddr().String()} {
		conn, err := tls.Dial("tcp", address, config)
		if err != nil {
			return false
		}
		conn.Close()
	}
	return true
}

func TestTheCAAndAdminTokenAreMadeOnce(t *testing.T) {
	st := openStore(t)
	first := startWith(t, Config{Store: st, TLSSANs: []string{"muster.example.com", "192.0.2.1"}}, defaultTimeouts)
	for name, want := range map[string]bool{"muster.example.com": true, "192.0.2.1": true, "localhost": true, "muster.internal": true, "other.example.com": false} {
		if first.verifies([]byte(first.local.CA), name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
	first.expect(`POST /v1/tokens {'role':'ccm'}`, 200, `'server':'muster.example.com:`)
	first.Shutdown(t.Context())

	second := startWith(t, Config{Store: st}, defaultTimeouts)
	if second.local.CA != first.local.CA || second.local.Token != "" {
		t.Error("the second start made another CA or token")
	}
	second.as(first.secret).expect("GET /v1/tokens", 200, "")
}

func TestSuppliedCertificatesAreReloaded(t *testing.T) {
	dir := t.TempDir()
	cfg := Config{Store: openStore(t), TLSCert: filepath.Join(dir, "crt"), TLSKey: filepath.Join(dir, "key")}
	generate := func() (certPEM, keyPEM []byte) {
		certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("muster.example.com", nil, nil)
		must(t, err)
		must(t, os.WriteFile(cfg.TLSCert, certPEM, 0o600))
		return certPEM, keyPEM
	}
	old, key := generate()
	must(t, os.WriteFile(cfg.TLSKey, key, 0o600))
	d := startWith(t, cfg, defaultTimeouts)

	renewed, key := generate()
	if !d.verifies(old, "muster.example.com") {
		t.Error("the old certificate is not served while only half of the new pair is there")
	}
	must(t, os.WriteFile(cfg.TLSKey, key, 0o600))
	if !d.verifies(renewed, "muster.example.com") || d.verifies(old, "muster.example.com") {
		t.Error("the new certificate is not served")
	}

	// The local CLI goes on working, though the certificate does not name this host.
	local, err := client.New(d.local)
	must(t, err)
	defer local.Close()
	_, err = local.ListTokens(t.Context(), new(musterv1.ListTokensRequest))
	must(t, err)
}
