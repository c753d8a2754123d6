package nodesync

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller/controllertest"
)

// syncedNode returns a running Node that has followed a record, and has a label of someone else's.
func syncedNode(planner *nodeplan.Planner, record *musterv1.Instance) *v1.Node {
	node := planner.Plan(matching(newNode("n"), record)).Node
	node.Labels["theirs"] = "kept"
	node.Spec.Taints = nil
	return node
}

func TestAPatchHoldsOnlyWhatChanges(t *testing.T) {
	const (
		annotationOnly = `{"metadata":{"annotations":{A},"labels":{}},"spec":{}}`
		addresses      = `{"status":{"addresses":[{"type":"InternalIP","address":"192.0.2.1"}]}}`
		claim          = `{"metadata":{"annotations":{A}},"status":{"addresses":[{"type":"InternalIP","address":"192.0.2.1"}]}}`
	)
	annotations := regexp.MustCompile(`"muster.internal/instance":".*?\}"`)
	for _, c := range []struct {
		promise string
		edit    func(*v1.Node, *musterv1.Instance)
		want    []string
	}{
		{"a Node at rest needs none", func(*v1.Node, *musterv1.Instance) {}, nil},
		{"a label is set, and a dropped one is null", func(_ *v1.Node, in *musterv1.Instance) {
			in.Labels = map[string]string{"new": ""}
		}, []string{`{"metadata":{"annotations":{A},"labels":{"gpu":null,"new":""}},"spec":{}}`}},
		{"taints are sent whole, with those of others", func(n *v1.Node, in *musterv1.Instance) {
			n.Spec.Taints = []v1.Taint{{Key: "theirs", Effect: v1.TaintEffectNoExecute}}
			in.Taints = []*musterv1.Taint{{Key: "ours", Effect: "NoSchedule"}}
		}, []string{`{"metadata":{"annotations":{A},"labels":{}},"spec":{"taints":` +
			`[{"key":"theirs","effect":"NoExecute"},{"key":"ours","effect":"NoSchedule"}]}}`}},
		{"a cordon and its mark are written together", func(_ *v1.Node, in *musterv1.Instance) {
			in.Maintenance = new(musterv1.Maintenance)
		}, []string{`{"metadata":{"annotations":{"muster.internal/cordoned":"true",A},"labels":{}},"spec":{"unschedulable":true}}`}},
		{"and removed together", func(n *v1.Node, _ *musterv1.Instance) {
			n.Spec.Unschedulable, n.Annotations["muster.internal/cordoned"] = true, "true"
		}, []string{`{"metadata":{"annotations":{"muster.internal/cordoned":null,A},"labels":{}},"spec":{"unschedulable":false}}`}},
		{"a newer record moves only the annotation", func(_ *v1.Node, in *musterv1.Instance) {
			in.UpdateTime.Seconds++
		}, []string{annotationOnly}},
		{"a repair of addresses needs only the status", func(n *v1.Node, _ *musterv1.Instance) {
			n.Status.Addresses = nil
		}, []string{addresses}},
		{"addresses are written before the annotation that owns them", func(n *v1.Node, in *musterv1.Instance) {
			n.Status.Addresses = nil
			in.UpdateTime.Seconds++
		}, []string{addresses, annotationOnly}},
		{"but after a first annotation", func(n *v1.Node, _ *musterv1.Instance) {
			n.Status.Addresses, n.Annotations = nil, nil
		}, []string{annotationOnly, addresses}},
		{"and with the claim of a Node that has no providerID yet", func(n *v1.Node, _ *musterv1.Instance) {
			n.Status.Addresses, n.Spec, n.Labels["gpu"] = nil, newNode("n").Spec, "0"
		}, []string{claim, `{"metadata":{"annotations":{A},"labels":{"gpu":"1"}},"spec":{"providerID":"muster://m"}}`}},
		{"a new Node gets its claim and its addresses, and no label", func(n *v1.Node, in *musterv1.Instance) {
			*n = *newNode("n")
			n.Labels, in.Zone, in.Rack = map[string]string{v1.LabelTopologyZone: "other"}, "a", "r"
		}, []string{claim}},
		{"also if its kubelet has set the addresses", func(n *v1.Node, _ *musterv1.Instance) {
			n.Annotations, n.Labels, n.Spec = nil, nil, newNode("n").Spec
		}, []string{strings.Replace(claim, "}]", `},{"$patch":"replace"}]`, 1)}},
		{"the rest is left to upstream", func(n *v1.Node, _ *musterv1.Instance) {
			n.Labels, n.Spec = nil, newNode("n").Spec
		}, nil},
		{"unless the record has changed since the claim", func(n *v1.Node, in *musterv1.Instance) {
			n.Labels, n.Spec = nil, newNode("n").Spec
			in.UpdateTime.Seconds++
		}, []string{`{"metadata":{"annotations":{A},"labels":{"gpu":"1"}},"spec":{"providerID":"muster://m"}}`}},
		{"or upstream would not replace a label", func(n *v1.Node, _ *musterv1.Instance) {
			*n = *newNode("n")
			n.Labels = map[string]string{"gpu": "0"}
		}, []string{`{"metadata":{"annotations":{A},"labels":{"gpu":"1"}},"spec":{"providerID":"muster://m"}}`, addresses}},
		{"or a cordon's mark must go", func(n *v1.Node, _ *musterv1.Instance) {
			n.Annotations, n.Spec = map[string]string{"muster.internal/cordoned": "true"}, newNode("n").Spec
		}, []string{`{"metadata":{"annotations":{"muster.internal/cordoned":null,A},"labels":{}},"spec":{"providerID":"muster://m"}}`}},
	} {
		planner, record := controllertest.NewEnv(t).Planner, newRecord("m")
		record.Labels = map[string]string{"gpu": "1"}
		node := syncedNode(planner, record)
		c.edit(node, record)
		plan := planner.Plan(matching(node, record))

		var got []string
		for _, w := range writesFor(node, plan) {
			data, err := json.Marshal(w.patch)
			if err != nil || w.status != strings.Contains(string(data), `"status":`) {
				t.Fatalf("%s: %s has status %v, and the error %v", c.promise, data, w.status, err)
			}
			got = append(got, annotations.ReplaceAllString(string(data), "A"))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.promise, got, c.want)
		}
	}
}

