package nodesync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/metrics"
)

// A write is one request to the API server.
type write struct {
	patch  controller.Patch
	status bool // it goes to the status subresource
}

// writesFor returns the writes that make a Node as its plan wants it, in the order to send them. It leaves to upstream
// what upstream can write to a new Node.
func writesFor(node *v1.Node, plan nodeplan.Plan) (writes []write) {
	addresses := addressesPatch(node, plan.Node)
	hasAddresses := slices.Equal(node.Status.Addresses, plan.Node.Status.Addresses)
	if upstreamCanFinish(node, plan) {
		annotation := plan.Node.Annotations[nodekeys.SyncAnnotation]
		if !hasAddresses || !nodeplan.HasSyncAnnotation(node) {
			return []write{claimWrite(&annotation, addresses)}
		}
		if node.Annotations[nodekeys.SyncAnnotation] == annotation {
			return nil
		}
		// The record has changed since the claim, and upstream may be writing the old one. The write below stops that.
	}

	switch {
	case hasAddresses:
	case node.Spec.ProviderID == "" && nodeplan.HasSyncAnnotation(node):
		// The Node can still change its record. Its claim must own its addresses even if the next write fails.
		writes = append(writes, claimWrite(new(nodeplan.AnnotationForAddresses(node, plan.Node)), addresses))
	default:
		writes = append(writes, write{controller.Patch{"status": addresses}, true})
	}
	if patch := specPatch(node, plan); patch != nil {
		writes = append(writes, write{patch, false})
	}
	// The annotation says which addresses may be removed, so it is normally replaced after they are.
	// On the first sync, write the annotation before the addresses: it reserves the record.
	if !nodeplan.HasSyncAnnotation(node) {
		slices.Reverse(writes)
	}
	return writes
}

// claimWrite sets a Node's addresses together with its sync annotation, which nil removes. No label may go with them,
// because admission policies for nodes do not see a write to the status.
func claimWrite(annotation *string, addresses controller.Patch) write {
	claim := controller.Patch{"annotations": controller.Patch{nodekeys.SyncAnnotation: annotation}}
	return write{controller.Patch{"metadata": claim, "status": addresses}, true}
}

// withdrawClaim takes back the first write to a new Node, so that another Node can have the machine.
func (c *Controller) withdrawClaim(ctx context.Context, node, unclaimed *v1.Node, state *state) error {
	written, err := c.PatchNodeStatus(ctx, node, claimWrite(nil, addressesPatch(node, unclaimed)).patch)
	if err == nil {
		state.recordWrite(node, written)
	}
	return err
}

// recordWrite remembers the version that a write has replaced. If a webhook undid the write, the
// version is the same, and the cache will show no update.
func (s *state) recordWrite(before, after *v1.Node) {
	if after.ResourceVersion != before.ResourceVersion {
		s.replacedVersions = append(s.replacedVersions, before.ResourceVersion)
		metrics.NodeWrites.Inc()
	}
}

// addressesPatch returns the part of a strategic merge patch that replaces a Node's addresses.
func addressesPatch(node, planned *v1.Node) controller.Patch {
	var list []any
	for _, address := range planned.Status.Addresses {
		list = append(list, address)
	}
	// Without this, addresses are merged by type. With no list to replace, an old API server would store it as an address.
	if len(node.Status.Addresses) > 0 {
		list = append(list, controller.Patch{"$patch": "replace"})
	}
	return controller.Patch{"addresses": list}
}

