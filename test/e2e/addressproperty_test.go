package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/api/servicekeys"
	"github.com/muster-ccm/muster/internal/serviceplan"
)

var (
	addressSeed  = flag.Uint64("address-seed", 1, "the seed of the property test of addresses")
	addressSteps = flag.Int("address-steps", 600, "its number of steps")
)

// A tenant is one cluster, with its shim and a daemon of its own on the shared etcd.
type tenant struct {
	*world
	name, config string
	shim         *shim
}

// loadBalancers returns the cluster's Services of that type by name.
func (c *tenant) loadBalancers() map[string]*v1.Service {
	list, err := c.services().List(c.Context(), metav1.ListOptions{})
	must(c, err)
	all := map[string]*v1.Service{}
	for _, s := range list.Items {
		if s.Spec.Type == v1.ServiceTypeLoadBalancer {
			all[s.Name] = &s
		}
	}
	return all
}

// The pool is too small and has no hold, so addresses change hands all the time. Every Service has the same port, so
// none may share. The seed decides what the test does. How that interleaves with the programs differs from run to run.
func TestNoAddressHasTwoOwnersAndNoneLeaks(t *testing.T) {
	const poolSize, namesInCluster = 8, 8
	t.Logf("-address-seed=%d", *addressSeed)
	random := rand.New(rand.NewPCG(*addressSeed, 0))
	prod, edge := &tenant{world: withCluster(t, currentRelease), name: "prod"}, &tenant{world: withCluster(t, oldestRelease), name: "edge"}
	prod.daemon.Kill()
	edge.daemon.Kill()
	etcd, err := prod.rig.StartEtcd(t.Context(), 1, "--unsafe-no-fsync")
	must(t, err)
	edge.daemon = prod.startReplicas([]string{"--etcd", etcd[0].URL}, []string{"--etcd", etcd[0].URL})[1]
	prod.run("address-pool", "set", "lan", "--range", fmt.Sprint("192.0.2.1-192.0.2.", poolSize), "--cluster", "*", "--hold", "0s")
	tenants := []*tenant{prod, edge}
	for _, c := range tenants {
		c.cleanUpServices()
		c.shim, c.config = c.startServiceShim(c.name)
	}

	owners := map[string]bool{}
	for step := 1; step <= *addressSteps; step++ {
		c, name := tenants[random.IntN(2)], fmt.Sprint("s", random.IntN(namesInCluster))
		request := ""
		if random.IntN(3) == 0 {
			request = fmt.Sprint("192.0.2.", 1+random.IntN(poolSize))
		}
		switch action := random.IntN(3); {
		case c.loadBalancers()[name] == nil:
			c.expose(name, asksFor(request))
		case action == 0:
			c.deleteService(name)
		case action == 1:
			c.deleteService(name)
			c.expose(name, asksFor(request))
		default:
			c.request(name, request)
		}
		switch step % 150 {
		case 40:
			c.daemon.Kill()
		case 50:
			for _, c := range tenants {
				if !c.daemon.Running() {
					must(t, c.daemon.Start(t.Context()))
				}
			}
		case 110:
			c.shim.Kill()
			c.shim = c.startShimWith(c.config, "--leader-elect=false")
		}
		for line := range checkOneOwner(t, prod, edge) {
			owners[line] = true
		}
		if step%30 == 0 {
			prod.await(func() error { return checkSettled(prod, edge, poolSize) })
		}
	}

	for _, c := range tenants {
		for name := range c.loadBalancers() {
			c.deleteService(name)
		}
	}
	prod.awaitAllocated()
	t.Logf("%d different pairs of an address and a Service", len(owners))
	if len(owners) < 3*poolSize {
		t.Errorf("too few addresses have changed hands")
	}
}

// checkOneOwner returns "IP CLUSTER NAME" for every address. The two clusters cannot be read at one instant, so it reads
// the first before and after the second, and takes only the Services that have not changed in between.
func checkOneOwner(t *testing.T, first, second *tenant) map[string]bool {
	t.Helper()
	before, between, after := first.loadBalancers(), second.loadBalancers(), first.loadBalancers()
	maps.DeleteFunc(after, func(name string, s *v1.Service) bool {
		return before[name] == nil || before[name].ResourceVersion != s.ResourceVersion
	})
	owners, lines := map[string]string{}, map[string]bool{}
	for cluster, services := range map[string]map[string]*v1.Service{first.name: after, second.name: between} {
		for name, s := range services {
			for _, ip := range serviceplan.Addresses(s) {
				if owners[ip] != "" {
					t.Fatalf("%s belongs to %s and to %s %s", ip, owners[ip], cluster, name)
				}
				owners[ip] = cluster + " " + name
				lines[ip+" "+owners[ip]] = true
			}
		}
	}
	return lines
}

// checkSettled passes once both daemons have exactly the addresses in use, and no Service waits for one that is free.
func checkSettled(prod, edge *tenant, poolSize int) error {
	var inUse, wanted []string
	taken := map[string]bool{}
	for _, c := range []*tenant{prod, edge} {
		for name, s := range c.loadBalancers() {
			ip, request := ipsOf(s), s.Annotations[servicekeys.Addresses]
			if ip != "" {
				inUse, taken[ip] = append(inUse, ip+" "+c.name+" "+name), true
			}
			if ip == "" || request != "" && request != ip {
				wanted = append(wanted, request)
			}
		}
	}
	slices.Sort(inUse)
	for _, request := range wanted {
		if request == "" && len(taken) < poolSize || request != "" && !taken[request] {
			return fmt.Errorf("a Service waits for %q, though only these are in use: %q", request, inUse)
		}
	}
	for _, c := range []*tenant{prod, edge} {
		if got := c.allocated(); !slices.Equal(got, inUse) {
			return fmt.Errorf("the daemon has %q, and the clusters %q", got, inUse)
		}
	}
	return nil
}
