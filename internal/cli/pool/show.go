package pool

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func showPool(ctx context.Context, s *session.Session, p *machinePool) error {
	pairs := func(m map[string]string) (lines []string) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			lines = append(lines, key+"="+m[key])
		}
		return lines
	}
	status := p.GetStatus()
	err := s.PrintLines(slices.Concat(
		output.Labelled("Name", p.Name),
		output.Labelled("Cluster", p.Cluster),
		output.Labelled("Status", poolStateText(p)),
		output.Labelled("Size", fmt.Sprintf("%d of %d starting or serving; minSize %d, maxSize %s; the autoscaler's limit is now %d",
			status.Serving+status.Starting, status.Members, p.MinSize, maxSizeText(p), status.MaxSize)),
		output.Labelled("Allocatable", pairs(status.Allocatable)...),
		output.Labelled("Node labels", pairs(status.NodeLabels)...),
		output.Labelled("Starting", fmt.Sprintf("bootTimeout %v, startInterval %v, minOffTime %v",
			p.BootTimeout.AsDuration(), p.StartInterval.AsDuration(), p.MinOffTime.AsDuration())),
		output.Labelled("Stopping", fmt.Sprintf("shutdownTimeout %v, forceOff %t", p.ShutdownTimeout.AsDuration(), p.ForceOff)),
		output.Labelled("Time off", offTimeText(status.OffTime)+", added up over its members"),
	)...)
	if err != nil {
		return err
	}
	return showMembers(ctx, s, []*machinePool{p})
}

var poolHeader = []string{"NAME", "CLUSTER", "STATUS", "MIN", "MAX", "SERVING", "STARTING", "STOPPING", "SPARE", "USABLE", "FAILED", "OFF-TIME"}

func poolRow(p *machinePool) []string {
	status := p.GetStatus()
	row := []string{p.Name, p.Cluster, poolStateText(p), fmt.Sprint(p.MinSize), maxSizeText(p)}
	for _, count := range []int32{status.Serving, status.Starting, status.Stopping, status.Spare, status.Usable, status.Failed} {
		row = append(row, fmt.Sprint(count))
	}
	return append(row, offTimeText(status.OffTime))
}

func poolStateText(p *machinePool) string {
	switch {
	case p.Paused:
		return "Paused"
	case p.Status.GetHalted():
		return "Halted"
	default:
		return "Active"
	}
}

func maxSizeText(p *machinePool) string {
	if p.MaxSize == nil {
		return "all"
	}
	return fmt.Sprint(*p.MaxSize)
}

// offTimeText counts in hours however long it is, since people multiply it by kilowatts.
func offTimeText(d *durationpb.Duration) string {
	if hours := d.AsDuration().Hours(); hours >= 10 {
		return fmt.Sprintf("%.0fh", hours)
	}
	return duration.HumanDuration(d.AsDuration())
}

// showMembers prints a table of the pools' members, and then the pools' problems.
func showMembers(ctx context.Context, s *session.Session, all []*machinePool) error {
	rows := [][]string{{"MEMBER", "POOL", "STATE", "SINCE", "NODE", "OFF-TIME", "PROBLEM"}}
	var problems []string
	for _, p := range all {
		list, err := session.AllPages(ctx, s.ListPoolMembers, &musterv1.ListPoolMembersRequest{Ref: p.Name})
		if err != nil {
			return err
		}
		for _, m := range list.Members {
			state, since := "", ""
			if m.Status.GetState() != musterv1.PoolStatus_STATE_UNSPECIFIED {
				state, since = output.EnumText(m.Status.State), output.Ago(m.Status.SinceTime)
			}
			rows = append(rows, []string{m.Name, p.Name, state, since, m.NodeName, offTimeText(m.OffTime), m.Status.GetProblem()})
		}
		for _, problem := range p.GetStatus().GetProblems() {
			problems = append(problems, "  "+p.Name+": "+problem)
		}
	}
	if len(rows) > 1 {
		fmt.Fprintln(s.Out)
		if err := s.PrintTable(rows); err != nil {
			return err
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return s.PrintLines(append([]string{"", "Needs attention:"}, problems...)...)
}
