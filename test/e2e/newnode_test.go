package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func onEachRelease(t *testing.T, test func(w *world)) {
	for _, release := range []string{currentRelease, oldestRelease} {
		t.Run(release, func(t *testing.T) { test(withCluster(t, release)) })
	}
}

// versionsUntilInitialised returns every version of a Node after this one, up to the first without the cloud taint.
func (w *world) versionsUntilInitialised(created *v1.Node) (versions []*v1.Node) {
	w.Helper()
	watch, err := w.cluster.CoreV1().Nodes().Watch(w.Context(), metav1.SingleObject(created.ObjectMeta))
	must(w, err)
	defer watch.Stop()
	w.awaitInitialised(created.Name)
	for event := range watch.ResultChan() {
		node, ok := event.Object.(*v1.Node)
		if !ok {
			break
		}
		versions = append(versions, node)
		if !rig.HasTaint(node, cloudTaint) {
			return versions
		}
	}
	w.Fatalf("the watch on %s ended early", created.Name)
	return nil
}

func TestAPlainNewNodeTakesTwoWrites(t *testing.T) {
	onEachRelease(t, func(w *world) {
		s, api := w.startShimBehindSlowAPIServer("")
		for i, c := range []struct {
			name    string
			kubelet func(*v1.Node)
		}{
			{"plain", ready},
			{"with-node-ip", nodeIP("192.0.2.2,2001:db8::2")},
			{"with-external-ip", nodeIP("203.0.113.3")}, // upstream would put that address first
			{"with-provider-id", providerID("muster://with-provider-id")},
			{"with-other-zone", label(zoneLabel, "other")},
			{"with-other-ip", func(n *v1.Node) {
				n.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "198.51.100.1"}}
			}},
		} {
			name := c.name
			w.register(`{"id": %q, "name": %[1]q, "region": "fra", "zone": "a", "instanceType": "big", "rack": "r1",
				"labels": {"example.com/gpu": "a100"}, "addresses": [{"address": "192.0.2.%[2]d"}, {"address": "2001:db8::%[2]d"},
				{"type": "ExternalIP", "address": "203.0.113.%[2]d"}]}`, name, i+1)
			created := w.join(name, c.kubelet)
			versions := w.versionsUntilInitialised(created)
			w.await(func() error {
				return unless(strings.Contains(s.Log(), "Successfully initialized node "+name+" "), "upstream never finished")
			})
			// Once the Node follows a later change, every sync before that one is over.
			w.run("set", name, "--rack", "r2")
			w.awaitLabel(name, "muster.internal/rack", "r2")
			want := []string{"PATCH " + name, "PATCH " + name + "/status", "PUT " + name} // sorted; the first is that change
			w.await(func() error {
				got := api.writesTo(name)
				return unless(slices.Equal(got, want), "the writes are %q, want %q", got, want)
			})

			// Admission policies for nodes do not see a write to the status, so it must bring no label.
			first, last := versions[0], versions[len(versions)-1]
			if len(versions) != 2 || !maps.Equal(first.Labels, created.Labels) || first.Annotations[note] == "" ||
				addresses(first) != fmt.Sprintf("192.0.2.%d 2001:db8::%[1]d 203.0.113.%[1]d", i+1) {
				w.Errorf("the versions of %s are %v", name, versions)
			}
			got := fmt.Sprintln(last.Spec.ProviderID, last.Labels[v1.LabelTopologyRegion], last.Labels[zoneLabel],
				last.Labels[v1.LabelInstanceTypeStable], last.Labels["muster.internal/rack"], last.Labels["example.com/gpu"])
			if got != "muster://"+name+" fra a big r1 a100\n" {
				w.Errorf("%s was initialised with %s", name, got)
			}
		}
	})
}