// specPatch returns the patch of a Node's labels, annotations, taints, cordon and providerID, or nil if they are right.
func specPatch(node *v1.Node, plan nodeplan.Plan) controller.Patch {
	labels, spec := controller.Patch{}, controller.Patch{}
	for _, change := range plan.Changes {
		switch change.What {
		case "label":
			labels[change.Key] = change.New
		case "taint":
			spec["taints"] = plan.Node.Spec.Taints
		case "unschedulable":
			spec["unschedulable"] = plan.Node.Spec.Unschedulable
		case "providerID":
			spec["providerID"] = change.New
		}
	}
	if len(labels)+len(spec) == 0 && maps.Equal(node.Annotations, plan.Node.Annotations) {
		return nil
	}
	annotations := controller.Patch{nodekeys.SyncAnnotation: plan.Node.Annotations[nodekeys.SyncAnnotation]}
	if value, wanted := plan.Node.Annotations[nodekeys.CordonAnnotation]; wanted {
		annotations[nodekeys.CordonAnnotation] = value
	} else if metav1.HasAnnotation(node.ObjectMeta, nodekeys.CordonAnnotation) {
		annotations[nodekeys.CordonAnnotation] = nil
	}
	return controller.Patch{"metadata": controller.Patch{"labels": labels, "annotations": annotations}, "spec": spec}
}

// apply carries out a plan, on the condition that the Node has not changed since the plan was made.
func (c *Controller) apply(ctx context.Context, node *v1.Node, plan nodeplan.Plan, state *state) error {
	writes := writesFor(node, plan)
	if len(writes) == 0 {
		if nodeplan.Uninitialized(node) {
			c.filter.HandOver(node)
		}
		return nil
	}

	current := node
	for _, w := range writes {
		written, err := c.send(ctx, current, plan, w)
		if err != nil {
			return err
		}
		state.recordWrite(current, written)
		current = written
	}

	klog.V(2).InfoS("Updated Node", "node", node.Name, "instance", plan.Instance.Id, "changes", plan.Changes)
	state.flaps.RecordWrite(repairOf(plan), time.Now())
	var err error
	if notice, changed := nodeplan.CordonNotice(node, plan); changed {
		err = c.PostEvent(ctx, node, notice)
	}
	if nodeplan.Uninitialized(node) {
		if current.ResourceVersion != node.ResourceVersion {
			state.preparedVersion = current.ResourceVersion
		}
		return err
	}
	return errors.Join(err, c.reportChanges(ctx, node, plan.Changes))
}

// isRefusal reports whether the API server has denied a write, so that trying again will not help by itself.
func isRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) }

func (c *Controller) send(ctx context.Context, node *v1.Node, plan nodeplan.Plan, w write) (*v1.Node, error) {
	switch {
	case w.status:
		return c.PatchNodeStatus(ctx, node, w.patch)
	case nodeplan.Uninitialized(node) && node.Spec.ProviderID == "":
		// An update costs the API server far less than a patch. It drops fields that this
		// program does not know, so it is only for a Node that upstream is about to update anyway.
		planned := *plan.Node
		planned.ResourceVersion = node.ResourceVersion // the addresses may have been written since the plan was made
		return c.Kube.CoreV1().Nodes().Update(ctx, &planned, metav1.UpdateOptions{FieldManager: controller.Component})
	default:
		return c.PatchNode(ctx, node, w.patch)
	}
}

// reportChanges writes Events for the changes to a running Node that may affect its workloads.
func (c *Controller) reportChanges(ctx context.Context, node *v1.Node, changes []nodeplan.Change) (err error) {
	byReason := map[nodeplan.Reason][]string{}
	for _, change := range changes {
		if reason := change.Reason(); reason != "" {
			byReason[reason] = append(byReason[reason], strings.TrimPrefix(change.String(), "label "))
		}
	}
	for reason, lines := range byReason {
		err = errors.Join(err, c.PostEvent(ctx, node, nodeplan.Notice{Reason: reason, Message: strings.Join(lines, "; ")}))
	}
	return err
}

// repairOf identifies what a plan writes. It includes the annotation, so a change of the record is never held back.
func repairOf(plan nodeplan.Plan) string {
	return fmt.Sprint(plan.Changes, plan.Node.Annotations[nodekeys.SyncAnnotation])
}

func flapNotice(plan nodeplan.Plan) nodeplan.Notice {
	return nodeplan.Noticef(nodeplan.ReasonNodeContested,
		"something keeps undoing this, so it is repaired only every %v: %.500v; stop the other writer, "+
			"which may be another cloud provider, or a kubelet without --cloud-provider=external",
		controller.FlapBackoff, fmt.Sprint(plan.Changes))
}
