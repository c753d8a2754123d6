package main

import (
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const (
	release   = "1.34"
	manyNodes = 5000
	fewNodes  = 200
	changes   = 1000
)

// nodes compares muster-ccm with test/idle-ccm, which is upstream's framework with an idle provider. They take turns,
// and each turn gets a new API server.
func (b *bench) nodes() {
	var ours, withDefaults, withoutLimits series
	for range slowRounds {
		withDefaults.add(b.initialiseIdly(fewNodes))
		withoutLimits.add(b.initialiseIdly(manyNodes, "--kube-api-qps=2000", "--kube-api-burst=4000", "--concurrent-node-syncs=32"))

		inv := b.newInventory()
		inv.fill(manyNodes)
		config := must(inv.CloudConfig(b.ctx, cluster))
		c := b.clusterWithNewNodes(manyNodes)
		ours.add(c.initialise(func() *rig.Process { return must(c.StartShim(c.Kubeconfig, config)) }))
		c.close()
		inv.Kill()
	}
	b.compareRounds("Initialise 5,000 Nodes", ours, "an idle provider at upstream's defaults", withDefaults, atLeast(20))
	b.compareRounds("the same", ours, "that with its limits lifted", withoutLimits, atLeast(0.8))
}

func (b *bench) initialiseIdly(count int, args ...string) measurement {
	c := b.clusterWithNewNodes(count)
	defer c.close()
	program := must(rig.Build("test/idle-ccm"))
	return c.initialise(func() *rig.Process {
		return must(c.Start(program, append(args, "--kubeconfig="+c.Kubeconfig, "--secure-port=0")...))
	})
}

// shim measures a shim that runs every controller, in a cluster with many Nodes, pods and Services.
//
// Each Node has ten pods. At the end 1,000 Nodes are cordoned and 100 of those are drained, and the suite waits until
// the daemon has been told what is left on each.
func (b *bench) shim() {
	inv := b.newInventory()
	inv.fill(manyNodes)
	c := b.clusterWithNewNodes(manyNodes)
	defer c.close()
	b.createServices(inv, c.Cluster)
	c.createPods()
	config := must(inv.CloudConfig(b.ctx, cluster, "--scale")) + "approveServingCerts: true\noutOfServiceTaint: true\n" +
		"drain: {enabled: true}\nloadBalancers: {enabled: true}\nautoscaler: {listen: 'unix:" + c.Dir + "/autoscaler'}\n"
	var shim *rig.Process
	c.initialise(func() *rig.Process {
		shim = must(c.StartShim(c.Kubeconfig, config))
		return shim
	})
	awaitAddresses(b, c.Cluster)

	var viaRecord, direct []float64
	for n := range changes {
		value := fmt.Sprint("z", n)
		viaRecord = append(viaRecord, c.labelLatency(v1.LabelTopologyZone, value, func() error {
			return inv.setZone(nameOf(scatter(n, manyNodes)), value)
		}))
		direct = append(direct, c.labelLatency("direct", value, func() error {
			patch := fmt.Appendf(nil, `{"metadata": {"labels": {"direct": %q}}}`, value)
			name := nameOf(scatter(n+changes, manyNodes))
			_, err := c.CoreV1().Nodes().Patch(b.ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		}))
	}
	b.compare("A change reaches its Node, p99", measurement{percentile(viaRecord, 99), " ms"},
		"a direct patch", measurement{percentile(direct, 99), " ms"}, atMost(3))
	b.addValue("the same, median", measurement{percentile(viaRecord, 50), " ms"})
	inv.cordonAndDrain()
	_, peak := memory(shim)
	b.addWithTarget("Shim's peak memory with 5,000 Nodes, 50,000 pods and 2,000 Services", peak, atMost(250))
}

// A watchedCluster is an API server in its own rig, and a watch on its Nodes.
type watchedCluster struct {
	*rig.Rig
	*rig.Cluster
	bench *bench
	watch watch.Interface
	count int
}

func (b *bench) clusterWithNewNodes(count int) *watchedCluster {
	progress("Creating %d Nodes", count)
	c := &watchedCluster{Rig: must(rig.New()), bench: b, count: count}
	b.extraRigs = append(b.extraRigs, c.Rig)
	c.Cluster = must(c.StartCluster(b.ctx, release))
	nodes := c.CoreV1().Nodes()
	runParallel(count, func(n int) error {
		_, err := nodes.Create(b.ctx, kubeletNode(n), metav1.CreateOptions{FieldManager: "kubelet"})
		return err
	})
	list := must(nodes.List(b.ctx, metav1.ListOptions{Limit: 1}))
	// The API server ends a watch that falls behind, as one can while both cores are busy.
	c.watch = must(watchtools.NewRetryWatcherWithContext(b.ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: nodes.Watch}))
	return c
}

func (c *watchedCluster) close() {
	c.watch.Stop()
	check(c.Close())
}

// kubeletNode returns a Node that is about as large as a real one. The size affects both the API server and the
// provider.
func kubeletNode(n int) *v1.Node {
	node := rig.NewNode(nameOf(n))
	node.Status.Capacity = v1.ResourceList{
		v1.ResourceCPU:    resource.MustParse("64"),
		v1.ResourceMemory: resource.MustParse("256Gi"),
		v1.ResourcePods:   resource.MustParse("110"),
	}
	node.Status.NodeInfo = v1.NodeSystemInfo{
		SystemUUID: uuidOf(n), MachineID: uuidOf(n + 1), BootID: uuidOf(n + 2),
		KernelVersion: "6.12.0", OSImage: "Debian GNU/Linux 13", ContainerRuntimeVersion: "containerd://2.1.0",
		KubeletVersion: "v1.34.3", OperatingSystem: "linux", Architecture: "amd64",
	}
	for _, kind := range []v1.NodeConditionType{v1.NodeMemoryPressure, v1.NodeDiskPressure, v1.NodePIDPressure} {
		node.Status.Conditions = append(node.Status.Conditions, v1.NodeCondition{
			Type: kind, Status: v1.ConditionFalse, Reason: "KubeletHasNo" + string(kind),
			LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		})
	}
	for i := range 10 {
		image := fmt.Sprint("registry.example.com/platform/service-", i)
		node.Status.Images = append(node.Status.Images, v1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%064d", image, i), image + ":v1.0.0"}, SizeBytes: 1e8,
		})
	}
	return node
}

