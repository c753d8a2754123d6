package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/util/duration"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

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

func showPool(ctx context.Context, s *session, p *machinePool) error {
	pairs := func(m map[string]string) (lines []string) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			lines = append(lines, key+"="+m[key])
		}
		return lines
	}
	status := p.GetStatus()
	err := s.printLines(slices.Concat(
		labelled("Name", p.Name),
		labelled("Cluster", p.Cluster),
		labelled("Status", poolStateText(p)),
		labelled("Size", fmt.Sprintf("%d of %d starting or serving; minSize %d, maxSize %s; the autoscaler's limit is now %d",
			status.Serving+status.Starting, status.Members, p.MinSize, maxSizeText(p), status.MaxSize)),
		labelled("Allocatable", pairs(status.Allocatable)...),
		labelled("Node labels", pairs(status.NodeLabels)...),
		labelled("Starting", fmt.Sprintf("bootTimeout %v, startInterval %v, minOffTime %v",
			p.BootTimeout.AsDuration(), p.StartInterval.AsDuration(), p.MinOffTime.AsDuration())),
		labelled("Stopping", fmt.Sprintf("shutdownTimeout %v, forceOff %t", p.ShutdownTimeout.AsDuration(), p.ForceOff)),
		labelled("Time off", offTimeText(status.OffTime)+", added up over its members"),
	)...)
	if err != nil {
		return err
	}
	return showMembers(ctx, s, []*machinePool{p})
}

// showMembers prints a table of the pools' members, and then the pools' problems.
func showMembers(ctx context.Context, s *session, all []*machinePool) error {
	rows := [][]string{{"MEMBER", "POOL", "STATE", "SINCE", "NODE", "OFF-TIME", "PROBLEM"}}
	var problems []string
	for _, p := range all {
		list, err := allPages(func(pageToken string) (*musterv1.ListPoolMembersResponse, error) {
			return s.ListPoolMembers(ctx, &musterv1.ListPoolMembersRequest{Ref: p.Name, PageToken: pageToken})
		})
		if err != nil {
			return err
		}
		for _, m := range list.Members {
			state, since := "", ""
			if m.Status.GetState() != musterv1.PoolStatus_STATE_UNSPECIFIED {
				state, since = enumText(m.Status.State), ago(m.Status.SinceTime)
			}
			rows = append(rows, []string{m.Name, p.Name, state, since, m.NodeName, offTimeText(m.OffTime), m.Status.GetProblem()})
		}
		for _, problem := range p.GetStatus().GetProblems() {
			problems = append(problems, "  "+p.Name+": "+problem)
		}
	}
	if len(rows) > 1 {
		fmt.Fprintln(s.out)
		if err := s.printTable(rows); err != nil {
			return err
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return s.printLines(append([]string{"", "Needs attention:"}, problems...)...)
}

// poolStatusLines is a machine's state in its pool, for describe.
func poolStatusLines(in *musterv1.Instance) []string {
	var lines []string
	if state := in.PoolStatus.GetState(); state != musterv1.PoolStatus_STATE_UNSPECIFIED {
		lines = append(lines, fmt.Sprintf("%s in %s, since %s", enumText(state), in.Pool, ago(in.PoolStatus.SinceTime)))
	}
	if problem := in.PoolStatus.GetProblem(); problem != "" {
		lines = append(lines, problem)
	}
	return lines
}
