package pki

import (
	"bytes"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"

	"github.com/muster-ccm/muster/internal/text/reload"
)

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
