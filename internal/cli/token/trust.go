package token

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A trust says how the holder of a new secret is to verify the daemon.
type trust struct {
	// Either ca or caHash is set. With neither, the system's CAs are used.
	ca, caHash string
	// ownCAHash is for muster enroll --ca-hash. It is empty unless the daemon's own CA is the one to trust.
	ownCAHash string
	// tlsCert is the daemon's --tls-cert, if that is the one to trust.
	tlsCert *x509.Certificate
}

func (t trust) applyTo(connection *client.Config) {
	connection.CA, connection.CAHash = t.ca, t.caHash
	if t.tlsCert == nil {
		return
	}
	connection.ServerName = ""
	for _, server := range connection.Servers {
		if t.tlsCert.VerifyHostname(session.HostOf(server)) != nil {
			connection.ServerName = serverNameIn(t.tlsCert)
		}
	}
}

// trustAsThisClient copies the CLI's own settings. If those trust the daemon's own CA, it takes the newest one
// instead, so that a file which is made during a rotation still works afterwards.
func trustAsThisClient(ctx context.Context, s *session.Session, own client.Config) (trust, error) {
	t := trust{ca: own.CA, caHash: own.CAHash}
	var daemon peer.Peer
	list, err := s.ListAuthorities(ctx, new(musterv1.ListAuthoritiesRequest), grpc.Peer(&daemon))
	var served *x509.Certificate
	if info, ok := daemon.AuthInfo.(credentials.TLSInfo); ok {
		served = info.State.PeerCertificates[0]
	}

	switch {
	case status.Code(err) == codes.PermissionDenied: // not an admin
		if served != nil && served.VerifyHostname(client.OwnName) == nil {
			t.ownCAHash, _ = client.HashCA([]byte(own.CA)) // without a CA there is no hash to suggest
		}
	case err != nil:
		return t, err
	case served != nil && signedByAny(served, list.Authorities):
		newest := list.Authorities[0]
		t = trust{ca: newest.Certificate, ownCAHash: newest.Hash}
		if own.CAHash != "" {
			t.ca, t.caHash = "", newest.Hash
		}
	}
	return t, nil
}

func signedByAny(cert *x509.Certificate, authorities []*musterv1.Authority) bool {
	return slices.ContainsFunc(authorities, func(a *musterv1.Authority) bool {
		ca, err := parseCertificates(a.Certificate)
		return err == nil && cert.CheckSignatureFrom(ca[0]) == nil
	})
}

// trustTLSCert trusts the last certificate in the daemon's --tls-cert file. That is the CA, if the file has it, and
// then the server's certificate can be renewed.
func trustTLSCert(ctx context.Context, s *session.Session) (trust, error) {
	list, err := s.ListAuthorities(ctx, new(musterv1.ListAuthoritiesRequest))
	if err != nil {
		return trust{}, err
	}
	if list.SuppliedCertificate == "" {
		return trust{}, errors.New("--trust-tls-cert: the daemon runs without --tls-cert; leave the flag out")
	}
	chain, err := parseCertificates(list.SuppliedCertificate)
	if err == nil {
		err = checkChain(chain)
	}
	if err != nil {
		return trust{}, fmt.Errorf("--trust-tls-cert: a client would refuse the daemon's --tls-cert: %w", err)
	}
	if len(chain) == 1 {
		s.NoteAtEnd("warning: the daemon's --tls-cert file has no CA, so this cloud-config stops working when that " +
			"certificate is renewed; add the CA at the end of that file, or put it in the cloud-config's ca")
	}
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: chain[len(chain)-1].Raw})
	return trust{ca: string(ca), tlsCert: chain[0]}, nil
}

// checkChain verifies a server's chain as a client does that trusts its last certificate.
func checkChain(chain []*x509.Certificate) error {
	name := serverNameIn(chain[0])
	if name == "" {
		return fmt.Errorf("it has no IP address, and no DNS name other than %s", client.OwnName)
	}
	options := x509.VerifyOptions{DNSName: name, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AddCert(chain[len(chain)-1])
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(options)
	return err
}

// serverNameIn returns a name that a certificate is valid for, or "". It never returns muster.internal, because a
// client that asks for that name gets a certificate from the daemon's own CA.
func serverNameIn(cert *x509.Certificate) string {
	for _, name := range cert.DNSNames {
		name = strings.Replace(name, "*", "daemon", 1)
		if name != client.OwnName {
			return name
		}
	}
	if len(cert.IPAddresses) > 0 {
		return cert.IPAddresses[0].String()
	}
	return ""
}

// parseCertificates returns at least one certificate, or an error.
func parseCertificates(text string) (all []*x509.Certificate, _ error) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		all = append(all, cert)
	}
	if len(all) == 0 {
		return nil, errors.New("it holds no PEM certificate")
	}
	return all, nil
}
