package nodeplan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cloud-provider/node/helpers"
	"pgregory.net/rapid"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var noon = time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)

type (
	failer interface{ Fatal(...any) }
	edit   = func(*Settings)
)

func planner(t failer, edits ...edit) *Planner {
	settings := DefaultSettings()
	for _, edit := range edits {
		edit(&settings)
	}
	p, err := NewPlanner(settings)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// matched is the verdict for a record that was last changed at noon. In fields, ' stands for ".
func matched(t failer, fields string) *musterv1.ResolveNodeResponse {
	in := new(musterv1.Instance)
	if err := protojson.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "'", `"`)+"}"), in); err != nil {
		t.Fatal(err)
	}
	in.Id, in.Name, in.ProviderId, in.State, in.UpdateTime = "i", "n", "muster://i", musterv1.Instance_ACTIVE, timestamppb.New(noon)
	return &musterv1.ResolveNodeResponse{Outcome: musterv1.ResolveNodeResponse_MATCHED, Instance: in}
}

const (
	v4       = `{'type':'InternalIP','address':'192.0.2.1'}`
	v6       = `{'type':'InternalIP','address':'2001:db8::1'}`
	external = `{'type':'ExternalIP','address':'203.0.113.1'}`
)

// served returns a Node that has followed a record, and lost the cloud taint.
func served(t failer, p *Planner, fields string) *v1.Node {
	node := JoiningNode("n", "", "", "")
	node.CreationTimestamp.Time = noon
	node = p.Plan(Facts{Node: node, Verdict: matched(t, fields)}).Node
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == cloudTaint })
	return node
}

func reasons(plan Plan) (text string) {
	for _, notice := range plan.Notices {
		text += " " + string(notice.Reason)
	}
	return string(plan.Outcome) + text
}

func TestAddresses(t *testing.T) {
	families := func(all ...string) edit { return func(s *Settings) { s.IPFamilies = all } }
	for _, c := range []struct {
		promise, record, nodeIP string
		settings                edit
		want                    string
	}{
		{"ipFamilies orders them", v4 + "," + v6, "", families("ipv6", "IPv4"), "InternalIP=2001:db8::1,InternalIP=192.0.2.1"},
		{"ipFamilies filters them", v6 + "," + v4, "", families("IPv4"), "InternalIP=192.0.2.1"},
		{"but not the kubelet's choice", v6 + "," + v4, "2001:db8::1", families("IPv4"), "InternalIP=2001:db8::1"},
		{"a Node with none of its families waits", v6, "", families("IPv4"), "Waiting NoAddress"},
		{"--node-ip displaces only its own type", external + "," + v6 + "," + v4, "192.0.2.1", nil, "InternalIP=192.0.2.1,ExternalIP=203.0.113.1"},
		{"both halves of --node-ip must be recorded", v4, "192.0.2.1,2001:db8::1", nil, "Waiting NodeIPMismatch"},
		{"a name is no IP", `{'type':'InternalDNS','address':'n.test'}`, "192.0.2.9", nil, "InternalIP=192.0.2.9,InternalDNS=n.test"},
		{"an unspecified --node-ip is refused", "", "0.0.0.0", nil, "Waiting NodeIPMismatch"},
		{"so are two of a family", "", "192.0.2.1,192.0.2.2", nil, "Waiting NodeIPMismatch"},
	} {
		p := planner(t)
		if c.settings != nil {
			p = planner(t, c.settings)
		}
		plan := p.Plan(Facts{Node: JoiningNode("n", "", "", c.nodeIP), Verdict: matched(t, "'addresses':["+c.record+"]")})
		got := reasons(plan)
		if plan.Node != nil {
			got = addressesText(plan.Node.Status.Addresses)
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.promise, got, c.want)
		}
	}
}

func TestAWrongNodeIPNamesEachDistributionsSetting(t *testing.T) {
	for _, nodeIP := range []string{"198.51.100.1", "0.0.0.0"} {
		plan := planner(t).Plan(Facts{Node: JoiningNode("n", "", "", nodeIP), Verdict: matched(t, "'addresses':["+v4+"]")})
		for _, words := range []string{nodeIP, "by themselves", "node-ip on k3s and RKE2", "nodeIP.validSubnets on Talos", "k0s"} {
			if message := plan.Notices[0].Message; !strings.Contains(message, words) {
				t.Errorf("%q lacks %q", message, words)
			}
		}
	}
}

