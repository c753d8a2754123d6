package power

import (
	"context"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ccm/muster/internal/cli/output"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// check prints what the BMCs say now, or else what is known.
func (r request) check(ctx context.Context) error {
	answers, err := r.askBMCs(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "POWER", "SOURCE", "SINCE"}}
	for _, a := range answers {
		if a.Problem != "" {
			r.Note("warning: " + a.Problem)
		}
		row := []string{a.Name, output.EnumText(a.Power.State), "", ""}
		if a.Power.Source != 0 {
			row[2] = strings.Replace(output.EnumText(a.Power.Source), "Bmc", "BMC", 1)
			row[3] = output.Age(a.Power.ObserveTime.AsTime())
		}
		rows = append(rows, row)
	}
	if r.ForPrograms() {
		return output.PrintMessages(r.Printer, answers, r.oneName)
	}
	return r.PrintTable(rows)
}

func (r request) askBMCs(ctx context.Context) ([]*musterv1.CheckPowerResponse, error) {
	defer r.Progress("Waiting for the BMCs")()
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(128) // half of what the daemon probes at once, which leaves room for the shims
	answers := make([]*musterv1.CheckPowerResponse, len(r.targets))
	for i, in := range r.targets {
		calls.Go(func() (err error) {
			answers[i], err = r.CheckPower(ctx, &musterv1.CheckPowerRequest{Ref: in.Id, Wait: true})
			return err
		})
	}
	return answers, calls.Wait()
}
