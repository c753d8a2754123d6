package pki

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/reload"
)

// maxCached limits the cache. There is one certificate for each local address, and a host may answer on every
// address of a network.
const maxCached = 256

// An Issuer creates the daemon's server certificates on demand. Their private keys are never written to disk.
type Issuer struct {
	ledger *ledger.Ledger
	names  []string

	mu     sync.Mutex
	cas    table
	issued map[string]issued // by the local address that the client connected to
}

type issued struct {
	cert *tls.Certificate
	cas  table
	at   time.Time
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
	stored := tableOf(i.ledger.Latest())
	if stored.current != nil {
		i.cas = stored
	}
	if i.cas.current == nil {
		return nil, errors.New("the store has no CA")
	}
	// Use the wall clock, which Round(0) selects, because clients check certificates against it. It can jump forwards
	// or backwards.
	last := i.issued[local.String()]
	renewAfter := i.cas.lifetime() / 3
	age := now.Round(0).Sub(last.at)
	if last.cas == i.cas && age >= 0 && age < renewAfter {
		return last.cert, nil
	}

	names := slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(i.names), local.String()))))
	cert, err := i.cas.issue(names, now)
	if err != nil {
		return nil, err
	}
	if len(i.issued) >= maxCached {
		clear(i.issued)
	}
	i.issued[local.String()] = issued{cert, i.cas, now}
	return cert, nil
}

// Files is a certificate and key that the user supplies, and may replace at any time.
type Files struct{ current *reload.Value[keyPair] }

type keyPair struct {
	certPEM, keyPEM []byte
	cert            *tls.Certificate
}

// NewFiles loads a certificate and its key. It fails if the files are not usable now.
func NewFiles(certFile, keyFile string, log *slog.Logger) (*Files, error) {
	read := func(last keyPair) (keyPair, error) {
		certPEM, certErr := os.ReadFile(certFile)
		keyPEM, keyErr := os.ReadFile(keyFile)
		if err := errors.Join(certErr, keyErr); err != nil {
			return last, err
		}
		if last.cert != nil && bytes.Equal(certPEM, last.certPEM) && bytes.Equal(keyPEM, last.keyPEM) {
			return last, nil
		}
		cert, err := tls.X509KeyPair(certPEM, keyPEM)
		if err == nil && last.cert != nil {
			log.Info("reloaded the certificate", "file", certFile, "notAfter", cert.Leaf.NotAfter)
		}
		return keyPair{certPEM, keyPEM, &cert}, err
	}
	// Read the files again for every TLS handshake. That is cheap compared with the handshake itself.
	current, err := reload.New(0, read, func(err error) {
		log.Warn("the new certificate is unusable; still using the old one", "file", certFile, "error", err)
	})
	return &Files{current}, err
}

// Certificate returns the certificate in the files. If the files are invalid, or only one of them has been replaced
// so far, it returns the last certificate that was usable.
func (f *Files) Certificate() *tls.Certificate {
	pair, _ := f.current.Get() // the error has been logged
	return pair.cert
}

// PEM returns the chain that Certificate returns, without its key.
func (f *Files) PEM() (chain string) {
	for _, der := range f.Certificate().Certificate {
		chain += string(certificatePEM(der))
	}
	return chain
}
