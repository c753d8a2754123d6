package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/terminal"
	"github.com/muster-ccm/muster/internal/text/words"
)

const formatMarkdown output.Format = "markdown"

// ErrDiffers ends a diff that has found a difference. It is an answer, and is not printed.
var ErrDiffers = errors.New("the inventory differs from the manifests")

// ExitStatus returns the status of a command that has failed. As with diff(1), that of muster diff is 2 for trouble.
func ExitStatus(cmd *cobra.Command, err error) int {
	if cmd.Name() == "diff" && !errors.Is(err, ErrDiffers) {
		return 2
	}
	return 1
}

// DiffCommand returns muster diff.
func DiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff -f PATH...",
		Short: "Show what apply would change, and what is in no file",
		Long: `It exits with 0 if apply with the same flags would have nothing to do, with 1 if it would,
and with 2 on an error. It writes nothing, and a viewer may run it.`,
		Example: "  muster diff -f inventory/ --prune -o markdown > comment.md",
	}
	in := addInputFlags(cmd)
	in.req.ListUndeclared = true
	cmd.Flags().BoolVar(&in.req.Force, "force", false, "show what apply --force would do")
	output.AddFlag(cmd.Flags(), output.Table, formatMarkdown, output.JSON, output.YAML)

	return in.command(func(ctx context.Context, s *session.Session, args []string) error {
		err := in.diff(ctx, s, args)
		if err != nil && !errors.Is(err, ErrDiffers) && s.Format == formatMarkdown {
			text := token.Redact(s.DescribeError(err).Error())
			return errors.Join(printMarkdown(s.Printer, "The manifests cannot be applied.", strings.Split(text, "\n")), err)
		}
		return err
	})
}

func (in *input) diff(ctx context.Context, s *session.Session, morePaths []string) error {
	if err := in.read(morePaths); err != nil {
		return err
	}
	answer, err := in.send(ctx, s, true, "")
	if err == nil {
		err = in.checkNotCut(answer)
	}
	if err != nil {
		return err
	}
	r := newReport(in, answer)
	differs, notes := len(r.changes)+len(r.kept) > 0, r.warnings
	for _, warning := range answer.Warnings {
		notes = append(notes, "warning: "+warning)
	}
	if differs && answer.Impact.Machines > 0 {
		notes = append(notes, output.ImpactLines("It would change", answer.Impact)...)
	}
	if answer.Impact.NeedsConfirmation && !in.req.Force {
		notes = append(notes, "That needs a confirmation: apply will ask for it on a terminal, or take --yes.")
	}
	switch {
	case s.ForPrograms():
		err = s.PrintMessage(answer)
	case answer.Refusal != "":
	case s.Format == formatMarkdown: // what matters most comes first, since the end may be left out
		err = printMarkdown(s.Printer, r.summary(true), slices.Concat(notes, r.kept, r.changes, r.undeclared))
	default:
		err = s.PrintLines(slices.Concat(r.changes, r.kept, r.undeclared)...)
		s.Note(append(notes, r.summary(true))...)
	}
	switch {
	case err != nil || answer.Refusal != "":
		return errors.Join(err, r.refusal())
	case differs:
		return ErrDiffers
	default:
		return nil
	}
}

// printMarkdown puts all that comes from files or records into one code block, where it can neither link nor mention.
func printMarkdown(p output.Printer, title string, lines []string) error {
	const maxBytes = 60_000 // GitHub takes a comment of 65,536 characters
	var block []string
	fence, size := "```", 0
	for i, line := range lines {
		line = terminal.Line(line)
		for strings.Contains(line, fence) {
			fence += fence
		}
		size += len(line) + 1
		if size+2*len(fence) > maxBytes {
			block = append(block, fmt.Sprintf("… and %s; run muster diff to see all", words.Count(len(lines)-i, "more line")))
			break
		}
		block = append(block, line)
	}
	if len(block) > 0 {
		block = slices.Concat([]string{"", fence + "diff"}, block, []string{fence})
	}
	return p.PrintLines(append([]string{"**muster diff:** " + title}, block...)...)
}
