package e2e

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// forward passes connections on to a target until the test ends, as a Node's own load balancer does.
func forward(t testing.TB, address, target string) {
	listener, err := net.Listen("tcp", address)
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either side may hang up
		to.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			go relay(client, server)
			go relay(server, client)
		}
	}()
}

// The kubernetes Service does not answer, and the API server is only where a distribution puts it on the Node.
func TestTheManifestsShimFindsEachDistributionsAPIServer(t *testing.T) {
	if !inNamespaces(t, "kubectl", "kube-apiserver", "test/etcd", "cmd/muster", "cmd/muster-ccm") {
		return
	}
	w := withOwnCluster(t, currentRelease)
	setUp(t, "mount -t tmpfs none /var/run")
	w.shell(`
		muster token create --role ccm --cluster prod -o cloud-config > cloud-config.yaml
		kubectl apply -f deploy/muster.yaml
		account=/var/run/secrets/kubernetes.io/serviceaccount
		install -D ` + w.cluster.CAFile() + ` $account/ca.crt
		kubectl -n kube-system create token muster-ccm > $account/token`)
	program, err := rig.Build("cmd/muster-ccm")
	must(t, err)
	command := slices.Concat(
		[]string{"KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=1", "TMPDIR=" + w.rig.Dir, program},
		w.installedPod().Spec.Containers[0].Args,
		[]string{"--cloud-config=cloud-config.yaml", "--leader-elect=false"})

	for i, c := range []struct{ where, address string }{
		{"a control plane, or an RKE2 agent", "127.0.0.1:6443"},
		{"an RKE2 agent with IPv6", "[::1]:6443"},
		{"a k3s agent", "127.0.0.1:6444"},
		{"a k3s agent with IPv6", "[::1]:6444"},
		{"a k0s worker", "127.0.0.1:7443"},
		{"a k0s worker whose localhost is IPv6", "[::1]:7443"},
		{"Talos", "127.0.0.1:7445"},
		{"kOps", "127.0.0.1:443"},
	} {
		w.subtest(c.where, func(w *world) {
			forward(w, c.address, w.cluster.Address())
			shim, err := w.rig.Start("env", command...)
			must(w, err)
			defer shim.Kill()

			name := fmt.Sprint("n", i)
			w.register(`{"name": %q, "addresses": [{"address": "192.0.2.%d"}]}`, name, i+1)
			w.join(name)
			must(w, shim.Await(w.Context(), func() error {
				if log := shim.Log(); strings.Contains(log, "No API server answers") && !strings.Contains(log, c.address) {
					w.Fatalf("%s was not tried", c.address)
				}
				return unless(rig.Initialised(w.node(name)), "%s was not initialised", name)
			}))
		})
	}
}
