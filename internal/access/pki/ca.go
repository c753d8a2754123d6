// Package pki provides the daemon's TLS certificates. They come either from the daemon's own CA, which is kept in the
// store, or from files that the user supplies.
package pki

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// In the store:
//
//	pki  "ca" → the certificate and its PKCS #8 key, in PEM
const bucket store.Bucket = "pki"

const caKey = "ca"

const (
	// caYears is longer than the hardware will last, because replacing the CA means updating every client.
	caYears = 30
	// backdate allows for a client whose clock is in the wrong time zone, or not yet set.
	backdate = 48 * time.Hour
)

// Schema must be passed to ledger.Open.
var Schema = ledger.Schema{Bucket: bucket, New: func() ledger.Table { return new(table) }}

type table struct{ ca *tls.Certificate }

func (t *table) Fork() ledger.Table { return &table{t.ca} }

func (t *table) Apply(key string, value []byte) error {
	if key != caKey {
		return nil
	}
	t.ca = nil
	if len(value) == 0 {
		return nil
	}
	ca, err := tls.X509KeyPair(value, value)
	t.ca = &ca
	return err
}

func caOf(s *ledger.Snapshot) *tls.Certificate { return s.Table(bucket).(*table).ca }

// EnsureCA creates a CA if the store has none. It returns the CA's certificate in PEM.
func EnsureCA(ctx context.Context, l *ledger.Ledger) ([]byte, error) {
	if caOf(l.Latest()) == nil {
		value, err := newCA(time.Now())
		if err != nil {
			return nil, err
		}
		err = l.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
			if caOf(s) != nil { // another replica has created one in the meantime
				return nil, nil
			}
			return []store.Op{{Bucket: bucket, Key: caKey, Value: value}}, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return certificatePEM(caOf(l.Latest()).Leaf.Raw), nil
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func newCA(now time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "muster CA " + rand.Text()[:8]},
		NotBefore: now.Add(-backdate), NotAfter: now.AddDate(caYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	return append(certificatePEM(der), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...), err
}
