package bmc

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
)

// An untrustedError is a certificate that the credential does not vouch for.
type untrustedError struct{ fingerprint string }

func (e *untrustedError) Error() string {
	return "its certificate is not trusted for this name; give its credentials a caFile, or if this is the BMC's own, add to their fingerprints: sha256:" + e.fingerprint
}

func (c *credential) tlsConfig(host string) *tls.Config {
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, // VerifyConnection does all of it
		VerifyConnection:   func(state tls.ConnectionState) error { return c.verify(host, state.PeerCertificates) },
	}
	if c.LegacyCiphers {
		config.MinVersion = tls.VersionTLS10
		for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
	}
	return config
}

func (c *credential) verify(host string, chain []*x509.Certificate) error {
	fingerprint := fmt.Sprintf("%x", sha256.Sum256(chain[0].Raw))
	if c.InsecureSkipVerify || slices.Contains(c.Fingerprints, fingerprint) {
		return nil
	}
	options := x509.VerifyOptions{DNSName: host, Roots: c.roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	// Fingerprints alone replace the system's roots.
	if _, err := chain[0].Verify(options); err != nil || c.roots == nil && len(c.Fingerprints) > 0 {
		return &untrustedError{fingerprint}
	}
	return nil
}
