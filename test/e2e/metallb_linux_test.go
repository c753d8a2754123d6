package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const bridgeAddress = "192.0.2.1"

// An announcer is one cluster with MetalLB. Each of its two Nodes is a network namespace on the bridge, with a speaker.
type announcer struct {
	*world
	name string
	// macs are those of its Nodes.
	macs []string
}

func (a *announcer) installMetalLB(t *testing.T, number int) {
	a.writeFile("fixtures.yaml", `
{apiVersion: v1, kind: Namespace, metadata: {name: metallb-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: metallb-system}}`)
	a.shell(fmt.Sprintf(`
		kubectl create -f %q -f fixtures.yaml
		kubectl wait --for condition=established crd --all
		kubectl -n metallb-system run speaker --image unused
		kubectl -n metallb-system run controller --image unused
		kubectl apply -f deploy/load-balancers/metallb/announce.yaml`, filepath.Join(rig.Root(), "metallb-crds.yaml")))

	relay, err := rig.StartRelayOn(bridgeAddress, a.cluster.Address())
	must(t, err)
	t.Cleanup(func() { relay.Close() })
	config, err := clientcmd.LoadFromFile(a.cluster.Kubeconfig)
	must(t, err)
	config.Clusters["rig"].Server, config.Clusters["rig"].TLSServerName = "https://"+relay.Addr().String(), "127.0.0.1"
	kubeconfig := filepath.Join(a.rig.Dir, "from-the-bridge")
	must(t, clientcmd.WriteToFile(*config, kubeconfig))

	for i := range 2 {
		node, ip, mac := fmt.Sprint(a.name, i), fmt.Sprintf("192.0.2.%d%d", number, i), fmt.Sprintf("00:00:5e:00:53:%d%d", number, i)
		within := "nsenter --net=/run/netns/" + node + " "
		setUp(t, "ip netns add "+node, fmt.Sprintf("ip link add %s type veth peer name uplink address %s netns %[1]s", node, mac),
			"ip link set "+node+" master lan up", within+"ip address add "+ip+"/24 dev uplink", within+"ip link set uplink up",
			within+"ip link set lo up")
		a.macs = append(a.macs, mac)
		a.join(node, running(ip), ready)
		a.startMetalLB(kubeconfig, strings.Fields(within), "speaker", "--node-name="+node)
	}
}

func (a *announcer) startMetalLB(kubeconfig string, wrapper []string, name string, args ...string) *rig.Process {
	program, err := rig.Tool(name)
	must(a, err)
	_, port, _ := strings.Cut(rig.FreeAddress(), ":")
	p, err := a.rig.Start("env", slices.Concat([]string{"KUBECONFIG=" + kubeconfig}, wrapper,
		[]string{program, "--namespace=metallb-system", "--pod-name=" + name, "--port=0", "--health-probe-port=" + port}, args)...)
	must(a, err)
	return p
}

func (a *announcer) startAllocator() *rig.Process {
	return a.startMetalLB(a.cluster.Kubeconfig, nil, "controller", "--webhook-mode=disabled")
}

// serve makes a Service with a ready endpoint, without which a speaker does not announce it.
func (a *announcer) serve(name string, edits ...func(*v1.Service)) {
	a.expose(name, edits...)
	_, err := a.cluster.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Create(a.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"10.244.0.1"}, NodeName: new(a.name + "0"), Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
	}, metav1.CreateOptions{})
	must(a, err)
}

// whoHas broadcasts two ARP requests on the bridge, and returns each MAC that answers.
func whoHas(ip string) []string {
	output, _ := exec.Command("arping", "-b", "-c", "2", "-I", "lan", ip).Output() // it fails if none does
	macs := regexp.MustCompile(`(?i)(?:[0-9a-f]{2}:){5}[0-9a-f]{2}`).FindAllString(strings.ToLower(string(output)), -1)
	slices.Sort(macs)
	return slices.Compact(macs)
}

// awaitAnnounced waits until exactly one MAC answers for each address, and that is a Node of the address's cluster.
func (w *world) awaitAnnounced(owners map[string]*announcer) {
	w.Helper()
	w.await(func() error {
		var group errgroup.Group
		for ip, a := range owners {
			group.Go(func() error {
				macs := whoHas(ip)
				return unless(len(macs) == 1 && slices.Contains(a.macs, macs[0]), "%s of %s is answered by %v", ip, a.name, macs)
			})
		}
		return group.Wait()
	})
}

