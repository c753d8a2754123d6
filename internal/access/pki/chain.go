package pki

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"
)

// other returns the second CA during a rotation, and otherwise nil.
func (t table) other() *authority { return cmp.Or(t.next, t.previous) }

// lifetime is how long a server certificate is valid.
func (t table) lifetime() time.Duration {
	const day = 24 * time.Hour
	if t.other() != nil {
		// During a rotation the chain has a certificate for the old key that the new CA has signed, and anyone can save
		// a copy. If the old key has leaked, that copy must become useless soon after the old CA is dropped.
		return 3 * day
	}
	return 90 * day
}

// issue returns a server certificate for some DNS names and IP addresses, with its chain.
func (t table) issue(names []string, now time.Time) (*tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "muster"},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(t.lifetime()),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}

	switch other := t.other(); {
	case other == nil:
		return chainOfOne(template, t.current)
	case other.Leaf.MaxPathLenZero:
		// A CA from format 1 allows no intermediate certificate. Its clients accept only what it signs itself, so it
		// goes on signing until it is dropped.
		return chainOfTwo(template, other, t.current)
	default:
		return chainOfTwo(template, t.current, other)
	}
}

func chainOfOne(template *x509.Certificate, ca *authority) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf, err := ca.sign(template, key.Public())
	return &tls.Certificate{Certificate: [][]byte{leaf, ca.Leaf.Raw}, PrivateKey: key}, err
}

// chainOfTwo returns one chain that the clients of both CAs accept. The daemon cannot tell which CA a client has.
//
// A client with the signer's certificate or hash finds that it has signed the server's certificate. A client with the
// other CA's certificate gets there through an intermediate: the signer's name and key, signed by the other CA.
//
// A client with the other CA's hash follows no intermediate. It looks in the chain for the key with that hash, and
// accepts a server certificate that is signed by that key, or has that key. So the server uses the other CA's key.
func chainOfTwo(template *x509.Certificate, signer, other *authority) (*tls.Certificate, error) {
	leaf, err := signer.sign(template, other.Leaf.PublicKey)
	if err != nil {
		return nil, err
	}
	intermediate, err := other.sign(&x509.Certificate{
		RawSubject: signer.Leaf.RawSubject, SubjectKeyId: signer.Leaf.SubjectKeyId,
		NotBefore: template.NotBefore, NotAfter: template.NotAfter,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign,
	}, signer.Leaf.PublicKey)
	return &tls.Certificate{Certificate: [][]byte{leaf, intermediate}, PrivateKey: other.PrivateKey}, err
}

func (a *authority) sign(template *x509.Certificate, key crypto.PublicKey) ([]byte, error) {
	return x509.CreateCertificate(rand.Reader, template, a.Leaf, key, a.PrivateKey)
}
