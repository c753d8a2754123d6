package change

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/write"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// UndoCommand returns muster undo.
func UndoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undo CHANGE",
		Short: "Put back what one command or import did to machines' records",
		Long: `It puts back each field, label and taint that nobody has changed since, and
reinstates what the change retired. It lists what it leaves. It never retires or
purges a machine. muster history lists the changes, with their ids.`,
		Example: `  muster history --since 1h
  muster undo c-65a1f3c09b7d2e48c1 --dry-run`,
	}
	o := write.AddFlags(cmd)
	o.AddForceFlag("also put back a machine that would leave a Ready Node, or has moved to another cluster since")
	output.AddFlag(cmd.Flags(), output.Table, output.JSON, output.YAML)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		report, err := write.Send(ctx, s, o, func(validateOnly bool, confirm string) (*musterv1.UndoChangeResponse, error) {
			defer s.Progress("The daemon is working on the undo")()
			req := &musterv1.UndoChangeRequest{Ref: args[0], Force: o.Force, ValidateOnly: validateOnly, Confirm: confirm}
			// The answer has a result for each machine, and no pages.
			return s.UndoChange(ctx, req, grpc.MaxCallRecvMsgSize(math.MaxInt32))
		})
		if err != nil {
			return err
		}
		return errors.Join(printUndo(s.Printer, report, o.DryRun), reportWhatIsLeft(s, report))
	})
}

// printUndo prints what was left last, where it is seen.
func printUndo(p output.Printer, report *musterv1.UndoChangeResponse, dryRun bool) error {
	if p.ForPrograms() {
		return p.PrintMessage(report)
	}
	action := "PutBack"
	if dryRun {
		action = "WouldPutBack"
	}
	var putBack, left [][]string
	for _, r := range report.Results {
		name := r.Name
		if r.Id == "" { // it is not a machine
			name = r.Kind + " " + r.Name
		}
		if len(r.Changes) > 0 {
			putBack = append(putBack, []string{action, name, output.ChangesText(r.Changes)})
		}
		if len(r.Left) > 0 {
			left = append(left, []string{"Left", name, strings.Join(r.Left, "; ")})
		}
	}
	if len(report.Results) == 0 {
		return nil
	}
	return p.PrintTable(slices.Concat([][]string{{"ACTION", "NAME", "DETAILS"}}, putBack, left))
}

// reportWhatIsLeft fails if there is a record of which nothing is put back.
func reportWhatIsLeft(s *session.Session, report *musterv1.UndoChangeResponse) error {
	var left []string
	for _, r := range report.Results {
		if len(r.Left) > 0 {
			left = append(left, r.Name)
		}
	}
	switch {
	case report.Impact.GetRefused() > 0:
		return errors.New("not put back, or only in part: " + words.FirstN(left))
	case len(left) > 0:
		s.NoteAtEnd("Put back only in part: " + words.FirstN(left) + ".")
	case len(report.Results) == 0:
		s.NoteAtEnd("There is nothing to put back: the records are as they were before that change.")
	}
	return nil
}
