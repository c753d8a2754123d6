package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func dataDir() string { return inState("muster") }

func (r *rack) startDaemon(ctx context.Context) error {
	r.daemon = r.rig.NewDaemon(
		"--grpc-listen", ":"+grpcPort, "--http-listen", ":"+httpPort, "--boot-listen", bootAddress,
		"--tls-san", serverIP, "--bmc-credentials", inState(bmcCredentials))
	r.daemon.Program, r.daemon.DataDir, r.daemon.HTTPAddr = built("muster"), dataDir(), "127.0.0.1:"+httpPort
	return r.daemon.Start(ctx)
}

// startShim installs the chart, and does a kubelet's work for its Deployment: it runs the container's command, with the
// Secret's files and the ServiceAccount's token. So the shim has only the rights that the chart gives it.
func (r *rack) startShim(ctx context.Context) error {
	config := inState("cloud-config.yaml")
	if _, err := once(ctx, config, "token", "create", "shim", "--role", "ccm", "--cluster", cluster, "-o", "cloud-config"); err != nil {
		return err
	}
	if err := applyCreated(ctx, "-n", "kube-system", "secret", "generic", "muster-cloud-config", "--from-file", config); err != nil {
		return err
	}
	helm, err := rig.Tool("helm")
	if err != nil {
		return err
	}
	manifest, err := output(ctx, helm, "template", "muster", "deploy/chart", "-n", "kube-system", "-f", inSource("values.yaml"))
	if err != nil {
		return err
	}
	if err := apply(ctx, manifest); err != nil {
		return err
	}
	args, err := shimArgs(ctx)
	if err != nil {
		return err
	}
	if err := r.runShim(ctx, args); err != nil {
		return err
	}
	return r.shim.Await(ctx, func() error {
		return unless(strings.Contains(strings.ToLower(r.shim.Log()), "successfully acquired lease"), "it is not the leader")
	})
}

func shimArgs(ctx context.Context) ([]string, error) {
	kube, err := rig.Connect(kubeconfig())
	if err != nil {
		return nil, err
	}
	deployment, err := kube.AppsV1().Deployments("kube-system").Get(ctx, "muster-ccm", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	pod := deployment.Spec.Template.Spec
	token, err := kubectl(ctx, "-n", "kube-system", "create", "token", pod.ServiceAccountName, "--duration=8760h")
	if err != nil {
		return nil, err
	}
	file := inState("shim.kubeconfig")
	args := []string{"--kubeconfig=" + file, "--authentication-kubeconfig=" + file, "--authorization-kubeconfig=" + file}
	for _, arg := range pod.Containers[0].Args {
		args = append(args, strings.Replace(arg, "=/etc/muster/", "="+inState()+"/", 1))
	}
	return args, writeKubeconfig(file, &clientcmdapi.AuthInfo{Token: strings.TrimSpace(token)})
}

// runShim starts the shim again if it exits by itself, as it does when a busy host makes it lose its lease.
func (r *rack) runShim(ctx context.Context, args []string) error {
	shim, err := r.rig.Start(built("muster-ccm"), args...)
	if err != nil {
		return err
	}
	r.shim = shim
	go func() {
		exit := shim.Wait()
		time.Sleep(10 * time.Second)
		r.restarting.Lock()
		defer r.restarting.Unlock()
		if r.shim != shim || ctx.Err() != nil {
			return
		}
		say("The shim has exited (%v), and is started again:\n%s", exit, shim.Tail(5))
		if err := r.runShim(ctx, args); err != nil {
			say("%v", err)
		}
	}()
	return nil
}

const reloadSocket = stateDir + "/reload.socket"

// serveReloads restarts the daemon and the shim for each request. The machines keep running.
func (r *rack) serveReloads(ctx context.Context) error {
	_ = os.Remove(reloadSocket) // a kept lab has left it
	listener, err := net.Listen("unix", reloadSocket)
	if err != nil {
		return err
	}
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { //nolint:errcheck // ends with the lab
		if err := step("Restarting the daemon and the shim", func() error { return r.restartMuster(ctx) }); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
	return nil
}

func (r *rack) restartMuster(ctx context.Context) error {
	r.restarting.Lock()
	defer r.restarting.Unlock()
	_ = r.shim.Stop() // either may have failed, which is a reason to reload
	_ = r.daemon.Stop()
	if err := r.daemon.Start(ctx); err != nil {
		return err
	}
	return r.startShim(ctx)
}

func reload(ctx context.Context) error {
	if !exists(inState("env")) {
		return errNotRunning
	}
	if err := step("Building muster and muster-ccm", build); err != nil {
		return err
	}
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", reloadSocket) }
	return step("Restarting them", func() error {
		_, err := rig.Fetch(ctx, &http.Client{Transport: &http.Transport{DialContext: dial}}, http.MethodPost, "http://lab/", "")
		return err
	})
}

// once runs a muster command that prints a secret, unless a kept lab has its output in the file already.
func once(ctx context.Context, file string, args ...string) (string, error) {
	kept, err := os.ReadFile(file)
	if !errors.Is(err, os.ErrNotExist) {
		return string(kept), err
	}
	secret, err := show(ctx, args...)
	if err != nil {
		return "", fmt.Errorf("%s: %w", file, err)
	}
	return secret, os.WriteFile(file, []byte(secret), 0o600)
}
