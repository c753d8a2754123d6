package nodes

import (
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Status says whether a machine has a Node. The values are those of the list's filter.
type Status string

// The statuses.
const (
	Ready    Status = "ready"
	NotReady Status = "notReady"
	None     Status = "none"
	// Unknown means that a cluster which may have the Node is silent.
	Unknown Status = "unknown"
)

// Statuses lists them all.
var Statuses = []Status{Ready, NotReady, None, Unknown}

// A View joins the records and the reports of one snapshot, as one caller sees them at one time.
type View struct {
	snapshot *ledger.Snapshot
	records  *inventory.Index
	reports  *reports
	caller   auth.Caller
	now      time.Time
	// allReporting reports whether some cluster has reported, and none is silent.
	allReporting func() bool
	// These are for mayMatchByFacts.
	asked          atomic.Int64
	matchedByFacts func() map[string]bool
}

// NewView returns a view.
func NewView(s *ledger.Snapshot, caller auth.Caller, now time.Time) *View {
	v := &View{snapshot: s, records: inventory.IndexOf(s), reports: reportsOf(s), caller: caller, now: now}
	v.allReporting = sync.OnceValue(func() bool {
		return v.reports.clusters.Len() > 0 && !slices.Contains(slices.Collect(maps.Values(v.Silence())), true)
	})
	v.matchedByFacts = sync.OnceValue(v.matchAllByFacts)
	return v
}

// NotReady yields the Nodes of every cluster that were not Ready when last reported.
func (v *View) NotReady() iter.Seq[*musterv1.Node] {
	return func(yield func(*musterv1.Node) bool) {
		for n := range withPrefix(v.reports.nodes, "", "") {
			if !n.Ready && !yield(n) {
				return
			}
		}
	}
}

// Silence says whether each cluster is silent, whoever the caller is. One that has machines and has never reported is.
func (v *View) Silence() map[string]bool {
	silence := map[string]bool{}
	for name := range v.reports.clusters.Scan {
		silence[name] = v.silent(name)
	}
	for name := range v.records.CountByCluster(record.Active) {
		if name != "" {
			silence[name] = v.silent(name)
		}
	}
	return silence
}

// sees is stricter than auth.Caller.Sees: the Nodes of a shim without a cluster are not shared with other clusters.
func (v *View) sees(cluster string) bool { return v.caller.Owns(cluster) }

func (v *View) silent(cluster string) bool {
	c, _ := v.reports.clusters.Get(cluster)
	return c.silent(v.now)
}

// StatusOf says whether a machine has a Node, and returns that Node if the caller may see it.
func (v *View) StatusOf(in *musterv1.Instance) (Status, *musterv1.Node) {
	return v.statusOf(in.Cluster, v.NodesOf(in))
}

// StatusOfEntry is StatusOf for a record that is not decoded.
func (v *View) StatusOfEntry(e *inventory.Entry) (Status, *musterv1.Node) {
	return v.statusOf(e.Cluster, v.NodesOfEntry(e))
}

func (v *View) statusOf(cluster string, all []*musterv1.Node) (Status, *musterv1.Node) {
	var best *musterv1.Node
	for _, n := range all {
		if v.sees(n.Cluster) && (best == nil || v.rank(n) > v.rank(best)) {
			best = n
		}
	}
	switch {
	case best != nil && v.silent(best.Cluster):
		return Unknown, best
	case best != nil && best.Ready:
		return Ready, best
	case best != nil:
		return NotReady, best
	case len(all) > 0:
		return Unknown, nil
	case cluster != "" && !v.silent(cluster), cluster == "" && v.allReporting():
		return None, nil
	default:
		return Unknown, nil
	}
}

// rank chooses among a machine's Nodes, such as an old one and the one that it registered after a rename.
func (v *View) rank(n *musterv1.Node) (rank int) {
	for _, better := range []bool{!v.silent(n.Cluster), n.Outcome == musterv1.InstanceNode_MANAGED, n.Ready} {
		rank *= 2
		if better {
			rank++
		}
	}
	return rank
}

// WithNode returns a record with its fields node and nodeStatus set. It does not change its argument.
func (v *View) WithNode(in *musterv1.Instance) *musterv1.Instance {
	status, n := v.StatusOf(in)
	out := in.CloneVT()
	out.NodeStatus = new(string(status))
	if n != nil {
		out.Node = &musterv1.InstanceNode{
			Cluster: n.Cluster, Name: n.Name, Ready: status == Ready, Outcome: v.outcomeOf(n), ObserveTime: n.ObserveTime,
			Drain: v.shownDrain(n), Fence: v.FenceOf(n), OutOfService: n.OutOfService,
		}
	}
	return out
}

func (v *View) outcomeOf(n *musterv1.Node) musterv1.InstanceNode_Outcome {
	if v.silent(n.Cluster) {
		return musterv1.InstanceNode_UNKNOWN
	}
	return n.Outcome
}

// lacksMachine reports whether a Node should have a record, and has none.
func (v *View) lacksMachine(n *musterv1.Node) bool {
	return n.Outcome != musterv1.InstanceNode_EXCLUDED && !v.silent(n.Cluster) && v.entryOf(n) == nil
}
