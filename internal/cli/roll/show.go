package roll

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the rolls"}
	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		list, err := s.ListRolls(ctx, new(musterv1.ListRollsRequest))
		if err != nil {
			return err
		}
		rows := [][]string{{"NAME", "ACTION", "STATE", "DONE", "BY", "AGE"}}
		for _, roll := range list.Rolls {
			done := fmt.Sprintf("%d/%d", count(roll, musterv1.Roll_Machine_DONE), total(roll))
			rows = append(rows, []string{
				roll.Name, verbOf(roll), output.EnumText(roll.State), done, roll.Actor, output.Age(roll.CreateTime.AsTime()),
			})
		}
		return s.PrintList(list, rows, "There are no rolls.")
	})
}

func getCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Aliases: []string{"status"}, Short: "Show how far a roll and each of its machines have come"}
	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		roll, err := s.GetRoll(ctx, &musterv1.GetRollRequest{Ref: args[0]})
		if err != nil {
			return err
		}
		lines := slices.Concat(output.Labelled("Action", verbOf(roll)), output.Labelled("State", output.EnumText(roll.State)),
			output.Labelled("Run by", roll.Actor), output.Labelled("Progress", progressText(roll)))
		if roll.Waiting != "" {
			lines = append(lines, output.Labelled("Waiting", roll.Waiting)...)
		}
		return s.PrintResult(roll, append(lines, machineTable(roll.Machines)...)...)
	})
}

func deleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME", Short: "Stop a roll and forget it; its machines stay as they are"}
	dryRun := session.AddDryRunFlag(cmd.Flags())
	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		roll, err := s.DeleteRoll(ctx, &musterv1.DeleteRollRequest{Ref: args[0], ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		for _, m := range roll.Machines {
			s.WarnAtEnd(fmt.Sprintf("%[1]s stays in maintenance, and its pods are still evicted; "+
				"check it, and run muster maintenance end %[1]s", m.Name))
		}
		return s.PrintOutcome("roll", roll, "deleted", *dryRun)
	})
}

func count(roll *musterv1.Roll, states ...musterv1.Roll_Machine_State) (sum int32) {
	for _, state := range states {
		sum += roll.Counts[state.String()]
	}
	return sum
}

func inProgress(roll *musterv1.Roll) int32 {
	return count(roll, musterv1.Roll_Machine_DRAINING, musterv1.Roll_Machine_ACTING, musterv1.Roll_Machine_RETURNING)
}

// total leaves out the machines that are skipped.
func total(roll *musterv1.Roll) int32 {
	return inProgress(roll) + count(roll, musterv1.Roll_Machine_WAITING, musterv1.Roll_Machine_DONE, musterv1.Roll_Machine_FAILED)
}

func progressText(roll *musterv1.Roll) string {
	text := fmt.Sprintf("%d of %d done, %d in progress, %d waiting", count(roll, musterv1.Roll_Machine_DONE), total(roll),
		inProgress(roll), count(roll, musterv1.Roll_Machine_WAITING))
	for _, state := range []musterv1.Roll_Machine_State{musterv1.Roll_Machine_FAILED, musterv1.Roll_Machine_SKIPPED} {
		if n := count(roll, state); n > 0 {
			text += fmt.Sprintf(", %d %s", n, strings.ToLower(state.String()))
		}
	}
	if roll.TimeLeft != nil {
		text += "; about " + duration.HumanDuration(roll.TimeLeft.AsDuration()) + " left"
	}
	return text + "."
}

func machineLine(m *musterv1.Roll_Machine) string {
	return strings.TrimSuffix(fmt.Sprintf("%s %s: %s", m.Name, strings.ToLower(m.State.String()), m.Reason), ": ")
}

func machineTable(machines []*musterv1.Roll_Machine) []string {
	rows := [][]string{{"MACHINE", "CLUSTER", "GROUP", "STATE", "REASON"}}
	for _, m := range machines {
		rows = append(rows, []string{m.Name, m.Cluster, m.Group, output.EnumText(m.State), m.Reason})
	}
	return output.TableLines(rows)
}

var actionTexts = map[musterv1.Roll_Action]string{
	musterv1.Roll_REBOOT: "drain and reboot", musterv1.Roll_REINSTALL: "drain, ERASE and reinstall",
	musterv1.Roll_RUN: "drain and run the command for",
}

// planLines lists at most maxRows of the machines that are left.
func planLines(roll *musterv1.Roll, will string, maxRows int) []string {
	left := slices.DeleteFunc(slices.Clone(roll.Machines), func(m *musterv1.Roll_Machine) bool {
		return m.State == musterv1.Roll_Machine_DONE || m.State == musterv1.Roll_Machine_SKIPPED
	})
	lines := []string{fmt.Sprintf("The roll %s %s %s %s, with at most %s of a cluster out at a time:",
		roll.Name, will, actionTexts[roll.Action], words.Count(len(left), "machine"), words.Count(roll.MaxUnavailable, "Node"))}
	lines = append(lines, machineTable(left[:min(len(left), maxRows)])...)
	if len(left) > maxRows {
		lines = append(lines, fmt.Sprintf("  and %d more, which --dry-run lists", len(left)-maxRows))
		lines = append(lines, reasonLines(left[maxRows:], musterv1.Roll_Machine_WAITING, "Among those,")...)
	}
	if names := controlPlaneNames(left); roll.Action == musterv1.Roll_REINSTALL && len(names) > 0 {
		lines = append(lines, fmt.Sprintf("It ERASES %s: %s.", words.Count(len(names), "control-plane machine"), words.FirstN(names)))
	}
	if done := count(roll, musterv1.Roll_Machine_DONE); done > 0 {
		lines = append(lines, fmt.Sprintf("It has done %s already.", words.Count(done, "machine")))
	}
	lines = append(lines, reasonLines(roll.Machines, musterv1.Roll_Machine_SKIPPED, "It skips")...)
	if roll.Drain.GetDeleteUnmanagedPods() {
		lines = append(lines, "Pods without a controller are lost.")
	}
	if roll.Drain.GetDeleteEmptydirData() {
		lines = append(lines, "The data in emptyDir volumes is lost.")
	}
	if roll.Waiting != "" {
		lines = append(lines, "It can take no machine now: "+roll.Waiting+".")
	}
	return lines
}

func controlPlaneNames(machines []*musterv1.Roll_Machine) (names []string) {
	for _, m := range machines {
		if m.Group == "control plane" {
			names = append(names, m.Name)
		}
	}
	return names
}

// reasonLines has a line for each reason of the machines in a state.
func reasonLines(machines []*musterv1.Roll_Machine, state musterv1.Roll_Machine_State, opening string) (lines []string) {
	names := map[string][]string{}
	for _, m := range machines {
		if m.State == state && m.Reason != "" {
			names[m.Reason] = append(names[m.Reason], m.Name)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(names)) {
		lines = append(lines, fmt.Sprintf("%s %s: %s.", opening, words.FirstN(names[reason]), reason))
	}
	return lines
}
