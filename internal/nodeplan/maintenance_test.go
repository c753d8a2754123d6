package nodeplan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestMaintenance(t *testing.T) {
	const (
		inService     = `'addresses':[` + v4 + `]`
		inMaintenance = inService + `,'maintenance':{'reason':'new disk'}`
	)
	later := timestamppb.New(noon.Add(time.Hour))
	cordon := func(f *Facts) { f.Node.Spec.Unschedulable = true }
	uncordon := func(f *Facts) { f.Node.Spec.Unschedulable = false }
	for _, c := range []struct {
		promise, before, after string
		edit                   func(*Facts)
		want                   string
	}{
		{"its start cordons the Node", inService, inMaintenance, nil, "Managed: cordoned marked Cordoned"},
		{"nothing changes while it lasts", inMaintenance, inMaintenance, nil, "Managed: cordoned marked"},
		{"its end uncordons the Node", inMaintenance, inService, nil, "Managed: Uncordoned"},
		{"somebody else's cordon is not taken over", inService, inMaintenance, cordon, "Managed: cordoned"},
		{"and is not lifted", inService, inService, cordon, "Managed: cordoned"},
		{"an uncordon by hand is undone", inMaintenance, inMaintenance, uncordon, "Managed: cordoned marked Cordoned"},
		{"a mark without a cordon is removed", inMaintenance, inService, uncordon, "Managed:"},
		{"removing the mark keeps the cordon", inMaintenance, inService, func(f *Facts) {
			delete(f.Node.Annotations, nodekeys.CordonAnnotation)
		}, "Managed: cordoned"},
		{"a Node that joins is cordoned at once", inService, inMaintenance, func(f *Facts) {
			f.Node = JoiningNode("n", "", "", "")
		}, "Managed: cordoned marked Cordoned"},
		{"a restored record does not uncordon", inMaintenance, inService, func(f *Facts) {
			f.Verdict.Instance.UpdateTime = timestamppb.New(noon.Add(-time.Hour))
		}, "Frozen RecordOutdated:"},
		{"nor does accepting it by removing the annotation", inMaintenance, inService, func(f *Facts) {
			delete(f.Node.Annotations, nodekeys.SyncAnnotation)
		}, "Managed: cordoned"},
		{"nor a record that was made anew", inMaintenance, inService, func(f *Facts) {
			f.Verdict.Instance.CreateTime, f.Verdict.Instance.UpdateTime = later, later
		}, "Managed RecordReplaced: cordoned"},
		{"nor a retirement", inMaintenance, inService, func(f *Facts) {
			f.Verdict.Outcome = musterv1.ResolveNodeResponse_RETIRED
			f.Verdict.Instance.State, f.Verdict.Instance.RetireTime = musterv1.Instance_RETIRED, later
		}, "Retired DeletionScheduled:"},
	} {
		p := planner(t)
		f := Facts{Node: served(t, p, c.before), Verdict: matched(t, c.after)}
		if c.edit != nil {
			c.edit(&f)
		}
		plan := p.Plan(f)

		got := reasons(plan) + ":"
		if plan.Node != nil && plan.Node.Spec.Unschedulable {
			got += " cordoned"
		}
		if plan.Node != nil && CordonedByShim(plan.Node) {
			got += " marked"
		}
		notice, changed := CordonNotice(f.Node, plan)
		if changed {
			got += " " + string(notice.Reason)
		}
		if got != c.want || changed != strings.Contains(fmt.Sprint(plan.Changes), "unschedulable: ") {
			t.Errorf("%s: got %q with the changes %v, want %q", c.promise, got, plan.Changes, c.want)
		}
	}
}
