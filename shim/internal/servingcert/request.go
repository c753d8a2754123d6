package servingcert

import (
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	nodeUserPrefix = "system:node:"
	nodesGroup     = "system:nodes"
)

var subjectAltName = asn1.ObjectIdentifier{2, 5, 29, 17}

// requestingNode returns the name of the Node that made a request, if a Node did.
func requestingNode(csr *certificatesv1.CertificateSigningRequest) (nodeName string, ok bool) {
	nodeName, ok = strings.CutPrefix(csr.Spec.Username, nodeUserPrefix)
	return nodeName, ok && slices.Contains(csr.Spec.Groups, nodesGroup)
}

// checkServingCert says why a Node may not have the certificate that it asks for.
// It trusts only the record: a kubelet writes its own Node's addresses, and
// chooses the UUID and providerID that it was matched by.
func checkServingCert(csr *certificatesv1.CertificateSigningRequest, nodeName string, in *musterv1.Instance) error {
	request, err := parseKubeletRequest(csr)
	if err != nil {
		return fmt.Errorf("it is not a kubelet's: %w; look at it, and deny it", err)
	}

	names := append([]string{in.Name}, in.Aliases...)
	if !slices.Contains(names, nodeName) {
		return fmt.Errorf("the Node's name is neither the name nor an alias of %s; if it is that machine, add the alias %s",
			in.Name, nodeName)
	}
	var ips, lacking []string
	for _, a := range in.Addresses {
		if kind := v1.NodeAddressType(a.Type); kind == v1.NodeInternalIP || kind == v1.NodeExternalIP {
			ips = append(ips, a.Address)
		} else {
			names = append(names, a.Address)
		}
	}
	for _, ip := range request.IPAddresses {
		if !slices.Contains(ips, ip.String()) {
			lacking = append(lacking, ip.String())
		}
	}
	for _, name := range request.DNSNames {
		if !slices.Contains(names, strings.ToLower(name)) {
			lacking = append(lacking, refusal.Quote(name))
		}
	}
	if len(lacking) > 0 {
		return fmt.Errorf("the record of %s lacks %.500s; if that is right, add it to the record's addresses",
			in.Name, strings.Join(lacking, ", "))
	}
	return nil
}

func parseKubeletRequest(csr *certificatesv1.CertificateSigningRequest) (*x509.CertificateRequest, error) {
	const maxBytes = 32 << 10 // checking the signature of a huge key would hold up every other request
	if len(csr.Spec.Request) > maxBytes {
		return nil, fmt.Errorf("it is larger than %d KiB", maxBytes>>10)
	}
	block, _ := pem.Decode(csr.Spec.Request)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return nil, errors.New("it holds no PEM certificate request")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	if err := request.CheckSignature(); err != nil {
		return nil, err
	}

	// A kubelet asks for key encipherment only with an RSA key, or before 1.27.
	usages := slices.DeleteFunc(slices.Sorted(slices.Values(csr.Spec.Usages)), func(u certificatesv1.KeyUsage) bool {
		return u == certificatesv1.UsageKeyEncipherment
	})
	switch subject := request.Subject; {
	case subject.CommonName != csr.Spec.Username || !slices.Equal(subject.Organization, []string{nodesGroup}),
		len(subject.Names) != 2:
		return nil, fmt.Errorf("its subject is %s", refusal.Quote(subject.String()))
	case !slices.Equal(usages, []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth}):
		return nil, fmt.Errorf("its usages are %q", csr.Spec.Usages)
	case len(request.EmailAddresses)+len(request.URIs) > 0:
		return nil, errors.New("it names an e-mail address or a URI")
	case len(request.DNSNames)+len(request.IPAddresses) == 0:
		return nil, errors.New("it names no address")
	case len(request.Extensions) != 1 || !request.Extensions[0].Id.Equal(subjectAltName):
		return nil, errors.New("it asks for other extensions than its names")
	}
	// Go ignores the kinds of name that it does not know.
	var all []asn1.RawValue
	_, err = asn1.Unmarshal(request.Extensions[0].Value, &all)
	if err != nil || len(all) != len(request.DNSNames)+len(request.IPAddresses) {
		return nil, errors.New("it has names that are neither DNS names nor IP addresses")
	}
	return request, nil
}
