// Package power has the command that asks machines' BMCs whether they are on, and switches them.
package power

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/write"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster power.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "power NAME|ID...",
		Short: "Ask machines' BMCs whether they are on, report it, or switch them",
		Long: `Only --on, --shutdown, --off, --cycle and --reboot switch a machine. All but --on are
refused for a machine that has a Node, unless it is in maintenance and the Node is
drained or not Ready. So run muster maintenance start --drain --wait first.`,
		Example: `  muster power r12-n07 r12-n08
  muster power --rack r12
  muster power r12-n07 --report off
  muster power --rack r12 --on
  muster power r12-n07 --cycle --network-boot --reason reinstall`,
	}
	report := cmd.Flags().String("report", "", "record that the machines are in this `state`: on, off or unknown")
	sw := newPowerSwitch(cmd)
	o, filters := write.AddFlags(cmd), selection.Filters{}
	filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		if err := sw.readFlags(cmd.Flags()); err != nil {
			return err
		}
		targets, err := selection.Find(ctx, s, refs, filters)
		if err != nil {
			return err
		}
		r := request{Session: s, Options: o, targets: targets, oneName: len(refs) == 1}
		switch {
		case sw.action != nil:
			return sw.run(ctx, r)
		case cmd.Flags().Changed("report"):
			return r.report(ctx, *report)
		default:
			return r.check(ctx)
		}
	})
}

// A request is one run of the command. Power is not a change of records, so it takes a call for each machine.
type request struct {
	*session.Session
	*write.Options
	targets []*musterv1.Instance
	oneName bool
}

// check prints what the BMCs say now, or else what is known.
func (r request) check(ctx context.Context) error {
	answers, err := r.askBMCs(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"NAME", "POWER", "SOURCE", "SINCE", "BMC UUID"}}
	for i, a := range answers {
		if a.Problem != "" {
			r.Note("warning: " + a.Problem)
		}
		n := r.targets[i].Node
		if f := n.GetFence(); f != nil {
			r.Note(fmt.Sprintf("%s was fenced %s by %s: %s", a.Name, output.Ago(f.Time), f.Actor, f.Reason))
		}
		if why := fields.WhyFenceIsHeld(n, a.Power); why != "" {
			r.Note(fmt.Sprintf("warning: the fence of %s is held back: %s", a.Name, why))
		}
		switch c := a.Command; c.GetState() {
		case musterv1.PowerCommand_RUNNING:
			r.Note(fmt.Sprintf("%s: a command from %s is still under way", a.Name, c.Actor))
		case musterv1.PowerCommand_FAILED:
			r.Note(fmt.Sprintf("warning: the last command for %s failed %s ago: %s", a.Name, output.Age(c.SinceTime.AsTime()), c.Problem))
		}
		row := []string{a.Name, output.EnumText(a.Power.State), "", "", a.BmcUuid}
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

// report records a state that the user knows. It goes on if the daemon refuses one machine.
func (r request) report(ctx context.Context, state string) error {
	if r.Ask && r.MayAsk() && !r.DryRun {
		if err := r.Confirm(ctx, r.Session, "change", output.ImpactOn(r.targets)); err != nil {
			return err
		}
	}
	var reported []*musterv1.Instance
	var problems []error
	for i, old := range r.targets {
		// The daemon refuses an unknown state.
		in, err := r.ReportPower(ctx, &musterv1.ReportPowerRequest{Ref: old.Id, State: selection.PowerState(state), ValidateOnly: r.DryRun})
		if err == nil {
			reported = append(reported, in)
			continue
		}
		problems = append(problems, fmt.Errorf("%s: %w", old.Name, r.DescribeError(err)))
		if left := len(r.targets) - i - 1; left > 0 && !session.IsAboutOneRecord(err) {
			problems = append(problems, fmt.Errorf("%d more were not tried; it is safe to run the command again", left))
			break
		}
	}
	err := r.PrintOutcomes(reported, r.oneName, "reported "+strings.ToLower(state), r.DryRun)
	return errors.Join(append(problems, err)...)
}