func TestTwoClustersShareAPoolThatMetalLBAnnounces(t *testing.T) {
	need(t, "arping", "nsenter")
	var files []string
	if !withinNamespaces() {
		for _, name := range []string{"speaker", "controller"} {
			program, err := rig.Tool(name)
			must(t, err)
			files = append(files, program)
		}
		files = append(files, filepath.Join(filepath.Dir(files[0]), "metallb-crds.yaml"))
	}
	if !inNamespaces(t, append(files, "cmd/muster", "cmd/muster-ccm", "test/etcd", "kube-apiserver", "kubectl")...) {
		return
	}
	setUp(t, "mount -t tmpfs none /run", "ip link add lan type bridge", "ip address add "+bridgeAddress+"/24 dev lan", "ip link set lan up")
	prod, edge := &announcer{world: withOwnCluster(t, currentRelease), name: "prod"}, &announcer{world: withOwnCluster(t, currentRelease), name: "edge"}
	edge.daemon.Kill()
	edge.daemon = prod.daemon
	prod.installMetalLB(t, 1)
	edge.installMetalLB(t, 2)

	// prod begins with MetalLB's own allocator, and moves by the guide.
	const autoAssign = `kubectl -n metallb-system patch ipaddresspool muster --type merge -p '{"spec": {"autoAssign": %v}}'`
	prod.shell(fmt.Sprintf(autoAssign, true))
	allocator := prod.startAllocator()
	prod.serve("old")
	owners := map[string]*announcer{prod.awaitService("old", "", "192.0.2."): prod}
	check := prod.neverMoves()
	steps := prod.commandsIn("docs/guides/load-balancers.md", "Moving from MetalLB's own pools")
	prod.shell(steps[0])
	prodShim, _ := prod.startServiceShim("prod")
	edgeShim, _ := edge.startServiceShim("edge")
	prod.awaitAddress("old", "192.0.2.")
	prod.shell(fmt.Sprintf(autoAssign, false))
	allocator.Kill()
	prod.shell(steps[len(steps)-1])

	add := func(names ...string) {
		t.Helper()
		for _, name := range names {
			for _, a := range []*announcer{prod, edge} {
				a.serve(name)
				ip := a.awaitAddress(name, "192.0.2.")
				if owners[ip] != nil {
					t.Fatalf("%s is given to %s in %s, and %s has it", ip, name, a.name, owners[ip].name)
				}
				owners[ip] = a
			}
		}
		prod.awaitAnnounced(owners)
	}
	add("a", "b", "c", "d", "e")

	// MetalLB's controller removes the ports from each status. After that, neither program has anything to write.
	prod.startAllocator()
	edge.startAllocator()
	add("f", "g")
	versions := func() (all string, _ error) {
		for _, a := range []*announcer{prod, edge} {
			list, err := a.services().List(t.Context(), metav1.ListOptions{FieldSelector: "spec.type=LoadBalancer"})
			must(t, err)
			for _, s := range list.Items {
				if ingress := s.Status.LoadBalancer.Ingress; len(ingress) != 1 || len(ingress[0].Ports) > 0 || reasonOf(&s) != "AddressAssigned" {
					return "", fmt.Errorf("%s in %s has %v", s.Name, a.name, s.Status)
				}
				all += s.ResourceVersion + " "
			}
		}
		return all, nil
	}
	var atRest string
	prod.await(func() (err error) { atRest, err = versions(); return err })
	const syncs = `workqueue_work_duration_seconds_count{name="muster-load-balancers"}`
	before := []float64{prod.metric(prodShim, syncs), edge.metric(edgeShim, syncs)}
	prod.run("address-pool", "set", "lan", "--hold", "2h") // this has both shims look at every Service again
	for i, s := range []*shim{prodShim, edgeShim} {
		prod.await(func() error {
			return unless(prod.metric(s, syncs) >= before[i]+7, "the shim has not synced its Services")
		})
	}
	prod.awaitAnnounced(owners)
	if now, err := versions(); now != atRest {
		t.Errorf("a status was rewritten at rest: the versions %s became %s: %v", atRest, now, err)
	}
	check()

	// This is what muster prevents. It shows that the test would notice, and that muster reports it.
	stolen := ipsOf(prod.service("a"))
	edge.writeAddress("a", stolen)
	edge.awaitService("a", "AddressConflict", stolen)
	prod.await(func() error { return unless(len(whoHas(stolen)) == 2, "two MACs do not answer for %s", stolen) })
}
