package pki

import (
	"bytes"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"sync"
)

// Files is a certificate and key that the user supplies, and may replace at any time.
type Files struct {
	certFile, keyFile string
	log               *slog.Logger

	mu      sync.Mutex
	content []byte // both files as last read, usable or not
	cert    *tls.Certificate
}

// NewFiles fails unless the files are usable now.
func NewFiles(certFile, keyFile string, log *slog.Logger) (*Files, error) {
	f := &Files{certFile: certFile, keyFile: keyFile, log: log}
	_, err := f.reload()
	return f, err
}

// Certificate returns what the files hold. While they are half replaced, or
// broken, it returns the last that was usable.
func (f *Files) Certificate() *tls.Certificate {
	f.mu.Lock()
	defer f.mu.Unlock()
	if changed, err := f.reload(); err != nil {
		f.log.Warn("the new certificate is unusable, so the old one stays", "file", f.certFile, "error", err)
	} else if changed {
		f.log.Info("reloaded the certificate", "file", f.certFile, "notAfter", f.cert.Leaf.NotAfter)
	}
	return f.cert
}

// reload compares content, which costs little beside a handshake. Times can lie,
// as when a file is copied with its own.
func (f *Files) reload() (changed bool, err error) {
	certPEM, certErr := os.ReadFile(f.certFile)
	keyPEM, keyErr := os.ReadFile(f.keyFile)
	content := bytes.Join([][]byte{certPEM, keyPEM}, []byte{0})
	if bytes.Equal(content, f.content) {
		return false, nil
	}
	f.content = content
	if err := errors.Join(certErr, keyErr); err != nil {
		return true, err
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err == nil {
		f.cert = &cert
	}
	return true, err
}
