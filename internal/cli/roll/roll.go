// Package roll has the commands that reboot, reinstall or run a command on many machines, a few at a time.
// The rules are in the daemon. This package shows the plan, calls AdvanceRoll in a loop, and runs the user's command.
package roll

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster roll.
func Command() *cobra.Command {
	return session.Group("roll", "Drain and reboot, reinstall or update many machines, a few at a time",
		startCommand(musterv1.Roll_REBOOT, &cobra.Command{
			Use:   "reboot NAME|ID...",
			Short: "Drain and reboot machines through their BMCs",
			Example: `  muster roll reboot --cluster prod --name kernel-6.12 --max-unavailable 2
  muster roll reboot --name kernel-6.12    # goes on where it stopped`,
		}),
		startCommand(musterv1.Roll_REINSTALL, &cobra.Command{
			Use:     "reinstall NAME|ID...",
			Short:   "Drain machines, erase them and install them again",
			Example: `  muster roll reinstall --rack r12 --name r12-noble`,
		}),
		startCommand(musterv1.Roll_RUN, &cobra.Command{
			Use:   "run NAME|ID... -- COMMAND [ARGUMENT...]",
			Short: "Drain machines, and run a command on this computer for each",
			Long: `The command gets no shell and no terminal. It finds the machine in the variables
MUSTER_NAME, MUSTER_ID, MUSTER_NODE, MUSTER_IP, MUSTER_BMC, MUSTER_CLUSTER, MUSTER_ZONE
and MUSTER_RACK. It must restart the machine, unless you give --no-reboot.`,
			Example: `  muster roll run --cluster prod -- sh -c 'ssh "$MUSTER_IP" sudo shutdown -r +1'`,
		}),
		listCommand(), getCommand(), deleteCommand())
}

func startCommand(action musterv1.Roll_Action, cmd *cobra.Command) *cobra.Command {
	flags, filters := cmd.Flags(), selection.Filters{}
	wanted, drain := &musterv1.Roll{Action: action}, new(musterv1.Drain)
	flags.StringVar(&wanted.Name, "name", "", "the roll's `name`; the same name goes on where it stopped (default: a new one)")
	flags.Int32Var(&wanted.MaxUnavailable, "max-unavailable", 0, "the most `Nodes` of a cluster that may be out, for any reason (default 1)")
	flags.StringVar(&wanted.By, "by", "", "finish each `rack|zone` before the next")
	timeout := flags.Duration("timeout", 0, "how long a machine has to come back (default 30m for a reboot, else 1h)")
	drainTimeout := flags.Duration("drain-timeout", 0, "after this, a machine that is not drained is put back and tried later (default 10m)")
	flags.BoolVar(&drain.DeleteUnmanagedPods, "delete-unmanaged-pods", false, "also evict pods that no controller would make again")
	flags.BoolVar(&drain.DeleteEmptydirData, "delete-emptydir-data", false, "also evict pods whose emptyDir data is then lost")
	if action == musterv1.Roll_RUN {
		flags.BoolVar(&wanted.NoReboot, "no-reboot", false, "the command does not restart the machine")
	}
	dryRun := session.AddDryRunFlag(flags)
	yes := flags.BoolP("yes", "y", false, "go on without asking")
	filters.AddFlags(flags)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) (err error) {
		r := &runner{Session: s, cmd: cmd}
		wanted.Refs, r.command, err = splitArguments(cmd, action, args)
		if err != nil {
			return err
		}
		for _, name := range []string{"name", "max-unavailable", "by", "timeout", "drain-timeout"} {
			flag := flags.Lookup(name)
			if flag.Changed && flag.Value.String() == flag.DefValue { // the daemon would take it for "not given"
				return fmt.Errorf("--%s cannot be empty or zero", name)
			}
		}
		if err := filters.Check(wanted.Refs); err != nil && (wanted.Name == "" || len(filters) > 0) {
			return err
		}
		if len(filters) > 0 {
			wanted.Filter = filters.Request()
		}
		if flags.Changed("delete-unmanaged-pods") || flags.Changed("delete-emptydir-data") {
			wanted.Drain = drain
		}
		wanted.Timeout, wanted.DrainTimeout = durationpb.New(*timeout), durationpb.New(*drainTimeout)
		return r.start(ctx, wanted, *dryRun, *yes)
	})
}

func splitArguments(cmd *cobra.Command, action musterv1.Roll_Action, args []string) (refs, command []string, _ error) {
	if action != musterv1.Roll_RUN {
		return args, nil, nil
	}
	dash := cmd.ArgsLenAtDash()
	if dash < 0 || dash == len(args) {
		return nil, nil, errors.New("give the command after --, such as: muster roll run --rack r12 -- ./update-firmware")
	}
	if _, err := exec.LookPath(args[dash]); err != nil {
		return nil, nil, fmt.Errorf("nothing was changed, because the command cannot be run: %w", err)
	}
	return args[:dash], args[dash:], nil
}

func (r *runner) start(ctx context.Context, wanted *musterv1.Roll, dryRun, yes bool) error {
	plan, err := r.send(ctx, wanted, true)
	switch {
	case err != nil:
		return err
	case plan.State == musterv1.Roll_DONE:
		return r.PrintOutcome("roll", plan, "was done already", dryRun)
	case dryRun:
		return r.PrintResult(plan, planLines(plan, "would", len(plan.Machines))...)
	}
	r.Note(planLines(plan, "will", 20)...)
	if !yes {
		err = output.AskOrFail(ctx, r.cmd,
			"nothing was changed, because a roll needs a confirmation; check it with --dry-run, and then give --yes")
	}
	if err != nil {
		return err
	}

	wanted.Name = plan.Name
	for _, m := range plan.Machines {
		wanted.Machines = append(wanted.Machines, &musterv1.Roll_Machine{Id: m.Id, State: m.State})
	}
	started, err := r.send(ctx, wanted, false)
	if err != nil {
		return err
	}
	return r.follow(ctx, started)
}

func (r *runner) send(ctx context.Context, wanted *musterv1.Roll, isPreview bool) (*musterv1.Roll, error) {
	defer r.Progress("Checking the machines")()
	return r.StartRoll(ctx, &musterv1.StartRollRequest{Roll: wanted, ValidateOnly: isPreview})
}

func verbOf(roll *musterv1.Roll) string { return strings.ToLower(roll.Action.String()) }
