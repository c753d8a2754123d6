package power

import (
	"context"
	"encoding/json"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func checkPower(ctx context.Context, s *session.Session, all []*musterv1.Instance) ([]*musterv1.CheckPowerResponse, error) {
	defer s.Progress("Waiting for the BMCs")()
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

func printPower(p output.Printer, answers []*musterv1.CheckPowerResponse, single bool) error {
	rows := [][]string{{"NAME", "POWER", "SOURCE", "SINCE"}}
	documents := make([]json.RawMessage, len(answers))
	for i, a := range answers {
		if a.Problem != "" {
			p.Note("warning: " + a.Problem)
		}
		row := []string{a.Name, output.EnumText(a.Power.State), "", ""}
		if a.Power.Source != 0 {
			row[2], row[3] = strings.Replace(output.EnumText(a.Power.Source), "Bmc", "BMC", 1), output.Age(a.Power.ObserveTime.AsTime())
		}
		rows = append(rows, row)
		document, err := p.Marshal(a)
		if err != nil {
			return err
		}
		documents[i] = document
	}
	switch {
	case !p.ForPrograms():
		return p.PrintTable(rows)
	case single:
		return p.PrintJSON(documents[0])
	default:
		return p.PrintList("instances", documents)
	}
}
