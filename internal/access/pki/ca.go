// Package pki provides the daemon's TLS certificates. They come either from the daemon's own CA, which is kept in the
// store, or from files that the user supplies.
package pki

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// In the store, each value is a certificate and its PKCS #8 key, in PEM:
//
//	pki  "ca"       → the current CA
//	pki  "next"     → the CA that has been added, until it is promoted
//	pki  "previous" → the CA that has been replaced, until it is dropped
//
// There is never both a next and a previous CA.
const bucket store.Bucket = "pki"

const currentKey, nextKey, previousKey = "ca", "next", "previous"

const (
	// caYears is longer than the hardware will last, because replacing the CA means updating every client.
	caYears = 30
	// backdate allows for a client whose clock is in the wrong time zone, or not yet set.
	backdate = 48 * time.Hour
)

var authorities = ledger.Map[*authority]{Bucket: bucket, Decode: parseAuthority}

// Schema must be passed to ledger.Open.
var Schema = authorities.Schema()

// An authority is one CA.
type authority struct {
	tls.Certificate
	stored []byte
}

// namePrefix starts the common name of every CA.
const namePrefix = "muster CA "

func (a *authority) name() string {
	return strings.ToLower(strings.TrimPrefix(a.Leaf.Subject.CommonName, namePrefix))
}

func parseAuthority(value []byte) (*authority, error) {
	pair, err := tls.X509KeyPair(value, value)
	return &authority{pair, bytes.Clone(value)}, err
}

// A table has nil for each CA that does not exist.
type table struct{ current, next, previous *authority }

func tableOf(s *ledger.Snapshot) table {
	return table{authorities.Get(s, currentKey), authorities.Get(s, nextKey), authorities.Get(s, previousKey)}
}

func (t table) newestFirst() []*authority {
	return slices.DeleteFunc([]*authority{t.next, t.current, t.previous}, func(a *authority) bool { return a == nil })
}

// Bundle returns the certificates of the store's CAs in PEM, newest first. It is empty if there is none.
func Bundle(s *ledger.Snapshot) (bundle string) {
	for _, a := range tableOf(s).newestFirst() {
		bundle += string(certificatePEM(a.Leaf.Raw))
	}
	return bundle
}

// EnsureCA creates a CA if the store has none.
func EnsureCA(ctx context.Context, l *ledger.Ledger, caller auth.Caller) error {
	if tableOf(l.Latest()).current != nil {
		return nil
	}
	ca, err := newCA(time.Now())
	if err != nil {
		return err
	}
	_, err = changelog.Apply(ctx, l, caller, false, func(tx *changelog.Tx) (*authority, error) {
		if tableOf(tx.Snapshot).current == nil { // unless another replica has created one in the meantime
			tx.Write(store.Op{Bucket: bucket, Key: currentKey, Value: ca.stored})
			logChange(tx, "created", ca)
		}
		return ca, nil
	})
	return err
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func newCA(now time.Time) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: namePrefix + rand.Text()[:8]},
		NotBefore: now.Add(-backdate), NotAfter: now.AddDate(caYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true,
		MaxPathLen: 1, // during a rotation it signs an intermediate certificate for the other CA
		KeyUsage:   x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	return parseAuthority(append(certificatePEM(der), keyPEM...))
}
