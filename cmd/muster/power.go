package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func powerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "power NAME|ID...",
		Short: "Show or report machines' power state; this never switches one",
		Example: `  muster power r12-n07
  muster power r12-n07 --report off`,
		Args: arguments(1, -1),
	}
	report := cmd.Flags().String("report", "", "record that the machines are in this `state`: on, off or unknown")
	b := newBatch(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, refs []string) error {
		if cmd.Flags().Changed("report") {
			state := musterv1.Power_State(musterv1.Power_State_value[strings.ToUpper(*report)]) // the daemon refuses an unknown one
			return b.run(ctx, s, refs, func(old *musterv1.Instance) (*musterv1.Instance, string, error) {
				in, err := s.ReportPower(ctx, &musterv1.ReportPowerRequest{Ref: old.Id, State: state, ValidateOnly: b.dryRun})
				return in, "reported " + strings.ToLower(*report), err
			})
		}

		all, err := s.targets(ctx, refs, nil)
		if err != nil {
			return err
		}
		if s.forPrograms() {
			return s.instances(all, len(refs) == 1)
		}
		rows := [][]string{{"NAME", "POWER", "SOURCE", "SINCE"}}
		for _, in := range all {
			var source, since string
			if in.Power != nil {
				source, since = title(in.Power.Source), age(in.Power.ObserveTime.AsTime())
			}
			rows = append(rows, []string{in.Name, powerOf(in), source, since})
		}
		return s.table(rows)
	})
}
