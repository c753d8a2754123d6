package pki

import (
	"crypto/tls"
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
