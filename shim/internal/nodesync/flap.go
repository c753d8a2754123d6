package nodesync

import (
	"fmt"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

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
