package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// A Cluster is a kube-apiserver with its own etcd. It has no controllers.
type Cluster struct {
	kubernetes.Interface
	Release string
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string

	rig             *Rig
	dir, url, token string
}

// StartCluster starts the kube-apiserver of a Kubernetes release such as "1.34", and waits until it is ready.
func (r *Rig) StartCluster(ctx context.Context, release string) (*Cluster, error) {
	program, err := KubernetesProgram(release, "kube-apiserver")
	if err != nil {
		return nil, err
	}
	etcd, err := r.StartEtcd(ctx, 1, "--unsafe-no-fsync")
	if err != nil {
		return nil, err
	}
	address := FreeAddress()
	c := &Cluster{Release: release, rig: r, url: "https://" + address, token: rand.Text()}
	c.dir, err = os.MkdirTemp(r.Dir, "kubernetes-")
	if err != nil {
		return nil, err
	}
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	keyFile, err := r.WriteFile("service-account-key", key)
	if err != nil {
		return nil, err
	}
	tokenFile, err := r.WriteFile("tokens", []byte(c.token+",admin,admin,system:masters\n"))
	if err != nil {
		return nil, err
	}
	c.Kubeconfig, err = c.KubeconfigAs("")
	if err != nil {
		return nil, err
	}

	_, port, _ := net.SplitHostPort(address)
	apiserver, err := r.Start(program,
		"--etcd-servers="+etcd[0].URL, "--cert-dir="+c.dir,
		"--bind-address=127.0.0.1", "--secure-port="+port, "--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		"--token-auth-file="+tokenFile, "--enable-bootstrap-token-auth", "--authorization-mode=Node,RBAC",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=10.96.0.0/16,fd00:96::/108",
		"--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile,
		// This plugin adds the not-ready taint, and the cluster has no controller that would remove it.
		"--disable-admission-plugins=TaintNodesByCondition",
	)
	if err != nil {
		return nil, err
	}
	return c, apiserver.Await(ctx, func() error {
		// client-go would remember a file that is still empty.
		if written, _ := os.ReadFile(c.CAFile()); strings.Count(string(written), "END CERTIFICATE-----") < 2 {
			return fmt.Errorf("%s lacks the server's certificate or its CA's", c.CAFile())
		}
		c.Interface, err = Connect(c.Kubeconfig)
		if err != nil {
			return err
		}
		if err := c.CoreV1().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

// KubeconfigAs writes a kubeconfig for a user, or for the administrator if user is empty.
func (c *Cluster) KubeconfigAs(user string, groups ...string) (string, error) {
	return c.kubeconfig(&clientcmdapi.AuthInfo{Token: c.token, Impersonate: user, ImpersonateGroups: groups})
}

// KubeconfigWith writes a kubeconfig for a bearer token, such as a ServiceAccount's.
func (c *Cluster) KubeconfigWith(token string) (string, error) {
	return c.kubeconfig(&clientcmdapi.AuthInfo{Token: token})
}

// Address returns the API server's host and port.
func (c *Cluster) Address() string { return strings.TrimPrefix(c.url, "https://") }

// CAFile is the path of the certificates that verify the API server.
func (c *Cluster) CAFile() string { return filepath.Join(c.dir, "apiserver.crt") }

func (c *Cluster) kubeconfig(user *clientcmdapi.AuthInfo) (string, error) {
	config := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"rig": {Server: c.url, CertificateAuthority: c.CAFile()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"rig": user},
		Contexts:       map[string]*clientcmdapi.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}},
		CurrentContext: "rig",
	}
	data, err := clientcmd.Write(config)
	if err != nil {
		return "", err
	}
	return c.rig.WriteFile("kubeconfig", data)
}

// Connect returns a client without a rate limit.
func Connect(kubeconfig string) (kubernetes.Interface, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	return kubernetes.NewForConfig(config)
}

// Version returns the API server's version, such as 1.34.3.
func (c *Cluster) Version() (string, error) {
	info, err := c.Discovery().ServerVersion()
	if err != nil {
		return "", fmt.Errorf("ask kube-apiserver for its version: %w", err)
	}
	return strings.TrimPrefix(info.GitVersion, "v"), nil
}