func TestOnlyWhatMusterSetIsRemoved(t *testing.T) {
	const full = `'addresses':[` + v4 + `,` + v6 + `],'zone':'a','labels':{'ours':''},'taints':[{'key':'ours','effect':'NoSchedule'}]`
	for _, c := range []struct {
		promise, record string
		settings        edit
		tamper          func(*v1.Node)
		want            string
	}{
		{"others' labels, taints and kinds of address stay", `'addresses':[` + v4 + `]`, nil, func(n *v1.Node) {
			n.Labels["theirs"] = ""
			n.Spec.Taints = append(n.Spec.Taints, v1.Taint{Key: "ours", Effect: v1.TaintEffectNoExecute})
			n.Status.Addresses = append(n.Status.Addresses, v1.NodeAddress{Type: v1.NodeHostName, Address: "n"})
		}, `Managed [addresses: InternalIP=192.0.2.1,InternalIP=2001:db8::1,Hostname=n -> InternalIP=192.0.2.1,Hostname=n ` +
			`label failure-domain.beta.kubernetes.io/zone: a -> <none> label ours: "" -> <none> label topology.kubernetes.io/zone: a -> <none> taint ours:NoSchedule: "" -> <none>]`},
		{"a running Node keeps its last IP", strings.Replace(full, v4+","+v6, "", 1), nil, nil, "Managed NoAddress []"},
		{"without syncTopology the zone stays", strings.Replace(full, `'zone':'a'`, `'zone':'b','rack':'r'`, 1), func(s *Settings) { s.SyncTopology = false }, nil,
			"Managed [label muster.internal/rack: <none> -> r]"},
		{"a forged annotation cannot have Kubernetes' own keys removed", full, nil, func(n *v1.Node) {
			n.Labels["node-restriction.kubernetes.io/x"] = ""
			n.Spec.Taints = append(n.Spec.Taints, v1.Taint{Key: "node.kubernetes.io/unreachable", Effect: v1.TaintEffectNoExecute})
			syncAnnotation{ID: "i", UpdateTime: noon, Labels: []string{"node-restriction.kubernetes.io/x"}, Taints: []string{"node.kubernetes.io/unreachable:NoExecute"}}.write(n)
		}, "Managed []"},
		{"a broken annotation freezes the Node", "", nil, func(n *v1.Node) { n.Annotations[nodekeys.SyncAnnotation] = "{" }, "Frozen AnnotationUnreadable []"},
	} {
		p := planner(t)
		if c.settings != nil {
			p = planner(t, c.settings)
		}
		node := served(t, p, full)
		if c.tamper != nil {
			c.tamper(node)
		}
		plan := p.Plan(Facts{Node: node, Verdict: matched(t, c.record)})
		if got := fmt.Sprint(reasons(plan), " ", plan.Changes); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.promise, got, c.want)
		}
	}
}

