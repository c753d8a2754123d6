package pki

import (
	"crypto/x509"
	"log/slog"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store/bolt"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var admin = auth.Caller{Name: "admin"}

func openLedger(t *testing.T) *ledger.Ledger {
	st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	must(t, err)
	t.Cleanup(func() { st.Close() })
	l, err := ledger.Open(t.Context(), st, slog.Default(), append(changelog.Schemas, Schema)...)
	must(t, err)
	t.Cleanup(l.Close)
	return l
}

// The certificate is valid for the address that the client used, over ten years and after the clock jumps back.
func TestTheCertificateRenewsItself(t *testing.T) {
	l := openLedger(t)
	must(t, EnsureCA(t.Context(), l, admin))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(Bundle(l.Latest())))
	issuer, err := NewIssuer(l, nil)
	must(t, err)

	serials := map[string]bool{}
	for _, days := range []int{0, 1, 29, 31, 100, 3650, 5} {
		now := time.Now().AddDate(0, 0, days)
		cert, err := issuer.Certificate(net.IP{192, 0, 2, 1}, now)
		must(t, err)
		leaf, err := x509.ParseCertificate(cert.Certificate[0])
		must(t, err)
		inAMonth := x509.VerifyOptions{Roots: roots, DNSName: "192.0.2.1", CurrentTime: now.AddDate(0, 0, 30)}
		if _, err := leaf.Verify(inAMonth); err != nil {
			t.Errorf("on day %d the certificate is not valid for another month: %v", days, err)
		}
		serials[leaf.SerialNumber.String()] = true
	}
	if len(serials) != 5 {
		t.Errorf("%d certificates were issued, want 5", len(serials))
	}
}
