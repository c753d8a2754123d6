package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/api/servicekeys"
	"github.com/muster-ccm/muster/internal/testing/rig"
)

func TestServicesGetAddressesWithTheChartsRights(t *testing.T) {
	for _, release := range []string{oldestRelease, currentRelease} {
		t.Run(release, func(t *testing.T) {
			w := withOwnCluster(t, release)
			w.shell(`
				muster token create --role ccm --cluster prod -o cloud-config > cloud-config.yaml
				kubectl -n kube-system create secret generic muster-cloud-config --from-file=cloud-config.yaml
				helm install muster deploy/chart -n kube-system --set config.loadBalancers.enabled=true
				kubectl create namespace shop
				kubectl -n shop create service loadbalancer web --tcp 80`)
			s := w.startInstalledShim()
			w.awaitEvent("web", "NoAddressPool", "muster address-pool set")
			w.run("address-pool", "set", "lan", "--range", "192.0.2.130,2001:db8::/64", "--cluster", "prod", "--hold", "1s")
			if event := w.awaitEvent("web", "AddressAssigned", "192.0.2.130 from the address pool lan"); event.Namespace != "shop" {
				t.Errorf("the Event is in %s", event.Namespace)
			}

			dualStack := func(policy v1.IPFamilyPolicy) func(*v1.Service) {
				return func(s *v1.Service) { s.Spec.IPFamilyPolicy = &policy }
			}
			w.expose("requires", dualStack(v1.IPFamilyPolicyRequireDualStack))
			w.awaitService("requires", "AddressPoolFull", "")
			w.expose("prefers", dualStack(v1.IPFamilyPolicyPreferDualStack))
			w.awaitAddress("prefers", "2001:db8::")
			w.patchService("prefers", `{"spec": {"type": "ClusterIP"}}`)
			w.awaitService("prefers", "", "")

			w.shell("kubectl -n shop delete service web")
			ips := strings.Fields(w.awaitAddress("requires", "192.0.2.130 2001:db8::"))
			w.awaitAllocated(ips[0]+" prod requires", ips[1]+" prod requires")
			w.neverForbidden(s)
		})
	}
}

func TestTheLifeOfServices(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.cleanUpServices()
	for name, ip := range map[string]string{"adopted": "192.0.2.130", "foreign": "198.51.100.1"} {
		w.expose(name)
		w.writeAddress(name, ip)
	}
	foreign := w.service("foreign")
	classed := w.expose("classed", func(s *v1.Service) { s.Spec.LoadBalancerClass = new("example.com/other") })
	w.run("address-pool", "set", "lan", "--range", "192.0.2.130-192.0.2.139", "--cluster", "prod", "--start-paused")
	preview := w.shell("kubectl get services -A -o json | muster explain - --cluster prod")
	if !regexp.MustCompile(`default/adopted +Kept +192.0.2.130`).MatchString(preview) {
		t.Errorf("explain prints:\n%s", preview)
	}
	s, _ := w.startServiceShim("prod")

	w.subtest("a paused pool adopts, and hands out nothing", func(w *world) {
		w.awaitAddress("adopted", "192.0.2.130")
		w.expose("web", asksFor("192.0.2.131"))
		w.awaitEvent("web", "AddressPoolPaused", "muster address-pool resume lan")
		w.awaitMetric(s, `muster_ccm_services{outcome="Waiting"}`, 1)
		w.run("address-pool", "resume", "lan")
		w.awaitAddress("web", "192.0.2.131")
	})
	w.subtest("a Service that is made again gets its old address", func(w *world) {
		w.deleteService("web")
		w.awaitAllocated("192.0.2.130 prod adopted")
		w.expose("web")
		w.awaitAddress("web", "192.0.2.131")
	})
	w.subtest("a new request moves it, and frees the old address", func(w *world) {
		w.request("web", "192.0.2.132")
		w.awaitAddress("web", "192.0.2.132")
		w.awaitAllocated("192.0.2.130 prod adopted", "192.0.2.132 prod web")
	})
	w.subtest("a Service shares once it has no port in common", func(w *world) {
		w.expose("tls", asksFor("192.0.2.132"))
		w.awaitEvent("tls", "AddressTaken", "both have TCP/80")
		w.patchService("web", `{"spec": {"ports": [{"port": 8080}]}}`)
		w.awaitAddress("tls", "192.0.2.132")
		if ports := w.service("web").Status.LoadBalancer.Ingress[0].Ports; len(ports) != 1 || ports[0].Port != 8080 {
			w.Errorf("the status has the ports %v", ports)
		}
	})
	w.subtest("a machine on a Service's address is a conflict until it is corrected", func(w *world) {
		if reply := w.rest("PUT", "/v1/instances/n1", `{"addresses": [{"address": "192.0.2.130"}]}`); !strings.Contains(reply, "the Service default/adopted") {
			w.Errorf("the reply has no warning: %s", reply)
		}
		w.awaitService("adopted", "AddressConflict", "192.0.2.130")
		w.awaitMetric(s, `muster_ccm_services{outcome="Conflict"}`, 1)
		if metrics := w.rest("GET", "/metrics", ""); !strings.Contains(metrics, "\nmuster_address_conflicts 1\n") {
			w.Error("the daemon's metrics show no conflict")
		}
		w.run("set", "n1", "--ip", "192.0.2.1")
		w.awaitAddress("adopted", "192.0.2.130")
	})
	w.subtest("a cleared status is repaired, but not for ever", func(w *world) {
		const cleared = `{"status": {"loadBalancer": {"ingress": null}}}`
		for range 5 {
			w.patchService("adopted", cleared, "status")
			w.awaitAddress("adopted", "192.0.2.130")
		}
		w.patchService("adopted", cleared, "status")
		w.awaitEvent("adopted", "StatusContested", "turn off the other allocator")
		if ips := ipsOf(w.service("adopted")); ips != "" {
			w.Errorf("it was given %s again", ips)
		}
	})

	for _, before := range []*v1.Service{foreign, classed} {
		if after := w.service(before.Name); after.ResourceVersion != before.ResourceVersion {
			t.Errorf("%s was written to: %v", before.Name, after)
		}
	}
	if history := w.run("history", "--automatic"); !strings.Contains(history, "claimed the address 192.0.2.130") {
		t.Errorf("the change log has:\n%s", history)
	}
	if size := w.metric(s, `muster_ccm_address_pool_size{family="IPv4",pool="lan"}`); size != 10 {
		t.Errorf("the pool's size is %v", size)
	}
}