// An annotation that an earlier release wrote must keep its meaning.
func TestTheAnnotationsFormat(t *testing.T) {
	node := served(t, planner(t), `'createTime':'2026-01-05T11:00:00Z','addresses':[`+v4+`],'rack':'r','taints':[{'key':'k','effect':'NoSchedule'}]`)
	const want = `{"id":"i","updateTime":"2026-01-05T12:00:00Z","createTime":"2026-01-05T11:00:00Z","labels":["muster.internal/rack"],"taints":["k:NoSchedule"],"addresses":["InternalIP/IPv4"]}`
	if got := node.Annotations["muster.internal/instance"]; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestWhenANodeMayBeDeleted(t *testing.T) {
	at := func(minutes int) time.Time { return noon.Add(time.Duration(minutes) * time.Minute) }
	for _, c := range []struct {
		promise string
		edit    func(*Planner, *Facts)
		want    string
	}{
		{"retired and not Ready for long enough", func(*Planner, *Facts) {}, "due"},
		{"retired only recently", func(_ *Planner, f *Facts) { f.Verdict.Instance.RetireTime = timestamppb.New(at(46)) }, "Retired DeletionScheduled"},
		{"not Ready only recently", func(_ *Planner, f *Facts) { f.Node.Status.Conditions[0].LastTransitionTime.Time = at(46) }, "Retired DeletionScheduled"},
		{"seen by this shim only recently", func(_ *Planner, f *Facts) { f.DeletableSince = at(46) }, "Retired DeletionScheduled"},
		{"never seen before", func(_ *Planner, f *Facts) { f.DeletableSince = time.Time{} }, "Retired DeletionScheduled"},
		{"Ready", func(_ *Planner, f *Facts) { f.Node.Status.Conditions[0].Status = v1.ConditionTrue }, "Retired InstanceRetired"},
		{"deletion is off", func(p *Planner, _ *Facts) { p.Deletion.Enabled = false }, "Retired DeletionHeld"},
		{"tainted as etcd", func(_ *Planner, f *Facts) { f.Node.Spec.Taints = []v1.Taint{{Key: "node-role.kubernetes.io/etcd"}} }, "Retired DeletionHeld"},
		{"created later", func(_ *Planner, f *Facts) { f.Node.CreationTimestamp.Time = at(11) }, "Retired DeletionHeld"},
		{"created in that second, and served", func(_ *Planner, f *Facts) { f.Node.CreationTimestamp.Time = at(10) }, "due"},
		{"created in that second, and never served", func(_ *Planner, f *Facts) { f.Node.CreationTimestamp.Time, f.Node.Annotations = at(10), nil }, "Retired DeletionHeld"},
		{"seen in service since", func(_ *Planner, f *Facts) { syncAnnotation{ID: "i", UpdateTime: at(15)}.write(f.Node) }, "Frozen RecordOutdated"},
		{"served by another record", func(_ *Planner, f *Facts) { syncAnnotation{ID: "other", UpdateTime: noon}.write(f.Node) }, "Frozen RecordOutdated"},
		{"without a providerID", func(p *Planner, f *Facts) { f.Node.Spec.ProviderID, p.AdoptNodes = "", true }, "Waiting InstanceRetired"},
		{"an outcome from a later daemon", func(_ *Planner, f *Facts) { f.Verdict.Outcome = 99 }, "Frozen RecordMissing"},
	} {
		p := planner(t)
		f := Facts{Node: served(t, p, "'addresses':["+v4+"]"), Verdict: matched(t, ""), DeletableSince: at(20), Now: at(60)}
		f.Node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown, LastTransitionTime: metav1.NewTime(at(20))}}
		f.Verdict.Outcome, f.Verdict.Instance.State = musterv1.ResolveNodeResponse_RETIRED, musterv1.Instance_RETIRED
		f.Verdict.Instance.RetireTime, f.Verdict.Instance.UpdateTime = timestamppb.New(at(10)), timestamppb.New(at(50))
		c.edit(p, &f)
		plan := p.Plan(f)
		got := reasons(plan)
		if plan.Deletion.Due(f.Now) {
			got = "due"
		}
		if got != c.want || plan.Node != nil {
			t.Errorf("%s: got %s, want %s", c.promise, got, c.want)
		}
	}
}

// Upstream passes our addresses through its own helper as it removes the taint. If
// that changed them, or a second plan did, the Node would be rewritten for ever.
func TestASecondPlanChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pool := []string{v4, v6, external, `{'type':'ExternalIP','address':'192.0.2.1'}`, `{'type':'InternalIP','address':'192.0.2.2'}`, `{'type':'Hostname','address':'h'}`}
		recorded := rapid.SliceOfDistinct(rapid.SampledFrom(pool), rapid.ID).Draw(t, "addresses")
		nodeIP := rapid.SampledFrom([]string{"", "192.0.2.1", "203.0.113.1", "2001:db8::1,192.0.2.1", "198.51.100.1"}).Draw(t, "nodeIP")
		p := planner(t, func(s *Settings) { s.TrustedNodeCIDRs = []string{"198.51.100.0/24"} })
		facts := Facts{Node: JoiningNode("n", "", "", nodeIP), Verdict: matched(t, "'zone':'a','addresses':["+strings.Join(recorded, ",")+"]")}

		first := p.Plan(facts).Node
		if first == nil {
			return
		}
		facts.Node = first.DeepCopy()
		if nodeIP != "" {
			var err error
			facts.Node.Status.Addresses, err = helpers.GetNodeAddressesFromNodeIP(nodeIP, first.Status.Addresses)
			if err != nil {
				t.Fatal(err)
			}
		}
		again := p.Plan(facts)
		if len(again.Changes) > 0 || again.Node.Annotations[nodekeys.SyncAnnotation] != first.Annotations[nodekeys.SyncAnnotation] {
			t.Fatal("the second plan changes", again.Changes)
		}
	})
}

