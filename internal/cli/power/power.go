// Package power has the command that asks machines' BMCs whether they are on, and switches them.
package power

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/machine"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "power NAME|ID...",
		Short: "Ask machines' BMCs whether they are on, report it, or switch them",
		Long: `Ask machines' BMCs whether they are on, report it, or switch them.

Only --on, --shutdown, --off and --cycle switch a machine. All but --on are refused
for a machine that has a Node, unless it is in maintenance and the Node is cordoned.
muster does not look at pods, so run kubectl drain first.`,
		Example: `  muster power r12-n07 r12-n08
  muster power --rack r12
  muster power r12-n07 --report off
  muster power --rack r12 --on
  muster power r12-n07 --cycle --network-boot --reason reinstall`,
	}
	report := cmd.Flags().String("report", "", "record that the machines are in this `state`: on, off or unknown")
	sw := newPowerSwitch(cmd)
	b := machine.NewBatch(cmd, machine.BatchOptions{FirstRelease: true})
	b.Filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		if err := sw.readFlags(cmd.Flags()); err != nil {
			return err
		}
		if sw.action != nil {
			return sw.run(ctx, s, b, refs)
		}
		if cmd.Flags().Changed("report") {
			// The daemon refuses an unknown state.
			state := selection.PowerState(*report)
			return b.Run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
				in, err := s.ReportPower(ctx, &musterv1.ReportPowerRequest{Ref: old.Id, State: state, ValidateOnly: dryRun})
				return in, "reported " + strings.ToLower(*report), err
			})
		}

		all, err := selection.Find(ctx, s, refs, b.Filters)
		if err != nil {
			return err
		}
		answers, err := checkPower(ctx, s, all)
		if err != nil {
			return err
		}
		return printPower(s.Printer, answers, len(refs) == 1)
	})
}