func TestNoVersionOfANewNodeIsSchedulableTooEarly(t *testing.T) {
	const (
		role   = "node-role.kubernetes.io/worker"
		noLBs  = "node.kubernetes.io/exclude-from-external-load-balancers"
		taints = `"taints": [{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]`
	)
	tainted := func(n *v1.Node) bool { return rig.HasTaint(n, "dedicated") }
	cordoned := func(n *v1.Node) bool { return n.Spec.Unschedulable && n.Annotations[cordonMark] != "" }
	labelled := func(key string) func(*v1.Node) bool { return func(n *v1.Node) bool { return n.Labels[key] == "yes" } }
	cases := []struct {
		name, record string
		kubelet      func(*v1.Node)
		has          func(*v1.Node) bool
	}{
		{"tainted", taints, ready, tainted},
		{"tainted-with-id", taints, providerID("muster://tainted-with-id"), tainted},
		{"cordoned", `"maintenance": {}`, ready, cordoned},
		{"role", `"labels": {"` + role + `": "yes"}`, ready, labelled(role)},
		{"no-lbs", `"labels": {"` + noLBs + `": "yes"}`, ready, labelled(noLBs)},
		{"relabelled", `"labels": {"gpu": "yes"}`, label("gpu", "no"), labelled("gpu")},
		{"plain", `"labels": {"gpu": "yes"}`, ready, labelled("gpu")},
		{"all", taints + `, "maintenance": {}, "labels": {"` + role + `": "yes"}`, ready,
			func(n *v1.Node) bool { return tainted(n) && cordoned(n) && labelled(role)(n) }},
	}
	onEachRelease(t, func(w *world) {
		w.startShim("")
		for i, c := range cases {
			ip := fmt.Sprint("192.0.2.", i+1)
			w.register(`{"id": %q, "name": %[1]q, "zone": "a", "addresses": [{"address": %q}], %s}`, c.name, ip, c.record)
			versions := w.versionsUntilInitialised(w.join(c.name, c.kubelet))
			node := versions[len(versions)-1]
			identified := node.Spec.ProviderID == "muster://"+c.name && node.Labels[zoneLabel] == "a"
			if !c.has(node) || !identified || addresses(node) != ip {
				w.Errorf("%s lost the cloud taint as %v", c.name, node)
			}
			if len(versions) > 3 {
				w.Errorf("%s took %d writes", c.name, len(versions))
			}
		}
	})
}

func TestAnAdmissionPolicyForNodesSeesEveryLabel(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	w.writeFile("policy.yaml", `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-secrets}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes]}]
  validations: [{expression: "!('secret' in object.metadata.labels)", message: no Node is secret}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-secrets}
spec: {policyName: no-secrets, validationActions: [Deny]}
`)
	w.shell("kubectl apply -f policy.yaml")
	w.await(func() error {
		probe := rig.NewNode("probe")
		probe.Labels["secret"] = "yes"
		_, err := w.cluster.CoreV1().Nodes().Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return unless(err != nil && strings.Contains(err.Error(), "no Node is secret"), "the policy is not in force: %v", err)
	})
	w.startShim("")
	refused := func(w *world, name string) {
		w.Helper()
		w.join(name)
		w.awaitEvent(name, "NodeUpdateRefused", "no Node is secret")
		if node := w.node(name); node.Labels["secret"] != "" || node.Spec.ProviderID != "" || !rig.HasTaint(node, cloudTaint) {
			w.Errorf("the Node is %v", node)
		}
	}

	w.subtest("a refused Node starts once its record is corrected", func(w *world) {
		w.register(`{"id": "m1", "name": "n1", "labels": {"secret": "yes"}, "addresses": [{"address": "192.0.2.1"}]}`)
		refused(w, "n1")
		w.rest("PATCH", "/v1/instances/n1?updateMask=labels", `{"labels": {}}`)
		w.becomes("n1", "m1")
	})

	w.subtest("or becomes another machine, and keeps nothing of the first", func(w *world) {
		w.run("add", "older", "--id", "older", "--ip", "192.0.2.2")
		w.run("add", "n2.example.com", "--label", "secret=yes", "--ip", "192.0.2.3", "--ip", "2001:db8::3")
		refused(w, "n2")
		w.run("set", "older", "--alias", "n2")
		w.becomes("n2", "older")
		w.awaitAddresses("n2", "192.0.2.2")
	})

	w.subtest("or gives up its machine when it no longer matches", func(w *world) {
		w.run("add", "m3", "--alias", "n3", "--label", "secret=yes", "--ip", "192.0.2.4")
		refused(w, "n3")
		w.rest("PATCH", "/v1/instances/m3?updateMask=aliases,labels", `{}`)
		w.awaitEvent("n3", "InstanceNotFound")
		w.awaitNode("n3", "gave up its claim", func(n *v1.Node) bool {
			return n.Annotations[note] == "" && addresses(n) == "" && rig.HasTaint(n, cloudTaint)
		})
	})
}
