package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// This file observes a rolledFleet without asking muster. It has three witnesses: a watch of the pods, a watch of the Nodes,
// and the BMCs. Each has its own order of events, so no check mixes two of them.

// sightings is what the witnesses have seen.
type sightings struct {
	pods map[string]*v1.Pod
	// fewestServing counts from when the Deployment first had all its pods. It is nil until then.
	fewestServing *int

	bootIDs map[string]string
	out     map[string]*absence
	// outTogether has the Nodes that were out after each event, and downTogether the machines that were down after each
	// off command.
	outTogether  [][]*absence
	downTogether [][]string
}

// An absence is one period in which a Node is cordoned or not Ready.
type absence struct {
	node string
	// wentDown is false for a Node that was only cordoned, and put back.
	wentDown bool
}

func (f *rolledFleet) watchCluster() {
	f.seen = sightings{pods: map[string]*v1.Pod{}, bootIDs: map[string]string{}, out: map[string]*absence{}}
	nodes, err := f.cluster.CoreV1().Nodes().List(f.Context(), metav1.ListOptions{})
	must(f, err)
	for _, node := range nodes.Items {
		f.seen.bootIDs[node.Name] = node.Status.NodeInfo.BootID
	}
	pods, err := f.cluster.CoreV1().Pods("").List(f.Context(), metav1.ListOptions{})
	must(f, err)
	f.follow(nodes.ResourceVersion, f.cluster.CoreV1().Nodes().Watch, f.seeNode)
	f.follow(pods.ResourceVersion, f.cluster.CoreV1().Pods("").Watch, f.seePod)
}

// follow sees every event, in order. An informer may skip some.
func (f *rolledFleet) follow(version string, open cache.WatchFuncWithContext, see func(watch.Event)) {
	f.background(func(ctx context.Context) {
		_, err := watchtools.Until(ctx, version, &cache.ListWatch{WatchFuncWithContext: open}, func(e watch.Event) (bool, error) {
			if e.Type == watch.Error {
				return false, fmt.Errorf("%v", e.Object)
			}
			f.locked(func() { see(e) })
			return false, nil
		})
		if ctx.Err() == nil {
			f.Errorf("a watch has ended: %v", err)
		}
	})
}

func (f *rolledFleet) seeNode(e watch.Event) {
	node, seen := e.Object.(*v1.Node), &f.seen
	if e.Type == watch.Deleted {
		f.Errorf("the Node %s was deleted", node.Name)
	}
	isReady := slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
	})
	switch {
	case isReady && !node.Spec.Unschedulable:
		delete(seen.out, node.Name)
	case seen.out[node.Name] == nil:
		seen.out[node.Name] = &absence{node: node.Name}
		seen.outTogether = append(seen.outTogether, slices.Collect(maps.Values(seen.out)))
	}
	if !isReady || node.Status.NodeInfo.BootID != seen.bootIDs[node.Name] {
		if !node.Spec.Unschedulable {
			f.Errorf("%s was not cordoned while its machine was down", node.Name)
			return
		}
		seen.out[node.Name].wentDown = true
	}
	seen.bootIDs[node.Name] = node.Status.NodeInfo.BootID
}

func (f *rolledFleet) seePod(e watch.Event) {
	pod, seen := e.Object.(*v1.Pod), &f.seen
	seen.pods[pod.Name] = pod
	if e.Type == watch.Deleted {
		delete(seen.pods, pod.Name)
	}
	serving := f.countServing()
	if seen.fewestServing == nil && serving == f.replicas || seen.fewestServing != nil && serving < *seen.fewestServing {
		seen.fewestServing = &serving
	}
}

func isServing(pod *v1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase == v1.PodRunning
}

func (f *rolledFleet) countServing() (count int) {
	for _, pod := range f.seen.pods {
		if isServing(pod) {
			count++
		}
	}
	return count
}

func (f *rolledFleet) noteMachinesDown() {
	var down []string
	for _, m := range f.machines {
		if m.isDown() {
			down = append(down, m.name)
		}
	}
	f.seen.downTogether = append(f.seen.downTogether, down)
}

// checkMayGoOff asks the API server itself, while the off command waits.
func (f *rolledFleet) checkMayGoOff(m *rolledMachine) {
	pods, err := f.cluster.CoreV1().Pods("").List(f.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + m.name})
	switch {
	case f.Context().Err() != nil:
	case err != nil:
		f.Errorf("list the pods of %s: %v", m.name, err)
	case len(pods.Items) > 0:
		f.Errorf("an off command has reached %s, which has the pod %s", m.name, pods.Items[0].Name)
	}
}

// checkIsWhole passes once the watches show every pod serving, and every Node in service since its latest boot.
func (f *rolledFleet) checkIsWhole() error {
	for _, m := range f.machines {
		if f.seen.out[m.name] != nil || f.seen.bootIDs[m.name] != bootID(m.name, m.boots) {
			return fmt.Errorf("%s is not back in service", m.name)
		}
	}
	return unless(f.countServing() == f.replicas, "%d of %d pods are serving", f.countServing(), f.replicas)
}

// checkPromises is for when all rolls are done. counts says which absences the limits apply to.
func (f *rolledFleet) checkPromises(counts func(*absence) bool) {
	f.Helper()
	if left := f.run("list", "--maintenance", "-o", "name"); left != "" {
		f.Errorf("these are still in maintenance: %s", left)
	}
	f.awaitLocked(f.checkIsWhole)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.machines {
		if m.offCommands != 1 || m.boots != 1 || !m.IsOn() {
			f.Errorf("%s was not rebooted exactly once: it has booted %d times, and got %v", m.name, m.boots, m.Commands())
		}
	}
	if fewest := *f.seen.fewestServing; fewest < f.minAvailable {
		f.Errorf("only %d pods were serving, and the budget needs %d", fewest, f.minAvailable)
	}
	var outTogether [][]string
	for _, absences := range f.seen.outTogether {
		var names []string
		for _, a := range absences {
			if counts(a) {
				names = append(names, a.node)
			}
		}
		outTogether = append(outTogether, names)
	}
	f.Logf("at least %d of %d pods were serving; at most %d Nodes were out, and %d machines down", *f.seen.fewestServing,
		f.replicas, f.checkLimits("out", outTogether), f.checkLimits("down", f.seen.downTogether))
}

// checkLimits returns the size of the largest group.
func (f *rolledFleet) checkLimits(state string, groups [][]string) (most int) {
	f.Helper()
	for _, names := range groups {
		workers := slices.DeleteFunc(slices.Clone(names), isControlPlane)
		if len(names) > f.maxOut || len(names)-len(workers) > 1 {
			f.Errorf("%s were %s together; the limits are %d, and 1 of the control plane", strings.Join(names, ", "), state, f.maxOut)
		}
		most = max(most, len(names))
	}
	return most
}