func TestNoOutageOrOldBackupMovesAnAddress(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	w.startControl("kube-controller-manager", "--controllers=namespace")
	w.run("address-pool", "set", "lan", "--range", "192.0.2.130-192.0.2.131", "--cluster", "prod", "--hold", "0s")
	s, _ := w.startServiceShim("prod")
	w.expose("old", asksFor("192.0.2.130"))
	w.expose("deleted", asksFor("192.0.2.131"))
	w.awaitAllocated("192.0.2.130 prod old", "192.0.2.131 prod deleted")
	w.run("backup", "old.backup")
	oldDisk := w.copyOfData()

	// After the backup, an address changes hands, and the pool grows.
	w.deleteService("deleted")
	w.expose("heir")
	w.awaitAddress("heir", "192.0.2.131")
	w.run("address-pool", "set", "lan", "--add-range", "192.0.2.140")
	w.expose("later", func(s *v1.Service) { s.Annotations[servicekeys.Pool] = "lan" })
	w.awaitAddress("later", "192.0.2.140")
	w.run("address-pool", "set", "lan", "--add-range", "192.0.2.150")
	w.shell("kubectl create namespace doomed; kubectl -n doomed create service loadbalancer web --tcp 80")
	w.awaitEvent("web", "AddressAssigned")
	check := w.neverMoves()
	inUse := []string{"192.0.2.130 prod old", "192.0.2.131 prod heir"}

	w.daemon.Kill()
	w.expose("waits")
	w.awaitService("waits", "InventoryUnavailable", "")
	w.shell("kubectl delete namespace doomed --timeout 2m")
	must(t, w.daemon.Start(t.Context()))
	w.awaitAddress("waits", "192.0.2.150")
	w.daemon.Kill()
	w.deleteService("waits")

	w.expose("new")
	w.restartOn(oldDisk) // nothing is paused, so only the round of claims protects the heir
	w.awaitAllocated(inUse...)
	w.awaitService("later", "AddressNotInPool", "192.0.2.140")
	w.awaitService("new", "AddressPoolFull", "")

	restored := filepath.Join(t.TempDir(), "restored")
	if output, err := w.muster("", "restore", "old.backup", "--data-dir", restored); err != nil || !strings.Contains(output, "address pool is paused") {
		t.Fatalf("%v: %s", err, output)
	}
	copyFile(w, w.daemon.TokenFile(), filepath.Join(restored, filepath.Base(w.daemon.TokenFile())))
	w.restartOn(restored)
	w.awaitService("new", "AddressPoolPaused", "")
	w.awaitAllocated(inUse...)
	w.run("address-pool", "set", "lan", "--add-range", "192.0.2.160-192.0.2.169")
	w.run("address-pool", "resume", "lan")
	w.awaitAddress("new", "192.0.2.16")
	w.deleteService("new")

	w.daemon.Kill()
	s.Kill()
	must(t, os.RemoveAll(w.daemon.DataDir))
	must(t, w.daemon.Start(t.Context()))
	w.startServiceShim("prod")
	w.awaitService("old", "AddressNotInPool", "192.0.2.130")
	w.awaitService("heir", "AddressNotInPool", "192.0.2.131")
	w.run("address-pool", "set", "lan", "--range", "192.0.2.128/26", "--cluster", "prod", "--start-paused")
	w.awaitAllocated(append(inUse, "192.0.2.140 prod later")...)
	w.awaitAddress("later", "192.0.2.140")
	check()
}

