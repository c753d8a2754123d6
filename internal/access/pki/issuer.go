package pki

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

const (
	lifetime   = 90 * 24 * time.Hour
	renewAfter = 30 * 24 * time.Hour
	// maxCached limits the cache. There is one certificate for each local address, and a host may answer on every
	// address of a network.
	maxCached = 256
)

// An Issuer creates the daemon's server certificates on demand. Their private keys are never written to disk.
type Issuer struct {
	ledger *ledger.Ledger
	names  []string

	mu     sync.Mutex
	ca     *tls.Certificate
	issued map[string]issued // by the local address that the client connected to
}

type issued struct {
	cert, ca *tls.Certificate
	at       time.Time
}

// NewIssuer returns an issuer whose certificates cover this host's names and extraNames, which are DNS names or IP
// addresses.
func NewIssuer(l *ledger.Ledger, extraNames []string) (*Issuer, error) {
	names := []string{client.OwnName, "localhost", "127.0.0.1", "::1"}
	if host, err := os.Hostname(); err == nil && validName(host) {
		names = append(names, host)
	}
	for _, name := range extraNames {
		if !validName(name) {
			return nil, fmt.Errorf("%q is neither a DNS name nor an IP address; give it without a scheme or port", name)
		}
	}
	return &Issuer{ledger: l, names: append(names, extraNames...), issued: map[string]issued{}}, nil
}

func validName(name string) bool {
	return net.ParseIP(name) != nil ||
		len(content.IsDNS1123Subdomain(strings.ToLower(strings.TrimPrefix(name, "*.")))) == 0
}

// Certificate returns a certificate that is valid now. The certificate also covers local, the local address of the
// connection, so clients can connect to an address that the host gained after the daemon started.
func (i *Issuer) Certificate(local net.IP, now time.Time) (*tls.Certificate, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	// If the store has been emptied, keep using the last CA. Clients can then still connect, and get an error that
	// says what happened.
	i.ca = cmp.Or(caOf(i.ledger.Latest()), i.ca)
	ca := i.ca
	if ca == nil {
		return nil, errors.New("the store has no CA")
	}
	// Use the wall clock, which Round(0) selects, because clients check certificates against it. It can jump forwards
	// or backwards.
	last := i.issued[local.String()]
	if age := now.Round(0).Sub(last.at); last.ca == ca && age >= 0 && age < renewAfter {
		return last.cert, nil
	}

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "muster"},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(i.names), local.String())))) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return nil, err
	}
	if len(i.issued) >= maxCached {
		clear(i.issued)
	}
	cert := &tls.Certificate{Certificate: [][]byte{der, ca.Leaf.Raw}, PrivateKey: key}
	i.issued[local.String()] = issued{cert, ca, now}
	return cert, nil
}
