package cli

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func powerCommand() *cobra.Command {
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
	b := newBatch(cmd, batchOptions{firstRelease: true})
	b.filters.addFlags(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, refs []string) error {
		if err := sw.readFlags(cmd.Flags()); err != nil {
			return err
		}
		if sw.action != nil {
			return sw.run(ctx, s, b, refs)
		}
		if cmd.Flags().Changed("report") {
			// The daemon refuses an unknown state.
			state := powerState(*report)
			return b.run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
				in, err := s.ReportPower(ctx, &musterv1.ReportPowerRequest{Ref: old.Id, State: state, ValidateOnly: dryRun})
				return in, "reported " + strings.ToLower(*report), err
			})
		}

		all, err := s.findRecords(ctx, refs, b.filters)
		if err != nil {
			return err
		}
		answers, err := s.checkPower(ctx, all)
		if err != nil {
			return err
		}
		return s.printPower(answers, len(refs) == 1)
	})
}

func (s *session) checkPower(ctx context.Context, all []*musterv1.Instance) ([]*musterv1.CheckPowerResponse, error) {
	defer s.progress("Waiting for the BMCs")()
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(128) // half of what the daemon probes at once, which leaves room for the shims
	answers := make([]*musterv1.CheckPowerResponse, len(all))
	for i, in := range all {
		calls.Go(func() (err error) {
			answers[i], err = s.CheckPower(ctx, &musterv1.CheckPowerRequest{Ref: in.Id, Wait: true})
			return err
		})
	}
	return answers, calls.Wait()
}

func (p printer) printPower(answers []*musterv1.CheckPowerResponse, single bool) error {
	rows := [][]string{{"NAME", "POWER", "SOURCE", "SINCE"}}
	documents := make([]json.RawMessage, len(answers))
	for i, a := range answers {
		if a.Problem != "" {
			p.note("warning: " + a.Problem)
		}
		row := []string{a.Name, enumText(a.Power.State), "", ""}
		if a.Power.Source != 0 {
			row[2], row[3] = strings.Replace(enumText(a.Power.Source), "Bmc", "BMC", 1), age(a.Power.ObserveTime.AsTime())
		}
		rows = append(rows, row)
		document, err := p.marshal(a)
		if err != nil {
			return err
		}
		documents[i] = document
	}
	switch {
	case !p.forPrograms():
		return p.printTable(rows)
	case single:
		return p.printJSON(documents[0])
	default:
		return p.printList("instances", documents)
	}
}
