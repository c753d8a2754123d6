package cli

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protojson"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func powerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "power NAME|ID...",
		Short: "Ask machines' BMCs whether they are on, or report it; this never switches one",
		Example: `  muster power r12-n07 r12-n08
  muster power --rack r12
  muster power r12-n07 --report off`,
	}
	report := cmd.Flags().String("report", "", "record that the machines are in this `state`: on, off or unknown")
	b := newBatch(cmd.Flags())
	b.filters.addFlags(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, refs []string) error {
		if cmd.Flags().Changed("report") {
			state := musterv1.Power_State(musterv1.Power_State_value[strings.ToUpper(*report)]) // the daemon refuses an unknown one
			return b.run(ctx, s, refs, func(old *musterv1.Instance) (*musterv1.Instance, string, error) {
				in, err := s.ReportPower(ctx, &musterv1.ReportPowerRequest{Ref: old.Id, State: state, ValidateOnly: *b.dryRun})
				return in, "reported " + strings.ToLower(*report), err
			})
		}

		all, err := s.targets(ctx, refs, b.filters)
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

func (p printer) printPower(answers []*musterv1.CheckPowerResponse, single bool) (err error) {
	rows := [][]string{{"NAME", "POWER", "SOURCE", "SINCE"}}
	documents := make([]json.RawMessage, len(answers))
	for i, a := range answers {
		if a.Problem != "" {
			p.note("warning: " + a.Problem)
		}
		row := []string{a.Name, title(a.Power.State), "", ""}
		if a.Power.Source != 0 {
			row[2], row[3] = strings.Replace(title(a.Power.Source), "Bmc", "BMC", 1), age(a.Power.ObserveTime.AsTime())
		}
		rows = append(rows, row)
		if documents[i], err = (protojson.MarshalOptions{EmitUnpopulated: p.format == formatJSON}).Marshal(a); err != nil {
			return err
		}
	}
	switch {
	case !p.forPrograms():
		return p.printTable(rows)
	case single:
		return p.printJSON(documents[0])
	}
	list, err := json.Marshal(map[string]any{"instances": documents})
	if err != nil {
		return err
	}
	return p.printJSON(list)
}
