package nodeplan

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// claiming returns a new Node as its first write leaves it.
func claiming(p *Planner, verdict *musterv1.ResolveNodeResponse) *v1.Node {
	node := JoiningNode("n", "", "", "")
	node.UID, node.CreationTimestamp.Time = "own", noon
	node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeHostName, Address: "n"}}
	planned := p.Plan(Facts{Node: node, Verdict: verdict}).Node
	node.Annotations, node.Status = planned.Annotations, planned.Status
	return node
}

func TestANewcomerDoesNotUnseatAProvisionalClaim(t *testing.T) {
	p, verdict := planner(t), matched(t, `'addresses':[`+v4+`]`)
	first := claiming(p, verdict)
	twin := JoiningNode("twin", "muster://i", "", "")
	forger := twin.DeepCopy()
	forger.Annotations, forger.Spec.Taints = first.Annotations, nil
	for _, c := range []struct {
		promise    string
		newcomer   *v1.Node
		remembered map[types.UID]string
	}{
		{"one with the providerID, even after a restart", twin, nil},
		{"a running one with a copy of the annotation too", forger, map[types.UID]string{first.UID: "i"}},
	} {
		outcome := func(node *v1.Node) string {
			return reasons(p.Plan(Facts{
				Node: node, Verdict: verdict,
				Claimants:    func(string) []*v1.Node { return []*v1.Node{first, c.newcomer} },
				LastRecordID: func(n *v1.Node) string { return c.remembered[n.UID] },
			}))
		}
		if outcome(first) != "Managed" || outcome(c.newcomer) != "Waiting InstanceInUse" {
			t.Errorf("%s: the first is %s, and the newcomer %s", c.promise, outcome(first), outcome(c.newcomer))
		}
	}
}

func TestWhenAProvisionalClaimCountsAsTheProviderID(t *testing.T) {
	p, verdict := planner(t), matched(t, `'addresses':[`+v4+`]`)
	unmatched := &musterv1.ResolveNodeResponse{Outcome: musterv1.ResolveNodeResponse_UNMATCHED}
	ambiguous := &musterv1.ResolveNodeResponse{Outcome: musterv1.ResolveNodeResponse_AMBIGUOUS}
	for _, c := range []struct {
		promise string
		edit    func(*v1.Node)
		verdict *musterv1.ResolveNodeResponse
		want    string
	}{
		{"a Node that matches needs no second lookup", func(*v1.Node) {}, verdict, ""},
		{"one that matches nothing keeps its record", func(*v1.Node) {}, unmatched, "muster://i"},
		{"but not one whose match is in doubt", func(*v1.Node) {}, ambiguous, ""},
		{"nor one that has a copy of the annotation", func(n *v1.Node) { n.UID = "another" }, unmatched, ""},
		{"a running Node keeps its record in any case", func(n *v1.Node) { n.Spec.Taints = nil }, verdict, "muster://i"},
	} {
		node := claiming(p, verdict)
		c.edit(node)
		if got := p.ClaimRequest(node, c.verdict).GetProviderId(); got != c.want {
			t.Errorf("%s: got %q, want %q", c.promise, got, c.want)
		}
	}
}

func TestALostClaimTakesOnlyItsOwnAddressesAlong(t *testing.T) {
	p := planner(t)
	node := claiming(p, matched(t, `'addresses':[`+v4+`,`+external+`]`))
	facts := Facts{Node: node, Verdict: &musterv1.ResolveNodeResponse{Outcome: musterv1.ResolveNodeResponse_AMBIGUOUS}}
	left := p.Plan(facts).Unclaimed
	if left == nil || HasSyncAnnotation(left) || addressesText(left.Status.Addresses) != "Hostname=n" {
		t.Errorf("got %v", left)
	}
	node.Spec.Taints = slices.Delete(node.Spec.Taints, 0, 1)
	if plan := p.Plan(facts); plan.Outcome != Frozen || plan.Unclaimed != nil {
		t.Errorf("a running Node is %s, and becomes %v", plan.Outcome, plan.Unclaimed)
	}
}

func TestAProvisionalClaimOutlastsANewRunOfTheSeed(t *testing.T) {
	p, verdict := planner(t), matched(t, `'addresses':[`+v4+`]`)
	verdict.Instance.CreateTime, verdict.Instance.UpdateTime = timestamppb.New(noon), timestamppb.New(nodekeys.SeedTime)
	node := claiming(p, verdict)
	verdict.Instance.CreateTime = timestamppb.New(noon.Add(time.Hour))
	if got := reasons(p.Plan(Facts{Node: node, Verdict: verdict})); got != "Managed" {
		t.Errorf("got %s", got)
	}
}
