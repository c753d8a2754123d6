package main

import (
	"context"
	"os"
	"strconv"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func kubeconfig() string     { return inState("kubeconfig") }
func pki(name string) string { return inState("kubernetes", "pki", name) }

// startControlPlane runs what kubeadm init would, as processes. Each step leaves alone what a kept lab has already.
func (r *rack) startControlPlane(ctx context.Context) error {
	if err := writeKubeadmConfig(ctx); err != nil {
		return err
	}
	if err := kubeadmPhase(ctx, "certs", "all"); err != nil {
		return err
	}
	for _, name := range []string{"super-admin", "controller-manager", "scheduler"} {
		if err := kubeadmPhase(ctx, "kubeconfig", name, "--kubeconfig-dir", inState("kubernetes")); err != nil {
			return err
		}
	}
	if err := writeKubeconfig(kubeconfig(), nil); err != nil {
		return err
	}
	if err := r.startAPIServer(ctx); err != nil {
		return err
	}
	if err := prepareForJoins(ctx); err != nil {
		return err
	}
	return r.startControllers()
}

func writeKubeadmConfig(ctx context.Context) error {
	version, err := output(ctx, kubernetesProgram("kubeadm"), "version", "-o", "short")
	if err != nil {
		return err
	}
	text, err := os.ReadFile(inSource("kubeadm.yaml"))
	if err != nil {
		return err
	}
	version, _, _ = strings.Cut(strings.TrimSpace(version), "-")
	values := map[string]string{"SERVER_IP": serverIP, "PORT": kubernetesPort, "VERSION": version, "PKI": strconv.Quote(pki(""))}
	config := os.Expand(string(text), func(name string) string { return values[name] })
	return os.WriteFile(inState("kubeadm.yaml"), []byte(config), 0o600)
}

func kubeadmPhase(ctx context.Context, args ...string) error {
	args = append([]string{"init", "phase"}, args...)
	_, err := output(ctx, kubernetesProgram("kubeadm"), append(args, "--config", inState("kubeadm.yaml"))...)
	return err
}

// writeKubeconfig writes one that works on the host too. It is for an administrator, unless another user is given.
func writeKubeconfig(path string, as *clientcmdapi.AuthInfo) error {
	config, err := clientcmd.LoadFromFile(inState("kubernetes", "super-admin.conf"))
	if err != nil {
		return err
	}
	current := config.Contexts[config.CurrentContext]
	config.Clusters[current.Cluster].Server = "https://127.0.0.1:" + kubernetesPort
	if as != nil {
		config.AuthInfos[current.AuthInfo] = as
	}
	return clientcmd.WriteToFile(*config, path)
}

func (r *rack) startAPIServer(ctx context.Context) error {
	const etcdURL = "http://127.0.0.1:2379"
	_, err := r.rig.Start(built("etcd"), "--data-dir=etcd", "--log-level=warn", "--unsafe-no-fsync",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL)
	if err != nil {
		return err
	}
	server, err := r.rig.Start(kubernetesProgram("kube-apiserver"),
		"--etcd-servers="+etcdURL, "--advertise-address="+serverIP, "--secure-port="+kubernetesPort,
		"--tls-cert-file="+pki("apiserver.crt"), "--tls-private-key-file="+pki("apiserver.key"),
		"--client-ca-file="+pki("ca.crt"), "--enable-bootstrap-token-auth",
		"--requestheader-client-ca-file="+pki("front-proxy-ca.crt"), "--requestheader-allowed-names=front-proxy-client",
		"--requestheader-username-headers=X-Remote-User",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
		"--kubelet-client-certificate="+pki("apiserver-kubelet-client.crt"),
		"--kubelet-client-key="+pki("apiserver-kubelet-client.key"), "--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=10.96.0.0/12",
		"--service-account-key-file="+pki("sa.pub"), "--service-account-signing-key-file="+pki("sa.key"),
	)
	if err != nil {
		return err
	}
	return await(ctx, "kube-apiserver", func() error {
		if !server.Running() {
			return giveUp("it has exited:\n%s", server.Tail(20))
		}
		_, err := kubectl(ctx, "get", "--raw", "/readyz")
		return err
	})
}

// prepareForJoins makes what kubeadm join reads, and the rights of joining Nodes.
func prepareForJoins(ctx context.Context) error {
	// kubeadm copies this file's server into cluster-info, so it needs the address that the Nodes reach.
	admin := "--kubeconfig=" + inState("kubernetes", "super-admin.conf")
	if err := kubeadmPhase(ctx, "upload-config", "all", admin); err != nil {
		return err
	}
	if err := kubeadmPhase(ctx, "bootstrap-token", admin); err != nil {
		return err
	}
	if _, err := kubectl(ctx, "-n", "kube-system", "delete", "secret", "bootstrap-token-unused"); err != nil {
		return err
	}
	// For kubectl logs.
	return applyCreated(ctx, "clusterrolebinding", "kubelet-api", "--clusterrole=system:kubelet-api-admin", "--user=kube-apiserver-kubelet-client")
}

func (r *rack) startControllers() error {
	_, err := r.rig.Start(kubernetesProgram("kube-controller-manager"),
		"--kubeconfig="+inState("kubernetes", "controller-manager.conf"), "--leader-elect=false", "--secure-port=0",
		"--controllers=*,bootstrapsigner,tokencleaner", "--use-service-account-credentials", "--cloud-provider=external",
		"--cluster-signing-cert-file="+pki("ca.crt"), "--cluster-signing-key-file="+pki("ca.key"),
		"--root-ca-file="+pki("ca.crt"), "--service-account-private-key-file="+pki("sa.key"),
		"--flex-volume-plugin-dir="+inState("kubernetes", "volume-plugins"), // or it makes a directory in /usr
	)
	if err != nil {
		return err
	}
	_, err = r.rig.Start(kubernetesProgram("kube-scheduler"),
		"--kubeconfig="+inState("kubernetes", "scheduler.conf"), "--leader-elect=false", "--secure-port=0")
	return err
}
