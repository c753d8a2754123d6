package shim

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
)

type object = map[string]any

// settled reports whether a Node is as its plan wants it.
func settled(node *v1.Node, plan nodeplan.Plan) bool {
	return plan.Node != nil && specPatch(node, plan) == nil && statusPatch(node, plan) == nil
}

func specPatch(node *v1.Node, plan nodeplan.Plan) object {
	labels, spec := object{}, object{}
	for _, change := range plan.Changes {
		switch change.What {
		case "label":
			labels[change.Key] = change.New
		case "taint":
			spec["taints"] = plan.Node.Spec.Taints
		case "providerID":
			// Never left to upstream, which on a conflict gives it to whichever Node then has that name.
			spec["providerID"] = change.New
		}
	}
	note := plan.Node.Annotations[nodekeys.SyncAnnotation]
	if len(labels)+len(spec) == 0 && note == node.Annotations[nodekeys.SyncAnnotation] {
		return nil
	}
	return object{"metadata": object{"labels": labels, "annotations": object{nodekeys.SyncAnnotation: note}}, "spec": spec}
}

func statusPatch(node *v1.Node, plan nodeplan.Plan) object {
	if slices.Equal(node.Status.Addresses, plan.Node.Status.Addresses) {
		return nil
	}
	return object{"metadata": object{}, "status": object{"addresses": plan.Node.Status.Addresses}}
}

// apply carries out a plan, on the condition that the Node has not changed since it was made.
func (c *nodeController) apply(ctx context.Context, node *v1.Node, plan nodeplan.Plan, state *state) error {
	if settled(node, plan) {
		if nodeplan.Uninitialized(node) {
			c.view.handOver(node)
		}
		return nil
	}

	version := node.ResourceVersion
	send := func(patch object, subresource ...string) error {
		if patch == nil {
			return nil
		}
		var written *v1.Node
		var err error
		if nodeplan.Uninitialized(node) && node.Spec.ProviderID == "" && len(subresource) == 0 {
			// An update costs the API server far less. It would drop fields that we do not
			// know, so it is only for a Node that upstream is about to update anyway.
			written, err = c.kube.CoreV1().Nodes().Update(ctx, plan.Node, metav1.UpdateOptions{FieldManager: component})
		} else {
			written, err = c.patch(ctx, node.Name, version, patch, subresource...)
		}
		if err != nil {
			return err
		}
		if written.ResourceVersion == version { // a webhook undid the patch, and no update will follow
			return nil
		}
		state.overwritten, version = append(state.overwritten, version), written.ResourceVersion
		nodeWrites.Inc()
		return nil
	}
	steps := []func() error{
		func() error { return send(statusPatch(node, plan), "status") },
		func() error { return send(specPatch(node, plan)) },
	}
	// The note says which addresses may be removed, so it is replaced after they
	// are. A first note comes first, since it is what claims the machine.
	if !nodeplan.HasSyncAnnotation(node) || node.Spec.ProviderID == "" {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}

	klog.V(2).InfoS("Updated Node", "node", node.Name, "instance", plan.Instance.Id, "changes", plan.Changes)
	state.contest.wrote(plan, time.Now())
	if nodeplan.Uninitialized(node) {
		return nil
	}
	return c.announce(ctx, node, plan.Changes)
}

// patch fails unless the Node still has that version.
func (c *nodeController) patch(ctx context.Context, name, version string, patch object, subresource ...string) (*v1.Node, error) {
	patch["metadata"].(object)["resourceVersion"] = version
	data, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return c.kube.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: component}, subresource...)
}

// announce writes Events for the changes to a running Node that its workloads may feel.
func (c *nodeController) announce(ctx context.Context, node *v1.Node, changes []nodeplan.Change) (err error) {
	byReason := map[nodeplan.Reason][]string{}
	for _, change := range changes {
		if reason := change.Reason(); reason != "" {
			byReason[reason] = append(byReason[reason], strings.TrimPrefix(change.String(), "label "))
		}
	}
	for reason, lines := range byReason {
		err = errors.Join(err, c.events.post(ctx, node, nodeplan.Notice{Reason: reason, Message: strings.Join(lines, "; ")}))
	}
	return err
}
