package main

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	podsPerNode   = 10
	cordonedNodes = manyNodes / 5
	drainedNodes  = manyNodes / 50
)

// createPods gives each Node one DaemonSet's pod, and others of ReplicaSets. An eviction removes a pod at once.
func (c *watchedCluster) createPods() {
	progress("Creating %d pods", c.count*podsPerNode)
	ctx, core := c.bench.ctx, c.CoreV1()
	account := &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	must(core.ServiceAccounts(metav1.NamespaceDefault).Create(ctx, account, metav1.CreateOptions{}))
	runParallel(c.count*podsPerNode, func(n int) error {
		owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "app", UID: "app", Controller: new(true)}
		if n%podsPerNode == 0 {
			owner.Kind = "DaemonSet"
		}
		container := v1.Container{Name: "app", Image: "registry.example.com/platform/service:v1.0.0"}
		for i := range 10 {
			container.Env = append(container.Env, v1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: uuidOf(i)})
		}
		_, err := core.Pods(metav1.NamespaceDefault).Create(ctx, &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("app-", n), OwnerReferences: []metav1.OwnerReference{owner}},
			Spec: v1.PodSpec{
				NodeName: nameOf(n / podsPerNode), Containers: []v1.Container{container}, TerminationGracePeriodSeconds: new(int64(0)),
			},
		}, metav1.CreateOptions{})
		return err
	})
}

// cordonAndDrain puts many machines into maintenance, and drains some of them. It waits until all that is reported.
func (inv *inventory) cordonAndDrain() {
	progress("Cordoning %d Nodes, and draining %d of them", cordonedNodes, drainedNodes)
	start := func(count int, flags ...string) {
		args := append([]string{"maintenance", "start", "--force", "--yes"}, flags...)
		for n := range count {
			args = append(args, nameOf(n))
		}
		inv.muster("", args...)
	}
	start(cordonedNodes)
	start(drainedNodes, "--drain")

	// Each list is long, so this asks less often than rig.Await would.
	for began := time.Now(); ; time.Sleep(time.Second) {
		var full, drained int
		for _, node := range must(inv.fleet.ListNodes(inv.ctx, &musterv1.ListNodesRequest{PageSize: manyNodes})).Nodes {
			if node.Drain.GetDrained() {
				drained++
			} else if node.Drain.GetPods() == podsPerNode-1 {
				full++
			}
		}
		if drained == drainedNodes && full == cordonedNodes-drainedNodes {
			return
		}
		if time.Since(began) > 10*time.Minute {
			check(fmt.Errorf("%d Nodes are reported as drained, and %d with all their pods", drained, full))
		}
	}
}
