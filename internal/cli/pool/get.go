package pool

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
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
