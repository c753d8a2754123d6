package servingcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestOnlyAKubeletsOwnNamesAreApproved(t *testing.T) {
	type (
		request = x509.CertificateRequest
		spec    = certificatesv1.CertificateSigningRequestSpec
	)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	record := &musterv1.Instance{Name: "n1", Aliases: []string{"alias"}, Addresses: []*musterv1.Address{
		{Type: "InternalIP", Address: "192.0.2.1"}, {Type: "ExternalIP", Address: "2001:db8::1"}, {Type: "InternalDNS", Address: "n1.example.com"},
	}}
	hidden, _ := asn1.Marshal([]asn1.RawValue{
		{Class: asn1.ClassContextSpecific, Tag: 2, Bytes: []byte("n1")},
		{Class: asn1.ClassContextSpecific, Tag: 8, Bytes: []byte{42}},
	})

	for _, c := range []struct {
		refusal string
		edit    func(*request, *spec)
	}{
		{"", func(*request, *spec) {}},
		{"", func(r *request, s *spec) {
			r.DNSNames, r.IPAddresses = []string{"ALIAS", "n1.example.com"}, []net.IP{net.ParseIP("2001:db8::1")}
			s.Usages = append(s.Usages, certificatesv1.UsageKeyEncipherment)
		}},
		{"lacks 10.96.0.1", func(r *request, _ *spec) { r.IPAddresses = append(r.IPAddresses, net.IP{10, 96, 0, 1}) }},
		{`lacks "kubernetes.default"`, func(r *request, _ *spec) { r.DNSNames = append(r.DNSNames, "kubernetes.default") }},
		{`lacks "*.example.com"`, func(r *request, _ *spec) { r.DNSNames = []string{"*.example.com"} }},
		{`lacks "192.0.2.1"`, func(r *request, _ *spec) { r.DNSNames = []string{"192.0.2.1"} }},
		{"its subject", func(r *request, _ *spec) { r.Subject.CommonName = "system:node:n2" }},
		{"its subject", func(r *request, _ *spec) { r.Subject.Organization = []string{"system:nodes", "system:masters"} }},
		{"its subject", func(r *request, _ *spec) { r.Subject.Country = []string{"DE"} }},
		{"its usages", func(_ *request, s *spec) { s.Usages = append(s.Usages, certificatesv1.UsageClientAuth) }},
		{"its usages", func(_ *request, s *spec) { s.Usages = s.Usages[:1] }},
		{"a URI", func(r *request, _ *spec) { r.URIs = []*url.URL{{Scheme: "spiffe", Host: "a"}} }},
		{"larger than 32 KiB", func(r *request, _ *spec) { r.DNSNames = slices.Repeat(r.DNSNames, 10_000) }},
		{"no address", func(r *request, _ *spec) { r.DNSNames, r.IPAddresses = nil, nil }},
		{"other extensions", func(r *request, _ *spec) {
			r.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 19}, Value: []byte{0x30, 3, 1, 1, 0xff}}}
		}},
		{"neither DNS names nor IP", func(r *request, _ *spec) { r.ExtraExtensions = []pkix.Extension{{Id: subjectAltName, Value: hidden}} }},
	} {
		r := &request{
			Subject:  pkix.Name{CommonName: "system:node:n1", Organization: []string{"system:nodes"}},
			DNSNames: []string{"n1"}, IPAddresses: []net.IP{{192, 0, 2, 1}},
		}
		csr := &certificatesv1.CertificateSigningRequest{Spec: spec{
			Username: "system:node:n1", Usages: []certificatesv1.KeyUsage{certificatesv1.UsageServerAuth, certificatesv1.UsageDigitalSignature},
		}}
		c.edit(r, &csr.Spec)
		der, err := x509.CreateCertificateRequest(rand.Reader, r, key)
		if err != nil {
			t.Fatal(err)
		}
		csr.Spec.Request = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})

		err = checkServingCert(csr, "n1", record)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("got %v, want %q", err, c.refusal)
		}
	}
}

func TestARequesterMustBeInTheNodesGroup(t *testing.T) {
	for user, groups := range map[string][]string{"system:node:n1": {"system:authenticated"}, "admin": {"system:nodes"}} {
		csr := new(certificatesv1.CertificateSigningRequest)
		csr.Spec.Username, csr.Spec.Groups = user, groups
		if name, ok := requestingNode(csr); ok {
			t.Errorf("%s in %v was taken for Node %s", user, groups, name)
		}
	}
}
