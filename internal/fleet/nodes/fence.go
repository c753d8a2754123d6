package nodes

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A fence is a person's word that a Node's machine is dead. It holds for one outage, so it cannot hit the Node again
// after the machine has been repaired.
type fence struct {
	// Outage is the Node's notReadyTime.
	Outage time.Time `json:"outage"`
	Reason string    `json:"reason"`
	Actor  string    `json:"actor"`
	Time   time.Time `json:"time"`
}

var fences = ledger.NewJSONMap[fence]("fences")

func (f fence) holdsFor(n *musterv1.Node) bool {
	return n.GetNotReadyTime() != nil && !n.Ready && n.NotReadyTime.AsTime().Equal(f.Outage)
}

// FenceOf returns nil unless a Node is fenced in its present outage.
func (v *View) FenceOf(n *musterv1.Node) *musterv1.Fence {
	f := fences.Get(v.snapshot, keyOfNode(n))
	if f.Time.IsZero() || !f.holdsFor(n) {
		return nil
	}
	return &musterv1.Fence{Reason: f.Reason, Actor: f.Actor, Time: timestamppb.New(f.Time)}
}

// FenceIn returns the fence of a machine whose Node has not been Ready since a time, or nil.
func (v *View) FenceIn(in *musterv1.Instance, outage *timestamppb.Timestamp) *musterv1.Fence {
	if outage == nil {
		return nil
	}
	for _, n := range v.NodesOf(in) {
		if f := v.FenceOf(n); f != nil && v.sees(n.Cluster) && n.NotReadyTime.AsTime().Equal(outage.AsTime()) {
			return f
		}
	}
	return nil
}

// NodeToFence returns a machine's Node if that may be fenced. Its errors read as the end of "n1 cannot be fenced:".
func (v *View) NodeToFence(in *musterv1.Instance) (*musterv1.Node, error) {
	status, n := v.StatusOf(in)
	switch status {
	case Unknown:
		return nil, errors.New("its cluster is silent, so its Node may be Ready; see muster status")
	case None:
		return nil, errors.New("it has no Node, so there are no pods to release")
	default:
	}
	for _, own := range v.NodesOf(in) {
		if own.Ready {
			return nil, fmt.Errorf("%s is Ready, so the machine is alive", v.DescribeNode(own))
		}
	}
	if why := v.WhyMayBeAnotherNode(in, func(*musterv1.Node) bool { return false }); why != "" {
		return nil, errors.New(why)
	}
	switch {
	case n.Outcome != musterv1.InstanceNode_MANAGED:
		return nil, fmt.Errorf("the shim does not manage its Node %s, and would not taint it; see muster describe %s", n.Name, in.Name)
	case n.NotReadyTime == nil:
		return nil, fmt.Errorf("the shim does not say since when its Node %s is not Ready; upgrade muster-ccm", n.Name)
	}
	return n, nil
}

// Fence stores the fence of a Node that is from NodeToFence.
func Fence(tx *changelog.Tx, n *musterv1.Node, reason string) {
	tx.Write(fences.Put(keyOfNode(n), fence{n.NotReadyTime.AsTime(), reason, tx.Caller.Name, tx.Time}))
}

// Unfence deletes a Node's fence.
func Unfence(tx *changelog.Tx, n *musterv1.Node) {
	tx.Write(store.Op{Bucket: fences.Bucket, Key: keyOfNode(n)})
}
