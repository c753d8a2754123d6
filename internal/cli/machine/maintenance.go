package machine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func MaintenanceCommand() *cobra.Command {
	return session.Group("maintenance", "Start or end machines' maintenance, which keeps their Nodes cordoned",
		maintenanceStartCommand(), maintenanceEndCommand())
}

func maintenanceStartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "start NAME|ID...",
		Short: "Put machines into maintenance, so that the shim cordons their Nodes",
		Long: `Put machines into maintenance, so that the shim cordons their Nodes.

No pod is evicted: use kubectl drain for that. --reason is kept in the record.
A filter leaves a machine that is already in maintenance as it is.`,
		Example: `  muster maintenance start r12-n07 --reason 'replace disk 3'
  muster maintenance start --zone fra-a --rack r12 --reason 'new switch'`,
	}
	b := NewBatch(cmd, BatchOptions{undoable: true, check: warnBeforeMaintenance})
	b.Filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		return b.Run(ctx, s, refs, updating(ctx, s, "is in maintenance", func(in *musterv1.Instance) ([]string, error) {
			if in.Maintenance == nil || len(refs) > 0 && s.Reason != "" {
				in.Maintenance = &musterv1.Maintenance{Reason: s.Reason}
			}
			return []string{"maintenance"}, nil
		}))
	})
}

func warnBeforeMaintenance(ctx context.Context, s *session.Session, targets []*musterv1.Instance) error {
	warnAbout(s, targets, func(in *musterv1.Instance) bool { return in.Maintenance != nil && in.Maintenance.Reason != s.Reason },
		"these were already in maintenance, for another reason: %s")
	hasNoNode := noNodeTest(ctx, s)
	warnAbout(s, targets, func(in *musterv1.Instance) bool {
		return in.Node.GetOutcome() != musterv1.InstanceNode_MANAGED && (in.Node != nil || !hasNoNode(in))
	}, "the Nodes of these may not get cordoned, because no shim reports that it manages them: %s; check with kubectl get nodes")
	return nil
}

func maintenanceEndCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "end NAME|ID...",
		Short: "End machines' maintenance, so that the shim uncordons the Nodes that it has cordoned",
		Long: `End machines' maintenance, so that the shim uncordons the Nodes that it has cordoned.

A filter that finds different people's work is refused, unless you add --maintenance.`,
		Example: `  muster maintenance end r12-n07
  muster maintenance end --zone fra-a --rack r12`,
	}
	b := NewBatch(cmd, BatchOptions{undoable: true})
	b.Filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		if len(refs) == 0 && b.Filters["maintenance"] == "" {
			b.check = checkOneMaintenance
		}
		return b.Run(ctx, s, refs, updating(ctx, s, "is out of maintenance", func(in *musterv1.Instance) ([]string, error) {
			in.Maintenance = nil
			return []string{"maintenance"}, nil
		}))
	})
}

// checkOneMaintenance keeps the end of the work on a rack from uncordoning a machine that somebody else has taken apart.
func checkOneMaintenance(_ context.Context, _ *session.Session, targets []*musterv1.Instance) error {
	names := map[string][]string{}
	for _, in := range targets {
		if m := in.Maintenance; m != nil {
			work := fmt.Sprintf("started by %s for %s", m.Actor, refusal.Quote(m.Reason))
			names[work] = append(names[work], in.Name)
		}
	}
	if len(names) < 2 {
		return nil
	}
	problems := []error{errors.New("these machines are in maintenance for different reasons, so nothing was changed")}
	for _, work := range slices.Sorted(maps.Keys(names)) {
		problems = append(problems, fmt.Errorf("  %s: %s", work, output.ListSome(names[work])))
	}
	advice := "name the machines, undo the command that started yours (see muster history), or add --maintenance to end all"
	return errors.Join(append(problems, errors.New(advice))...)
}
