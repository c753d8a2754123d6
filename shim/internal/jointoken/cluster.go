package jointoken

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/muster-ccm/muster/internal/cloudconfig"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// clusterInfo is how a joining machine finds the cluster, and knows that it is the right one.
type clusterInfo struct{ endpoint, caHash string }

func (c *Controller) readCluster(ctx context.Context) (clusterInfo, error) {
	name, key, parse := "cluster-info", "kubeconfig", parseKubeadm
	if c.settings.Distribution == cloudconfig.K3s {
		name, key, parse = "kube-root-ca.crt", "ca.crt", parseK3s
	}
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	configMap, err := c.Kube.CoreV1().ConfigMaps(metav1.NamespacePublic).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return clusterInfo{}, fmt.Errorf("cannot read the ConfigMap kube-public/%s, which joinTokens.distribution %s needs: %w",
			name, c.settings.Distribution, err)
	}
	info, err := parse([]byte(configMap.Data[key]))
	if err != nil {
		return clusterInfo{}, fmt.Errorf("cannot use the key %s of the ConfigMap kube-public/%s: %w", key, name, err)
	}
	info.endpoint = cmp.Or(c.settings.Endpoint, info.endpoint)
	return info, nil
}

// parseKubeadm reads the kubeconfig of cluster-info. kubeadm pins the public key of any one of its CAs.
func parseKubeadm(kubeconfig []byte) (clusterInfo, error) {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return clusterInfo{}, err
	}
	clusters := slices.Collect(maps.Values(config.Clusters))
	if len(clusters) != 1 {
		return clusterInfo{}, fmt.Errorf("it has %d clusters, and must have one", len(clusters))
	}
	server, err := url.Parse(clusters[0].Server)
	if err != nil || server.Hostname() == "" {
		return clusterInfo{}, fmt.Errorf("its server %q is not a URL", clusters[0].Server)
	}
	certs, err := cert.ParseCertsPEM(clusters[0].CertificateAuthorityData)
	if err != nil {
		return clusterInfo{}, fmt.Errorf("certificate-authority-data: %w", err)
	}
	endpoint := net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))
	return clusterInfo{endpoint, hashOf(certs[0].RawSubjectPublicKeyInfo)}, nil
}

// parseK3s reads the servers' CA bundle. k3s pins the whole file if that has one certificate, and otherwise the root
// of its first certificate.
func parseK3s(bundle []byte) (clusterInfo, error) {
	certs, err := cert.ParseCertsPEM(bundle)
	if err != nil {
		return clusterInfo{}, err
	}
	if len(certs) == 1 {
		return clusterInfo{caHash: hashOf(bundle)}, nil
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for _, ca := range certs[1:] {
		if ca.AuthorityKeyId == nil || slices.Equal(ca.AuthorityKeyId, ca.SubjectKeyId) {
			options.Roots.AddCert(ca)
		} else {
			options.Intermediates.AddCert(ca)
		}
	}
	pinned := bundle // also for certificates that form no chain
	if chains, _ := certs[0].Verify(options); len(chains) > 0 {
		pinned = chains[0][len(chains[0])-1].Raw
	}
	return clusterInfo{caHash: hashOf(pinned)}, nil
}

func hashOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
