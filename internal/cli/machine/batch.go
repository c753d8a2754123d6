package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Batch is a command that changes records one after another. It finds them by name or by filters, may ask first,
// and ends with a summary.
type Batch struct {
	BatchOptions
	Filters  selection.Filters
	DryRun   *bool
	Question session.Question
}

type BatchOptions struct {
	// FirstRelease marks a command that the first release had. It works with that release's daemon, and asks only
	// with the setting ask.
	FirstRelease bool
	// undoable is set if muster undo puts back what the command does.
	undoable bool
	// check is optional. It sees the machines before any is changed, and may warn about them or refuse the command.
	check func(ctx context.Context, s *session.Session, targets []*musterv1.Instance) error
}

func NewBatch(cmd *cobra.Command, options BatchOptions) *Batch {
	return &Batch{options, selection.Filters{}, session.AddDryRunFlag(cmd.Flags()), session.NewQuestion(cmd, !options.FirstRelease)}
}

// A change returns the new record, and a word for what happened to it. With DryRun it must write nothing.
type change func(old *musterv1.Instance, dryRun bool) (_ *musterv1.Instance, outcome string, _ error)

const unchanged = "unchanged"

// Run changes each record. It goes on if the daemon refuses one, and stops at any other error.
func (b *Batch) Run(ctx context.Context, s *session.Session, refs []string, do change) error {
	if !b.FirstRelease && s.IsOldDaemon(ctx) {
		return s.TooOldError()
	}
	targets, err := selection.Find(ctx, s, refs, b.Filters)
	if err != nil {
		return err
	}
	if b.check != nil {
		if err := b.check(ctx, s, targets); err != nil {
			return err
		}
	}
	if !*b.DryRun && len(targets) > session.FewMachines && b.Question.MayBeAsked(s) {
		if err := b.previewAndAsk(ctx, s, targets, do); err != nil {
			return err
		}
		if targets, err = b.stillMatching(ctx, s, targets); err != nil {
			return err
		}
	}

	var done []*musterv1.Instance
	var problems []error
	changed := session.NewImpact()
	for i, old := range targets {
		in, outcome, err := do(old, *b.DryRun)
		if err == nil {
			done = append(done, in)
			b.report(s, changed, old, in, outcome)
			continue
		}
		problems = append(problems, fmt.Errorf("%s: %w", old.Name, s.DescribeError(err)))
		if !session.IsAboutOneRecord(err) {
			if left := len(targets) - i - 1; left > 0 {
				problems = append(problems, fmt.Errorf("%d more were not tried; it is safe to run the command again", left))
			}
			break
		}
		changed.Refused++
	}
	if s.ForPrograms() && len(done) > 0 {
		problems = append(problems, printRecords(ctx, s, done, len(refs) == 1))
	}
	if len(done) > 0 {
		s.Summarize(ctx, changed, *b.DryRun, b.undoable)
	}
	return errors.Join(problems...)
}

// report prints and counts what happened to one record. The old and new values of a dry run go to standard error,
// because scripts read standard output as one line for each machine.
func (b *Batch) report(s *session.Session, changed *session.Impact, old, in *musterv1.Instance, outcome string) {
	if !s.ForPrograms() {
		_ = s.PrintOutcome("instance", in, outcome, *b.DryRun) // go on even if printing fails
	}
	if outcome == unchanged {
		return
	}
	s.NoteWarning(in)
	var changes []*musterv1.FieldChange
	if in.Id == old.Id { // approve --replaces returns another record
		changes = fields.Diff(old, in)
	}
	changed.Add(old, changes)
	if *b.DryRun && len(changes) > 0 {
		s.Note("  " + old.Name + ": " + output.ChangesText(changes))
	}
}

// previewAndAsk makes a dry run, so that the question counts only the machines that would really change.
func (b *Batch) previewAndAsk(ctx context.Context, s *session.Session, targets []*musterv1.Instance, do change) error {
	preview := session.NewImpact()
	for _, old := range targets {
		in, outcome, err := do(old, true)
		switch {
		case session.IsAboutOneRecord(err):
			preview.Refused++
		case err != nil:
			return fmt.Errorf("%s: %w; nothing was changed", old.Name, s.DescribeError(err))
		case outcome != unchanged:
			preview.Add(old, fields.Diff(old, in))
		}
	}
	return b.Question.Ask(ctx, s, preview)
}

// stillMatching drops the machines that have stopped matching the filters while the question waited, such as one whose
// Node has joined. It adds none, because the answer was not about those.
func (b *Batch) stillMatching(ctx context.Context, s *session.Session, targets []*musterv1.Instance) ([]*musterv1.Instance, error) {
	if len(b.Filters) == 0 {
		return targets, nil
	}
	matches := map[string]bool{}
	for in, err := range s.Instances(ctx, b.Filters.Request()) {
		if err != nil {
			return nil, err
		}
		matches[in.Id] = true
	}
	isGone := func(in *musterv1.Instance) bool { return !matches[in.Id] }
	warnAbout(s, targets, isGone, "these no longer match the filters, and were left as they are: %s")
	return slices.DeleteFunc(targets, isGone), nil
}

// warnAbout names the machines of which something is true, if there are any. The format has one %s for their names.
func warnAbout(s *session.Session, all []*musterv1.Instance, isTrue func(*musterv1.Instance) bool, format string) {
	var names []string
	for _, in := range all {
		if isTrue(in) {
			names = append(names, in.Name)
		}
	}
	if len(names) > 0 {
		s.NoteAtEnd("warning: " + fmt.Sprintf(format, output.ListSome(names)))
	}
}

// outcomeOf returns word if a write has changed the record, and otherwise "unchanged".
func outcomeOf(old, in *musterv1.Instance, word string) string {
	if in.GetEtag() == old.Etag {
		return unchanged
	}
	return word
}
