package client

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// OwnName is in every certificate from a daemon's own CA. That CA signs only
// the daemon's certificates, so a client can verify by this name at any address.
const OwnName = "muster.internal"

var caHashPattern = regexp.MustCompile(`^sha256:[0-9a-fA-F]{64}$`)

// HashCA returns the Config.CAHash of a CA's certificate in PEM.
func HashCA(certificate []byte) (string, error) {
	block, _ := pem.Decode(certificate)
	if block == nil {
		return "", errors.New("it holds no PEM certificate")
	}
	ca, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return "", err
	}
	return hashOf(ca), nil
}

func hashOf(ca *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(ca.RawSubjectPublicKeyInfo))
}

// pinnedTLSConfig trusts whichever certificate in the server's chain has that hash. Anyone
// can send the CA's certificate, so the server's own must still be signed by it.
func pinnedTLSConfig(hash string) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, // VerifyConnection does the verification instead
		VerifyConnection: func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{DNSName: state.ServerName, Roots: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates {
				if hashOf(cert) == strings.ToLower(hash) {
					options.Roots.AddCert(cert)
					_, err := state.PeerCertificates[0].Verify(options)
					return err
				}
			}
			return errors.New("x509: its CA does not have the hash that was given")
		},
	}
}
