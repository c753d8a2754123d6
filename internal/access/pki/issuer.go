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
	lifetime = 90 * 24 * time.Hour
	renewal  = 30 * 24 * time.Hour
	// maxCached bounds the certificates for a host that answers on a whole network.
	maxCached = 256
)

// An Issuer makes the daemon's server certificates as they are needed. Their keys never touch a disk.
type Issuer struct {
	ledger *ledger.Ledger
	names  []string

	mu     sync.Mutex
	ca     *tls.Certificate
	issued map[string]issued // by the address that was dialled
}

type issued struct {
	cert, ca *tls.Certificate
	at       time.Time
}

// NewIssuer returns an issuer for this host's names, and some more names or IPs.
func NewIssuer(l *ledger.Ledger, more []string) (*Issuer, error) {
	names := []string{client.OwnName, "localhost", "127.0.0.1", "::1"}
	if host, err := os.Hostname(); err == nil && validName(host) {
		names = append(names, host)
	}
	for _, name := range more {
		if !validName(name) {
			return nil, fmt.Errorf("%q is neither a DNS name nor an IP address; give it without a scheme or port", name)
		}
	}
	return &Issuer{ledger: l, names: append(names, more...), issued: map[string]issued{}}, nil
}

func validName(name string) bool {
	return net.ParseIP(name) != nil || len(content.IsDNS1123Subdomain(strings.ToLower(strings.TrimPrefix(name, "*.")))) == 0
}

// Certificate returns a current certificate that also covers the local address
// of a connection, so it stays right when the host gains an address.
func (i *Issuer) Certificate(local net.IP, now time.Time) (*tls.Certificate, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	// If the store is emptied, the last CA lets clients connect and be told so.
	i.ca = cmp.Or(caOf(i.ledger.Latest()), i.ca)
	ca := i.ca
	if ca == nil {
		return nil, errors.New("the store has no CA")
	}
	// The wall clock is what clients judge by, and it can jump either way.
	last := i.issued[local.String()]
	if age := now.Round(0).Sub(last.at); last.ca == ca && age >= 0 && age < renewal {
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
