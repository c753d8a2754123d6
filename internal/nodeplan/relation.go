package nodeplan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// howToRemoveAnnotation ends a message with the command that lets a frozen Node start afresh.
func howToRemoveAnnotation(node *v1.Node) string {
	return fmt.Sprintf("run: kubectl annotate node %s %s-", node.Name, nodekeys.SyncAnnotation)
}

// howToAcceptRecord ends the message of a Node that is frozen because its record is outdated.
func howToAcceptRecord(node *v1.Node, in *musterv1.Instance) string {
	if in.State == musterv1.Instance_RETIRED { // muster confirm refuses a retired record
		return fmt.Sprintf("or if the machine is in service, run: muster reinstate %s; or to accept the retirement, %s",
			in.Id, howToRemoveAnnotation(node))
	}
	return fmt.Sprintf("or to have the Node follow this record, run: muster confirm %s; "+
		"or to do that and leave on the Node what muster has set, %s", in.Name, howToRemoveAnnotation(node))
}

// A relation is how a record compares with the one that a Node last followed.
type relation int

const (
	firstRecord relation = iota // the Node has followed no record yet
	sameRecord
	newerRecord
	// rolledBack cannot be a later state of what the Node followed, as after restoring a backup. The Node is frozen.
	rolledBack
	// recreated was made after the Node's last change, perhaps in haste after a loss. The Node follows it, but keeps
	// what it lacks, because nobody decided to remove that.
	recreated
	// reseeded comes from a daemon's seed, and so did the Node's record, but from another run of it. Nothing tells
	// which of the two is right, so the Node follows it only if that changes nothing.
	reseeded
	// rematched is another record than the one that a new Node has claimed. That Node has no providerID yet, so it is
	// free to follow this one, and loses what the first gave it.
	rematched
)

// relationOf is the only place that compares a record's times with the Node's. For rolledBack it also says why.
func relationOf(node *v1.Node, in *musterv1.Instance, last syncAnnotation) (_ relation, why string) {
	created, updated, retired := in.CreateTime.AsTime(), in.UpdateTime.AsTime(), in.RetireTime.AsTime()
	isRetired, isSeed := in.State == musterv1.Instance_RETIRED, updated.Equal(nodekeys.SeedTime)
	isReseeded := isSeed && last.UpdateTime.Equal(nodekeys.SeedTime) && !created.Equal(last.CreateTime)
	switch {
	case last.ID == "":
		return firstRecord, ""
	case (in.Id != last.ID || isReseeded && !isRetired) && node.Spec.ProviderID == "" && Uninitialized(node):
		return rematched, ""
	case isSeed && last.UpdateTime.After(nodekeys.SeedTime):
		return rolledBack, fmt.Sprintf("the record of %s is the daemon's seed, but the Node has followed a change from %s",
			in.Name, formatTime(last.UpdateTime))
	case updated.Before(last.UpdateTime):
		return rolledBack, fmt.Sprintf("the record of %s dates from %s, but the Node has followed one from %s",
			in.Name, formatTime(updated), formatTime(last.UpdateTime))
	// A Node follows only active records, so a real retirement is later than its annotation. This compares
	// retireTime, because editing a stale retired record moves its updateTime.
	case isRetired && !retired.After(last.UpdateTime):
		return rolledBack, fmt.Sprintf("%s was retired at %s, but the Node has seen it in service at %s",
			in.Name, formatTime(retired), formatTime(last.UpdateTime))
	case isRetired && in.Id != last.ID:
		return rolledBack, fmt.Sprintf("its providerID names the retired record %s, but the Node has followed %s",
			in.Id, last.ID)
	case isReseeded:
		return reseeded, ""
	case created.After(last.UpdateTime) && created.After(last.CreateTime):
		return recreated, ""
	case updated.After(last.UpdateTime):
		return newerRecord, ""
	default:
		return sameRecord, ""
	}
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// limitedTo returns the annotation with only the keys that a record has, so that a plan removes nothing.
func (a syncAnnotation) limitedTo(in *musterv1.Instance) syncAnnotation {
	labels := LabelsOf(in)
	a.Labels = slices.DeleteFunc(slices.Clone(a.Labels), func(key string) bool { return !hasKey(labels, key) })
	a.Taints = slices.DeleteFunc(slices.Clone(a.Taints), func(key string) bool { return !recordHasTaint(in, key) })
	a.Addresses = nil
	return a
}

// leftoverNotices lists what muster had set on a Node, and no longer owns because a recreated record lacks it.
func leftoverNotices(node *v1.Node, plan Plan, last, next syncAnnotation) []Notice {
	dropped := func(key string, before, after []string) bool {
		return slices.Contains(before, key) && !slices.Contains(after, key)
	}
	var left []string
	recorded := recordedAddresses(plan.Instance)
	for _, a := range plan.Node.Status.Addresses {
		if dropped(addressKind(a), last.Addresses, next.Addresses) && !slices.Contains(recorded, a) {
			left = append(left, string(a.Type)+" "+a.Address)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(plan.Node.Labels)) {
		if dropped(key, last.Labels, next.Labels) {
			left = append(left, "label "+key)
		}
	}
	for _, t := range plan.Node.Spec.Taints {
		if dropped(taintKey(t), last.Taints, next.Taints) {
			left = append(left, "taint "+taintKey(t))
		}
	}
	if plan.Node.Spec.Unschedulable && CordonedByShim(node) && !CordonedByShim(plan.Node) {
		left = append(left, "the maintenance that cordoned the Node")
	}
	if len(left) == 0 {
		return nil
	}
	return []Notice{Noticef(ReasonRecordReplaced, "the Node now follows a newer record, %s, which lacks %s; "+
		"these stay on the Node until you remove them with kubectl", plan.Instance.Name, strings.Join(left, ", "))}
}