func TestANodeMovesOnlyToARecordThatResemblesIt(t *testing.T) {
	reseed := func(f *Facts) {
		syncAnnotation{ID: "i", UpdateTime: nodekeys.SeedTime, CreateTime: noon}.write(f.Node)
		f.Verdict.Instance.UpdateTime = timestamppb.New(nodekeys.SeedTime)
	}
	for _, c := range []struct {
		promise, addresses string
		edit               func(*Facts)
		want               string
	}{
		{"by the daemon's other evidence", v6, func(f *Facts) { f.Verdict.Corroborated = true }, "Managed"},
		{"by its InternalIP", v4, func(*Facts) {}, "Managed"},
		{"not by an ExternalIP, which may be shared", external, func(*Facts) {}, "Frozen InstanceAmbiguous"},
		{"not by the providerID alone", v6, func(*Facts) {}, "Frozen InstanceAmbiguous"},
		{"a new seed needs only to change nothing", external, reseed, "Managed"},
		{"and may change nothing", v6, reseed, "Frozen RecordOutdated"},
	} {
		p := planner(t)
		f := Facts{Node: served(t, p, `'addresses':[`+v4+`,`+external+`]`), Verdict: matched(t, `'addresses':[`+c.addresses+`]`)}
		f.Node.Spec.ProviderID, f.Verdict.Instance.ProviderId, f.Verdict.Instance.Id = "metal://1", "metal://1", "other"
		c.edit(&f)
		if got := reasons(p.Plan(f)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.promise, got, c.want)
		}
	}
}

// Taking over a running Node must not change its primary IP, or take it out of nodeSelector.
func TestTakingOverARunningNode(t *testing.T) {
	for _, c := range []struct {
		promise, record string
		edit            func(*Settings, *Facts)
		want            string
	}{
		{"an IPv6 address does not displace the primary IPv4 one", `'addresses':[` + v6 + `]`, func(*Settings, *Facts) {},
			"Managed [addresses: InternalIP=192.0.2.9 -> InternalIP=192.0.2.9,InternalIP=2001:db8::1]"},
		{"without syncTopology only missing labels are set", `'zone':'b','region':'r'`, func(s *Settings, _ *Facts) { s.SyncTopology = false },
			"Managed [label failure-domain.beta.kubernetes.io/region: <none> -> r label topology.kubernetes.io/region: <none> -> r]"},
		{"a label may not take it out of nodeSelector", `'labels':{'pool':'legacy'}`, func(s *Settings, _ *Facts) { s.NodeSelector = "pool!=legacy" },
			"Waiting LeavesNodeSelector []"},
		{"a short name and other IPs do not get it adopted", `'addresses':[` + v4 + `]`, func(s *Settings, f *Facts) {
			s.AdoptNodes, f.Node.Spec.ProviderID = true, ""
			f.Verdict.Evidence = []musterv1.ResolveNodeResponse_Evidence{musterv1.ResolveNodeResponse_SHORT_NAME}
		}, "Waiting InstanceAmbiguous []"},
		{"a record that was made anew strips nothing", `'createTime':'2026-01-05T12:00:00Z'`, func(_ *Settings, f *Facts) {
			f.Node.Spec.Taints = []v1.Taint{{Key: "k", Effect: v1.TaintEffectNoSchedule}}
			syncAnnotation{"i", noon.Add(-time.Hour), noon.Add(-time.Hour), []string{v1.LabelTopologyZone}, []string{"k:NoSchedule"}, []string{"InternalIP/IPv4"}, ""}.write(f.Node)
		}, "Managed RecordReplaced []"},
	} {
		f := Facts{Node: JoiningNode("n", "muster://i", "", ""), Verdict: matched(t, c.record)}
		f.Node.Spec.Taints, f.Node.Labels = nil, map[string]string{v1.LabelTopologyZone: "a"}
		f.Node.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.9"}}
		plan := planner(t, func(s *Settings) { c.edit(s, &f) }).Plan(f)
		if got := fmt.Sprint(reasons(plan), " ", plan.Changes); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.promise, got, c.want)
		}
	}
}

func TestANewNodeWithoutAProviderIDMayLeaveTheRecordThatItClaimed(t *testing.T) {
	p, node := planner(t), JoiningNode("n", "", "", "")
	claimed := p.Plan(Facts{Node: node, Verdict: matched(t, `'addresses':[`+v4+`,`+v6+`]`)}).Node
	node.Annotations, node.Status = claimed.Annotations, claimed.Status
	older := matched(t, `'addresses':[`+v4+`]`)
	older.Instance.Id, older.Instance.UpdateTime = "other", timestamppb.New(noon.Add(-time.Hour))
	plan := p.Plan(Facts{Node: node, Verdict: older})
	if reasons(plan) != "Managed" || addressesText(plan.Node.Status.Addresses) != "InternalIP=192.0.2.1" {
		t.Errorf("got %s %v", reasons(plan), plan.Changes)
	}
}
