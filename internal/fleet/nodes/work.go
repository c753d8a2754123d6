package nodes

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has the rule for switching a machine off, and for reinstalling it.

// A Proof is what must show that a Ready Node is drained.
type Proof int

const (
	// LastReport is for a preview.
	LastReport Proof = iota
	// FreshCheck is the shim's answer to the check that AwaitDrained has just made.
	FreshCheck
)

// ProofFor returns the proof that a request needs.
func ProofFor(validateOnly bool) Proof {
	if validateOnly {
		return LastReport
	}
	return FreshCheck
}

// WhyMayHaveWork says why a machine must stay up, and what to do about that. It is empty only if a fresh report shows
// that the machine has no Node, or if the machine is in maintenance and its Node is drained or not Ready.
func (v *View) WhyMayHaveWork(in *musterv1.Instance, proof Proof) string {
	why, _ := v.judgeWork(in, proof)
	return why
}

// judgeWork also says whether the shim's next reports may lift the reason, with nobody doing anything.
func (v *View) judgeWork(in *musterv1.Instance, proof Proof) (why string, mayPass bool) {
	if in.Cluster == "" {
		return fmt.Sprintf("it has no cluster, so no report says whether it has a Node; "+
			"set one with muster set %s --cluster NAME", in.Name), false
	}
	own := v.NodesOf(in)
	isOwn := func(n *musterv1.Node) bool { return slices.Contains(own, n) }
	why = cmp.Or(v.whyUnknown(in, own), whyNeedsMaintenance(in, own), v.WhyMayBeAnotherNode(in, isOwn), v.WhyControlPlaneNeedsIt(in))
	if why != "" {
		return why, false
	}
	for _, n := range own {
		if !n.Ready { // its pods cannot end, so a drain would wait for ever
			continue
		}
		if why, mayPass := v.whyNotDrained(in, n, proof); why != "" {
			return why, mayPass
		}
	}
	return "", false
}

func (v *View) whyUnknown(in *musterv1.Instance, own []*musterv1.Node) string {
	if v.silent(in.Cluster) {
		return fmt.Sprintf("its cluster %s is silent, so nothing is known of its Node; see muster status", in.Cluster)
	}
	for _, n := range own {
		if n.Cluster != in.Cluster && (v.silent(n.Cluster) || !v.sees(n.Cluster)) {
			return fmt.Sprintf("nothing is known of %s; correct the record's cluster, or delete that Node", v.DescribeNode(n))
		}
	}
	return ""
}

func whyNeedsMaintenance(in *musterv1.Instance, own []*musterv1.Node) string {
	if in.Maintenance != nil || len(own) == 0 {
		return ""
	}
	if i := slices.IndexFunc(own, (*musterv1.Node).GetReady); i >= 0 {
		return fmt.Sprintf("it has the Node %s; run muster maintenance start %s --drain --wait", own[i].Name, in.Name)
	}
	return fmt.Sprintf("it has the Node %s, which is not Ready; run muster maintenance start %s", own[0].Name, in.Name)
}

func (v *View) whyNotDrained(in *musterv1.Instance, n *musterv1.Node, proof Proof) (why string, mayPass bool) {
	switch {
	case !v.mayDrain(n.Cluster):
		return fmt.Sprintf("nothing shows that its Node %s is drained, because %s", n.Name, whyNoDrain(n.Cluster)), false
	case !n.Cordoned && n.Outcome == musterv1.InstanceNode_MANAGED:
		return fmt.Sprintf("its Node %s is not cordoned yet; if this lasts, read the log of muster-ccm", n.Name), true
	case !n.Cordoned:
		return fmt.Sprintf("its Node %[1]s is not cordoned, and the shim does not manage it; run kubectl drain %[1]s", n.Name), false
	case n.Drain == nil || proof == FreshCheck && !v.isChecked(in, n):
		return fmt.Sprintf("the shim has not said in time whether its Node %s is drained; try again, or read the log of muster-ccm",
			n.Name), true
	case n.Drain.Drained:
		return "", false
	}
	left := fmt.Sprintf("its Node %s is not drained (%s)", n.Name, cmp.Or(n.Drain.Message, words.Count(n.Drain.Pods, "pod")))
	switch {
	case in.Maintenance.Drain == nil:
		return fmt.Sprintf("%s; run muster maintenance start %s --drain --wait", left, in.Name), false
	case n.Drain.NeedsPermission:
		return left + "; remove those pods, or let the drain delete them: see muster maintenance start --help", false
	default:
		return fmt.Sprintf("%s; run muster wait %s --for drained", left, in.Name), proof == FreshCheck && !n.Drain.Blocked
	}
}

func (v *View) mayDrain(cluster string) bool {
	c, _ := v.reports.clusters.Get(cluster)
	return c.MayDrain
}

func whyNoDrain(cluster string) string {
	return fmt.Sprintf("the shim of the cluster %s may not see or evict pods; give it the setting drain: {enabled: true}",
		refusal.Quote(cluster))
}

// WhyCannotDrain names the setting that the shim of a machine's cluster lacks. It is empty if no such shim has reported.
func (v *View) WhyCannotDrain(in *musterv1.Instance) string {
	var clusters []string
	for _, n := range v.NodesOf(in) {
		clusters = append(clusters, n.Cluster)
	}
	if in.Cluster != "" {
		clusters = append(clusters, in.Cluster)
	}
	for _, name := range clusters {
		if c, hasReported := v.reports.clusters.Get(name); hasReported && !c.MayDrain && v.sees(name) {
			return whyNoDrain(name)
		}
	}
	return ""
}
