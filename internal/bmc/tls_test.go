package bmc

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
)

// withSerial starts a BMC whose certificate has these four bytes as its serial number, and returns its URL and
// certificate. Go refuses to create an invalid certificate, so the bytes replace a placeholder afterwards.
func withSerial(t *testing.T, serial [4]byte) (url string, der []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	placeholder := []byte{0x11, 0x22, 0x33, 0x44}
	template := &x509.Certificate{
		SerialNumber: new(big.Int).SetBytes(placeholder),
		NotAfter:     time.Now().Add(time.Hour),
		IPAddresses:  []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	der = bytes.Replace(der, placeholder, serial[:], 1)

	return serveCertificate(t, der, key), der
}

// serveCertificate starts a TLS 1.2 BMC with a certificate, and returns its URL.
func serveCertificate(t *testing.T, der []byte, key crypto.Signer) string {
	// Use GetConfigForClient, because httptest would parse a certificate that it was given directly.
	config := &tls.Config{
		MaxVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
	}
	bmc := bmcsim.NewRedfish(t, &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return config, nil },
	})
	bmc.SetSystem("On", "")
	return "redfish://" + bmc.Address()
}

// withShortKey starts a BMC whose certificate has an RSA key of 512 bits. Go cannot sign with such a key, so the BMC
// signs with a different one. That does not matter, because the client checks the key's length first.
func withShortKey(t *testing.T) (url string) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	short := &rsa.PublicKey{N: new(big.Int).SetBit(big.NewInt(1), 511, 1), E: key.E}
	der, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), short, key)
	must(t, err)
	return serveCertificate(t, der, key)
}

func TestACertificateWithANegativeSerialIsTrustedLikeAnyOther(t *testing.T) {
	url, der := withSerial(t, [4]byte{0x91, 0x22, 0x33, 0x44})
	fingerprint := fmt.Sprintf("%x", sha256.Sum256(der))
	expect(t, "insecureSkipVerify", ask(t.Context(), t, url, trusting), on, "")
	expect(t, "a fingerprint", ask(t.Context(), t, url, loopback+", fingerprints: ['"+fingerprint+"']"), on, "")
	expect(t, "no trust", ask(t.Context(), t, url, loopback), 0, "fingerprints: sha256:"+fingerprint)
	caFile := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	expect(t, "caFile", ask(t.Context(), t, url, loopback+", caFile: "+caFile), on, "")
}

func TestLegacyCiphersIsAdvisedOnlyWhereItCanHelp(t *testing.T) {
	malformed, _ := withSerial(t, [4]byte{0, 0, 0, 1}) // DER forbids the leading zeros
	expect(t, "a malformed certificate", ask(t.Context(), t, malformed, trusting), 0, "give the BMC a new certificate")
	expect(t, "a short key", ask(t.Context(), t, withShortKey(t), trusting), 0, "shorter than 1024 bits")

	mutual := bmcsim.NewRedfish(t, &tls.Config{ClientAuth: tls.RequireAnyClientCert})
	expect(t, "mutual TLS", ask(t.Context(), t, "redfish://"+mutual.Address(), trusting), 0, "client certificate")

	// This suite needs an ECDSA certificate, and the BMC has an RSA one.
	noCommonCipher := bmcsim.NewRedfish(t, &tls.Config{
		MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256},
	})
	got := ask(t.Context(), t, "redfish://"+noCommonCipher.Address(), trusting+", legacyCiphers: true")
	expect(t, "no cipher in common", got, 0, "even with legacyCiphers")
}