func (c *watchedCluster) awaitNode(done func(*v1.Node) bool) {
	for {
		select {
		case event := <-c.watch.ResultChan():
			node, ok := event.Object.(*v1.Node)
			if !ok {
				check(fmt.Errorf("the watch on Nodes has ended: %v", event.Object))
			} else if done(node) {
				return
			}
		case <-time.After(time.Minute):
			check(errors.New("no Node has changed for a minute"))
		}
	}
}

// initialise returns how many Nodes a provider initialises per second. It measures from the provider's start until
// the last Node has an address and no uninitialized taint.
func (c *watchedCluster) initialise(start func() *rig.Process) measurement {
	done := map[string]bool{}
	took := timed(func() {
		provider := start()
		progress("Initialising them with %s", provider.Name)
		c.awaitNode(func(node *v1.Node) bool {
			if rig.Initialised(node) {
				done[node.Name] = true
			}
			return len(done) == c.count
		})
	})
	return measurement{float64(c.count) / took.value, "/s"}
}

// labelLatency returns the milliseconds from the start of a change until the watch shows it.
func (c *watchedCluster) labelLatency(key, value string, change func() error) float64 {
	time.Sleep(10 * time.Millisecond) // let the previous change's Event and any other follow-up work finish
	return 1000 * timed(func() {
		check(change())
		c.awaitNode(func(node *v1.Node) bool { return node.Labels[key] == value })
	}).value
}
