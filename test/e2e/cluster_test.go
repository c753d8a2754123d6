package e2e

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// join creates a Node as a kubelet would, after any edits.
func (w *world) join(name string, edits ...func(*v1.Node)) *v1.Node {
	w.Helper()
	node := rig.NewNode(name)
	for _, edit := range edits {
		edit(node)
	}
	node, err := w.cluster.CoreV1().Nodes().Create(w.Context(), node, metav1.CreateOptions{})
	must(w, err)
	return node
}

func (w *world) node(name string) *v1.Node {
	w.Helper()
	node, err := w.cluster.CoreV1().Nodes().Get(w.Context(), name, metav1.GetOptions{})
	must(w, err)
	return node
}

func (w *world) awaitNode(name, what string, check func(*v1.Node) bool) (node *v1.Node) {
	w.Helper()
	w.await(func() error {
		if node = w.node(name); !check(node) {
			return fmt.Errorf("%s never %s: %v %v %v %v", name, what, node.Spec, node.Labels, node.Annotations, node.Status.Addresses)
		}
		return nil
	})
	return node
}

func (w *world) awaitInitialised(name string) *v1.Node {
	w.Helper()
	return w.awaitNode(name, "was initialised", rig.Initialised)
}

func providerID(id string) func(*v1.Node) { return func(n *v1.Node) { n.Spec.ProviderID = id } }

func systemUUID(id string) func(*v1.Node) {
	return func(n *v1.Node) { n.Status.NodeInfo.SystemUUID = id }
}

func nodeIP(ips string) func(*v1.Node) {
	return func(n *v1.Node) { n.Annotations["alpha.kubernetes.io/provided-node-ip"] = ips }
}

func label(key, value string) func(*v1.Node) { return func(n *v1.Node) { n.Labels[key] = value } }

func taint(key string) func(*v1.Node) {
	return func(n *v1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule})
	}
}

// running makes a Node that some other provider, or none, has brought up.
func running(ip string) func(*v1.Node) {
	return func(n *v1.Node) {
		n.Spec.Taints = nil
		n.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: ip}, {Type: v1.NodeHostName, Address: n.Name}}
	}
}

func readiness(status v1.ConditionStatus) func(*v1.Node) {
	return func(n *v1.Node) {
		n.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: status, LastTransitionTime: metav1.Now()}}
	}
}

var ready, notReady = readiness(v1.ConditionTrue), readiness(v1.ConditionUnknown)

// edit changes a Node, as someone other than muster. Of the spec, only the taints count.
func (w *world) edit(name string, edits ...func(*v1.Node)) {
	w.Helper()
	nodes := w.cluster.CoreV1().Nodes()
	must(w, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before := w.node(name)
		node := before.DeepCopy()
		for _, edit := range edits {
			edit(node)
		}
		written, err := nodes.UpdateStatus(w.Context(), node, metav1.UpdateOptions{})
		if err == nil && !reflect.DeepEqual(before.Spec, node.Spec) {
			patch, _ := json.Marshal(map[string]any{"spec": map[string]any{"taints": node.Spec.Taints}})
			_, err = nodes.Patch(w.Context(), written.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	}))
}

func (w *world) exists(name string) bool {
	w.Helper()
	_, err := w.cluster.CoreV1().Nodes().Get(w.Context(), name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		must(w, err)
	}
	return err == nil
}

func (w *world) awaitDeleted(name string) {
	w.Helper()
	w.await(func() error { return unless(!w.exists(name), "%s was never deleted", name) })
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func (w *world) awaitLabel(name, key, value string) *v1.Node {
	w.Helper()
	return w.awaitNode(name, "got "+key+"="+value, func(n *v1.Node) bool { return n.Labels[key] == value })
}

func addresses(node *v1.Node) string {
	var all []string
	for _, a := range node.Status.Addresses {
		all = append(all, a.Address)
	}
	return strings.Join(all, " ")
}

func (w *world) awaitAddresses(name, want string) {
	w.Helper()
	w.awaitNode(name, "got the addresses "+want, func(n *v1.Node) bool { return rig.Initialised(n) && addresses(n) == want })
}

// untouched checks that nobody has written to a Node since it was read.
func (w *world) untouched(before *v1.Node) {
	w.Helper()
	if after := w.node(before.Name); after.ResourceVersion != before.ResourceVersion {
		w.Errorf("%s was changed:\n%v\n%v", before.Name, before, after)
	}
}

func (w *world) events(name string) []v1.Event {
	w.Helper()
	list, err := w.cluster.CoreV1().Events("").List(w.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
	must(w, err)
	return list.Items
}

func (w *world) awaitEvent(name, reason string, words ...string) (found v1.Event) {
	w.Helper()
	w.await(func() error {
		var seen []string
		for _, found = range w.events(name) {
			lacks := func(word string) bool { return !strings.Contains(found.Message, word) }
			if found.Reason == reason && !slices.ContainsFunc(words, lacks) {
				return nil
			}
			seen = append(seen, found.Reason+": "+found.Message)
		}
		return fmt.Errorf("%s has no Event %s with %q, only %q", name, reason, words, seen)
	})
	return found
}

// subtest shares the cluster with its siblings, so it uses Nodes of its own.
func (w *world) subtest(promise string, test func(w *world)) {
	w.TB.(*testing.T).Run(promise, func(t *testing.T) {
		sub := *w
		sub.TB = t
		test(&sub)
	})
}
