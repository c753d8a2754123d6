package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A departure says that a control-plane Node's machine has been told to go down. A Node stays Ready for most of a minute
// after its machine is off, so its report alone would let the next one follow it. A departure ends with the Node's next boot.
type departure struct {
	InstanceID string    `json:"instanceId"`
	BootID     string    `json:"bootId,omitempty"`
	Actor      string    `json:"actor"`
	Until      time.Time `json:"until"`
}

var departures = ledger.NewJSONMap[departure]("node-departures")

// NoteDeparture belongs in the commit that claims an off command, or asks for a reinstall. cause tells those apart.
func NoteDeparture(tx *changelog.Tx, in *musterv1.Instance, cause string, until time.Time) {
	for _, n := range NewView(tx.Snapshot, tx.Caller, tx.Time).NodesOf(in) {
		if n.GetControlPlane() {
			tx.Write(departures.Put(keyOfNode(n)+" "+cause, departure{in.Id, n.GetBootId(), tx.Caller.Name, until}))
		}
	}
}

// appendDeleted adds a departure for each control-plane Node that some ops delete. Its machine is probably about to go
// down, and without the Node nothing else would show that the control plane lacks it.
func appendDeleted(ops, planned []store.Op, s *ledger.Snapshot, now time.Time) []store.Op {
	for _, op := range planned {
		n, _ := reportsOf(s).nodes.Get(op.Key)
		if len(op.Value) > 0 || !n.GetControlPlane() || n.InstanceId == "" {
			continue
		}
		// A large report is planned again after each of its commits, and must then have less to write.
		key := keyOf(n.Cluster, "") + " " + n.Name
		if next := (departure{InstanceID: n.InstanceId, Until: now.Add(time.Hour)}); !departures.Get(s, key).Until.Equal(next.Until) {
			ops = append(ops, departures.Put(key, next))
		}
	}
	return ops
}

// CancelDeparture is for a cause that is known to have had no effect.
func CancelDeparture(tx *changelog.Tx, in *musterv1.Instance, cause string) {
	for _, n := range NewView(tx.Snapshot, tx.Caller, tx.Time).NodesOf(in) {
		if n.GetControlPlane() {
			tx.Write(store.Op{Bucket: departures.Bucket, Key: keyOfNode(n) + " " + cause})
		}
	}
}

// WhyControlPlaneNeedsIt is empty unless a machine has a control-plane or etcd Node, and another of its cluster is out.
func (v *View) WhyControlPlaneNeedsIt(in *musterv1.Instance) string {
	own := v.NodesOf(in)
	for _, n := range own {
		if !n.GetControlPlane() {
			continue
		}
		if why := cmp.Or(v.whyPeerIsOut(n.Cluster, own), v.whyPeerIsMissing(n.Cluster)); why != "" && !v.sees(n.Cluster) {
			return "it is in the control plane of another cluster"
		} else if why != "" {
			return fmt.Sprintf("its Node %s is in the control plane, and so is %s", n.Name, why)
		}
	}
	return ""
}

// IsWholeControlPlane reports whether a machine has the only control-plane or etcd Node of a cluster.
func (v *View) IsWholeControlPlane(in *musterv1.Instance) bool {
	own := v.NodesOf(in)
	return slices.ContainsFunc(own, func(n *musterv1.Node) bool { return n.GetControlPlane() && len(v.peers(n.Cluster, own)) == 0 })
}

// peers returns a cluster's control-plane Nodes, except for a machine's own.
func (v *View) peers(cluster string, own []*musterv1.Node) (found []*musterv1.Node) {
	for n := range OfCluster(v.snapshot, cluster) {
		if n.GetControlPlane() && !slices.Contains(own, n) {
			found = append(found, n)
		}
	}
	return found
}

func (v *View) whyPeerIsOut(cluster string, own []*musterv1.Node) string {
	for _, n := range v.peers(cluster, own) {
		if why := v.whyOut(n); why != "" {
			return n.Name + ", " + why
		}
	}
	return ""
}

// whyPeerIsMissing finds a machine whose Node has been deleted, as for a reinstall.
func (v *View) whyPeerIsMissing(cluster string) string {
	for key, d := range departures.In(v.snapshot).Scan {
		if !strings.HasPrefix(key, keyOf(cluster, "")) || !v.now.Before(d.Until) {
			continue
		}
		r := v.records.First(record.ByID.Of(record.Fold(d.InstanceID)), inventory.UsableBy(cluster))
		if r != nil && r.Active() && !slices.ContainsFunc(v.NodesOf(r.Instance), (*musterv1.Node).GetControlPlane) {
			return r.Name + ", whose Node has been deleted; wait until it has joined the control plane again, " +
				"or retire its record if it is gone for good"
		}
	}
	return ""
}

func (v *View) whyOut(n *musterv1.Node) string {
	if !n.Ready {
		return "which is not Ready; bring that one back first, or retire its record and delete its Node if it is gone for good"
	}
	if v.machineOf(n).GetMaintenance() != nil {
		return "which is in maintenance; take one at a time, and end that maintenance first"
	}
	for key, d := range departures.In(v.snapshot).Scan {
		if strings.HasPrefix(key, keyOfNode(n)+" ") && d.BootID == n.GetBootId() && v.now.Before(d.Until) {
			return fmt.Sprintf("which %s has asked to switch off or reinstall; wait until it has started again", d.Actor)
		}
	}
	return ""
}