func TestEachPatchIsConditionalOnTheVersionBeforeIt(t *testing.T) {
	for _, c := range []struct {
		promise                   string
		answers, sent, remembered []string // resource versions
	}{
		{"the second patch builds on the first", []string{"2", "3"}, []string{"1", "2"}, []string{"1", "2"}},
		{"the cache is not awaited for a patch that a webhook undid", []string{"1", "1"}, []string{"1", "1"}, nil},
	} {
		env, record := controllertest.NewEnv(t), newRecord("m")
		node := syncedNode(env.Planner, record)
		record.Zone, record.Addresses[0].Address = "a", "192.0.2.2"
		var sent []string
		env.API.PrependReactor("patch", "nodes", func(action clienttesting.Action) (bool, runtime.Object, error) {
			var patch v1.Node
			err := json.Unmarshal(action.(clienttesting.PatchAction).GetPatch(), &patch)
			sent = append(sent, patch.ResourceVersion)
			return true, atVersion(node, c.answers[len(sent)-1]), err
		})

		var state state
		err := (&Controller{Env: env.Env}).apply(t.Context(), node, env.Planner.Plan(matching(node, record)), &state)
		if err != nil || !slices.Equal(sent, c.sent) || !slices.Equal(state.replacedVersions, c.remembered) {
			t.Errorf("%s: sent %v, remembered %v, and got %v", c.promise, sent, state.replacedVersions, err)
		}
	}
}
