package bmc

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
)

// An untrustedError means that the BMC's certificate is not trusted under the credential's TLS settings.
type untrustedError struct{ fingerprint string }

func (e *untrustedError) Error() string {
	return "its certificate is not trusted for this name; set caFile in its credentials, " +
		"or, if this certificate really is the BMC's, add it to their fingerprints: sha256:" + e.fingerprint
}

func (c *credential) tlsConfig(host string) *tls.Config {
	config := &tls.Config{
		ServerName:         host,
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, // VerifyConnection does all the verification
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

// describeHandshake says how to fix a failed handshake. It matches the error's text, because crypto/tls has no types
// for these errors.
func (c *credential) describeHandshake(err error) string {
	text := err.Error()
	switch {
	case strings.Contains(text, "failed to parse certificate"):
		return "its certificate is malformed; give the BMC a new certificate"
	case strings.Contains(text, "keys are insecure"):
		return "its certificate's RSA key is shorter than 1024 bits; give the BMC a new certificate"
	case strings.Contains(text, "certificate required"):
		return "it demands a client certificate, and muster has none; configure the BMC to need only a password"
	case c.LegacyCiphers:
		return "the TLS handshake fails even with legacyCiphers; update the BMC's firmware, or use ipmi://"
	default:
		return "the TLS handshake fails; for an old BMC, set legacyCiphers in its credentials"
	}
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
	// If there are fingerprints but no caFile, trust only the fingerprints, and not the system's root CAs.
	onlyFingerprints := c.roots == nil && len(c.Fingerprints) > 0
	if _, err := chain[0].Verify(options); err != nil || onlyFingerprints {
		return &untrustedError{fingerprint}
	}
	return nil
}
