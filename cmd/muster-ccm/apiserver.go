package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/cloud-provider/options"
	"k8s.io/klog/v2"
)

// apiServerName is in every API server's certificate, whereas 127.0.0.1 is not in kubeadm's.
const apiServerName = "kubernetes.default.svc"

const handshakeTimeout = 2 * time.Second

// findAPIServer points a pod at an address that works. The kubernetes Service
// needs kube-proxy or a CNI, and they may be waiting for this program.
//
// The choice lasts as long as the process. If that server goes, a leader loses
// its Lease and exits, and the next start chooses again.
func findAPIServer(ctx context.Context, opts *options.CloudControllerManagerOptions, fallbacks []string) error {
	for _, address := range fallbacks {
		if _, port, err := net.SplitHostPort(address); err != nil || strings.Contains(port, "/") {
			return fmt.Errorf("--fallback-api-servers: %q is not HOST:PORT", address)
		}
	}
	if len(fallbacks) == 0 || opts.Master != "" || opts.Generic.ClientConnection.Kubeconfig != "" {
		return nil
	}
	pod, err := rest.InClusterConfig()
	if err != nil {
		return fmt.Errorf("--fallback-api-servers: %w", err)
	}
	addresses := append([]string{strings.TrimPrefix(pod.Host, "https://")}, fallbacks...)
	chosen, err := awaitAPIServer(ctx, pod.CAFile, addresses)
	if err != nil || chosen == addresses[0] {
		return err
	}
	klog.InfoS("The kubernetes Service does not answer, so going to an API server directly", "address", chosen)

	// Upstream takes a server name only from a kubeconfig. This one holds no secret.
	file, err := os.CreateTemp("", "kubeconfig-")
	if err != nil {
		return err
	}
	opts.Generic.ClientConnection.Kubeconfig = file.Name()
	for _, delegated := range []*string{&opts.Authentication.RemoteKubeConfigFile, &opts.Authorization.RemoteKubeConfigFile} {
		if *delegated == "" {
			*delegated = file.Name()
		}
	}
	cluster := &clientcmdapi.Cluster{Server: "https://" + chosen, TLSServerName: apiServerName, CertificateAuthority: pod.CAFile}
	return errors.Join(file.Close(), clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"pod": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"pod": {TokenFile: pod.BearerTokenFile}},
		Contexts:       map[string]*clientcmdapi.Context{"pod": {Cluster: "pod", AuthInfo: "pod"}},
		CurrentContext: "pod",
	}, file.Name()))
}

// awaitAPIServer repeats firstAPIServer until it succeeds or ctx ends.
func awaitAPIServer(ctx context.Context, caFile string, addresses []string) (chosen string, err error) {
	const immediately, pauseAfterEachTry = true, true
	pause := wait.Backoff{Duration: handshakeTimeout}.DelayFunc()
	err = pause.Until(ctx, immediately, pauseAfterEachTry, func(ctx context.Context) (bool, error) {
		var problem error
		chosen, problem = firstAPIServer(ctx, caFile, addresses)
		if problem != nil {
			klog.ErrorS(problem, "No API server answers; add its address to --fallback-api-servers")
		}
		return problem == nil, nil
	})
	return chosen, err
}

// firstAPIServer returns the first address that has an API server's certificate from the cluster's CA.
// It only does a TLS handshake, so another program that listens on such a port gets no token.
func firstAPIServer(ctx context.Context, caFile string, addresses []string) (string, error) {
	roots, err := cert.NewPool(caFile)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	var dials sync.WaitGroup
	problems := make([]error, len(addresses))
	for i, address := range addresses {
		dials.Go(func() {
			dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: apiServerName}}
			if i == 0 {
				dialer.Config.ServerName = "" // client-go will verify the Service by its IP
			}
			conn, err := dialer.DialContext(ctx, "tcp", address)
			if err != nil {
				problems[i] = fmt.Errorf("%s: %w", address, err)
				return
			}
			conn.Close()
		})
	}
	dials.Wait()
	for i, problem := range problems {
		if problem == nil {
			return addresses[i], nil
		}
	}
	return "", errors.Join(problems...)
}
