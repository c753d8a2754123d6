package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const (
	manyServices = 2000
	serviceRange = "10.200.0.0/16"
	// rest is longer than the minute after which the shim looks at anything again by itself.
	rest = 70 * time.Second
)

// services measures how soon a new Service shows its address, and what the shim writes once every Service has one.
func (b *bench) services() {
	inv := b.newInventory()
	c := must(b.StartCluster(b.ctx, release))
	b.createServices(inv, c)
	services := c.CoreV1().Services(metav1.NamespaceDefault)
	changed := b.watchServices(c)
	defer changed.Stop()
	must(b.StartShim(c.Kubeconfig, must(inv.CloudConfig(b.ctx, cluster))+"loadBalancers: {enabled: true}\n"))
	awaitOwnAddresses(changed)
	awaitAddresses(b, c)

	// Each time runs from the API server's answer to the create, until a watch shows the address.
	latency := func(s *v1.Service, after func()) float64 {
		time.Sleep(10 * time.Millisecond) // let the previous Service's Event and release finish
		must(services.Create(b.ctx, s, metav1.CreateOptions{}))
		took := timed(func() {
			after()
			awaitService(changed, func(seen *v1.Service) bool { return seen.Name == s.Name && len(seen.Status.LoadBalancer.Ingress) > 0 })
		})
		time.Sleep(5 * time.Millisecond)
		check(services.Delete(b.ctx, s.Name, metav1.DeleteOptions{}))
		return 1000 * took.value
	}
	var viaShim, direct []float64
	for n := range changes {
		viaShim = append(viaShim, latency(rig.NewService(fmt.Sprint("new", n)), func() {}))
		other := rig.NewService(fmt.Sprint("direct", n))
		other.Spec.LoadBalancerClass = new("example.com/other")
		direct = append(direct, latency(other, func() {
			patch := []byte(`{"status": {"loadBalancer": {"ingress": [{"ip": "198.51.100.1"}]}}}`)
			must(services.Patch(b.ctx, other.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"))
		}))
	}
	b.compare("A new Service shows its address, p99", measurement{percentile(viaShim, 99), " ms"},
		"a direct status patch", measurement{percentile(direct, 99), " ms"}, atMost(3))
	b.addValue("the same, median", measurement{percentile(viaShim, 50), " ms"})

	// The API server counts the writes, so the figure does not depend on the shim's own.
	progress("Resting for %v, with a restart of the daemon", rest)
	time.Sleep(time.Second)
	before := countWrites(b, c)
	inv.restart()
	time.Sleep(rest)
	b.addWithTarget("Writes to Services and Events at rest", measurement{countWrites(b, c) - before, ""}, atMost(0))
}

// createServices makes many Services that wait for an address, and a pool for them.
func (b *bench) createServices(inv *inventory, c *rig.Cluster) {
	inv.addAddressPool()
	b.createWaitingServices(c)
}

func (inv *inventory) addAddressPool() {
	inv.muster("", "address-pool", "set", "lan", "--range", serviceRange, "--cluster", cluster)
}

func (b *bench) createWaitingServices(c *rig.Cluster) {
	progress("Creating %d Services", manyServices)
	runParallel(manyServices, func(n int) error {
		_, err := c.CoreV1().Services(metav1.NamespaceDefault).Create(b.ctx, rig.NewService(fmt.Sprint("s", n)), metav1.CreateOptions{})
		return err
	})
}

// watchServices shows the changes from now on.
func (b *bench) watchServices(c *rig.Cluster) watch.Interface {
	services := c.CoreV1().Services(metav1.NamespaceDefault)
	list := must(services.List(b.ctx, metav1.ListOptions{Limit: 1}))
	return must(services.Watch(b.ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion}))
}

// awaitOwnAddresses waits until each waiting Service has an address, and checks that it is of the pool and not shared.
func awaitOwnAddresses(changed watch.Interface) {
	pool := netip.MustParsePrefix(serviceRange)
	owners, served := map[string]string{}, map[string]bool{}
	awaitService(changed, func(s *v1.Service) bool {
		for _, ingress := range s.Status.LoadBalancer.Ingress {
			if !pool.Contains(must(netip.ParseAddr(ingress.IP))) {
				check(fmt.Errorf("the Service %s has %s, which is not in the pool", s.Name, ingress.IP))
			}
			if owner := owners[ingress.IP]; owner != "" && owner != s.Name {
				check(fmt.Errorf("the Services %s and %s both have %s", owner, s.Name, ingress.IP))
			}
			owners[ingress.IP], served[s.Name] = s.Name, true
		}
		return len(served) == manyServices
	})
}

// awaitAddresses waits for each Service's Event about its address, which is the shim's last write for it.
func awaitAddresses(b *bench, c *rig.Cluster) {
	assigned := metav1.ListOptions{FieldSelector: "reason=AddressAssigned"}
	ctx, cancel := context.WithTimeout(b.ctx, 10*time.Minute)
	defer cancel()
	events := must(c.CoreV1().Events(metav1.NamespaceDefault).Watch(ctx, assigned))
	served := map[string]bool{}
	for seen := range events.ResultChan() {
		if event, ok := seen.Object.(*v1.Event); ok {
			served[event.InvolvedObject.Name] = true
		}
		if len(served) == manyServices {
			return
		}
	}
	check(fmt.Errorf("only %d Services have the Event of their address", len(served)))
}

func awaitService(changed watch.Interface, done func(*v1.Service) bool) {
	for {
		select {
		case event := <-changed.ResultChan():
			s, ok := event.Object.(*v1.Service)
			if !ok {
				check(fmt.Errorf("the watch on Services has ended: %v", event.Object))
			} else if done(s) {
				return
			}
		case <-time.After(time.Minute):
			check(errors.New("no Service has changed for a minute"))
		}
	}
}

var writeCounts = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(?:services|events)".*verb="(?:PATCH|PUT|POST)".*\} (\S+)$`)

func countWrites(b *bench, c *rig.Cluster) (sum float64) {
	metrics := must(c.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(b.ctx))
	for _, match := range writeCounts.FindAllSubmatch(metrics, -1) {
		sum += must(strconv.ParseFloat(string(match[1]), 64))
	}
	if sum == 0 {
		check(errors.New("the API server's metrics show no write at all"))
	}
	return sum
}