func TestOneOversizedObjectHoldsUpNoOther(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	huge := strings.Repeat("x", 1100<<10)
	w.expose("huge", func(s *v1.Service) { s.Spec.LoadBalancerIP = huge })
	w.writeAddress("huge", "192.0.2.130")
	w.expose("new")
	hugeID, hugeUUID := rig.NewNode("huge-id"), rig.NewNode("huge-uuid")
	hugeID.Spec.ProviderID, hugeUUID.Status.NodeInfo.SystemUUID = "muster://"+huge, huge
	for _, node := range []*v1.Node{hugeID, hugeUUID, rig.NewNode("n1")} {
		_, err := w.cluster.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
		must(t, err)
	}
	w.run("add", "n1", "--ip", "192.0.2.1", "--cluster", "prod")
	w.run("address-pool", "set", "lan", "--range", "192.0.2.130-192.0.2.131", "--cluster", "prod")
	w.startServiceShim("prod")

	w.awaitService("huge", "InvalidAddressRequest", "192.0.2.130")
	w.awaitAllocated("192.0.2.130 prod huge", "192.0.2.131 prod new")
	w.await(func() error {
		reported := w.rest("GET", "/v1/nodes", "")
		return unless(strings.Count(reported, `"huge-`) == 2 && strings.Contains(reported, "MANAGED"), "the reports are %.2000s", reported)
	})
}

func TestAPoolWaitsForAnotherClustersClaims(t *testing.T) {
	prod, edge := withOwnCluster(t, currentRelease), withCluster(t, oldestRelease)
	edge.cleanUpServices()
	edge.daemon.Kill()
	edge.daemon = prod.daemon
	prod.startServiceShim("prod")
	config, err := edge.daemon.CloudConfig(t.Context(), "edge")
	must(t, err)
	onlyNodes := edge.startShimWith(config, "--leader-elect=false")
	prod.await(func() error {
		clusters := prod.rest("GET", "/v1/clusters", "")
		return unless(strings.Contains(clusters, `"edge"`), "the clusters are %s", clusters)
	})
	prod.run("address-pool", "set", "lan", "--range", "192.0.2.130-192.0.2.131", "--cluster", "prod,edge")
	prod.expose("first")
	prod.awaitService("first", "AddressPoolNotReady", "")
	if status, _ := prod.muster("", "status"); !strings.Contains(status, "waits for the addresses in use in edge") {
		t.Errorf("the status is:\n%s", status)
	}

	onlyNodes.Kill()
	edge.startShimWith(config+withLoadBalancers, "--leader-elect=false") // it has no Service, and says so
	prod.awaitAddress("first", "192.0.2.13")
}

func TestThePolicyForKubeVIPLeavesOneWayToAskForAnAddress(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	w.expose("adopted", func(s *v1.Service) {
		s.Spec.LoadBalancerIP, s.Annotations["kube-vip.io/loadbalancerIPs"] = "192.0.2.130", "192.0.2.130"
		s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyLocal
	})
	w.expose("internal", func(s *v1.Service) { s.Spec = v1.ServiceSpec{Ports: s.Spec.Ports, LoadBalancerIP: "192.0.2.1"} })
	w.shell("kubectl apply -f deploy/load-balancers/kube-vip/policy.yaml")
	refuses := func(name, patch, words string, subresource ...string) {
		t.Helper()
		w.await(func() error {
			dryRun := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
			_, err := w.services().Patch(t.Context(), name, types.MergePatchType, []byte(patch), dryRun, subresource...)
			return unless(err != nil && strings.Contains(err.Error(), words), "%s: got %v, want %q", patch, err, words)
		})
	}
	refuses("adopted", `{"spec": {"loadBalancerIP": "192.0.2.1"}}`, "not with spec.loadBalancerIP")
	refuses("internal", `{"spec": {"type": "LoadBalancer"}}`, "not with spec.loadBalancerIP")
	w.expose("plain")
	w.expose("asks", asksFor("192.0.2.131"))
	for _, name := range []string{"adopted", "plain"} {
		const annotate = `{"metadata": {"annotations": {%q: %q}}}`
		refuses(name, fmt.Sprintf(annotate, "kube-vip.io/loadbalancerIPs", "192.0.2.1"), "not with kube-vip.io")
		refuses(name, fmt.Sprintf(annotate, "kube-vip.io/loadbalancerIPs", "192.0.2.1"), "not with kube-vip.io", "status")
		refuses(name, fmt.Sprintf(annotate, "kube-vip.io/forcePerServiceElection", "true"), "one Node must announce")
		w.patchService(name, fmt.Sprintf(annotate, "kube-vip.io/vipHost", "n1"))
		w.writeAddress(name, "192.0.2.130")
	}
	refuses("plain", `{"spec": {"externalTrafficPolicy": "Local"}}`, "use the externalTrafficPolicy Cluster")
	created := rig.NewService("created")
	created.Spec.LoadBalancerIP = "192.0.2.1"
	if _, err := w.services().Create(t.Context(), created, metav1.CreateOptions{}); err == nil {
		t.Error("a new Service may have a spec.loadBalancerIP")
	}
}
