package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A batch is a command that changes records one after another. It finds them by name or by filters, may ask first,
// and ends with a summary.
type batch struct {
	batchOptions
	filters  filters
	dryRun   *bool
	question question
}

type batchOptions struct {
	// firstRelease marks a command that the first release had. It works with that release's daemon, and asks only
	// with the setting ask.
	firstRelease bool
	// undoable is set if muster undo puts back what the command does.
	undoable bool
	// check is optional. It sees the machines before any is changed, and may warn about them or refuse the command.
	check func(ctx context.Context, s *session, targets []*musterv1.Instance) error
}

func newBatch(cmd *cobra.Command, options batchOptions) *batch {
	return &batch{options, filters{}, addDryRunFlag(cmd.Flags()), newQuestion(cmd, !options.firstRelease)}
}

func addDryRunFlag(flags *pflag.FlagSet) *bool {
	return flags.Bool("dry-run", false, "check and show the change, but do not make it")
}

// A change returns the new record, and a word for what happened to it. With dryRun it must write nothing.
type change func(old *musterv1.Instance, dryRun bool) (_ *musterv1.Instance, outcome string, _ error)

const unchanged = "unchanged"

// run changes each record. It goes on if the daemon refuses one, and stops at any other error.
func (b *batch) run(ctx context.Context, s *session, refs []string, do change) error {
	if !b.firstRelease && s.isOldDaemon(ctx) {
		return s.tooOldError()
	}
	targets, err := s.findRecords(ctx, refs, b.filters)
	if err != nil {
		return err
	}
	if b.check != nil {
		if err := b.check(ctx, s, targets); err != nil {
			return err
		}
	}
	if !*b.dryRun && len(targets) > fewMachines && b.question.mayBeAsked(s) {
		if err := b.previewAndAsk(ctx, s, targets, do); err != nil {
			return err
		}
		if targets, err = b.stillMatching(ctx, s, targets); err != nil {
			return err
		}
	}

	var done []*musterv1.Instance
	var problems []error
	changed := newImpact()
	for i, old := range targets {
		in, outcome, err := do(old, *b.dryRun)
		if err == nil {
			done = append(done, in)
			b.report(s, changed, old, in, outcome)
			continue
		}
		problems = append(problems, fmt.Errorf("%s: %w", old.Name, s.describeError(err)))
		if !isAboutOneRecord(err) {
			if left := len(targets) - i - 1; left > 0 {
				problems = append(problems, fmt.Errorf("%d more were not tried; it is safe to run the command again", left))
			}
			break
		}
		changed.refused++
	}
	if s.forPrograms() && len(done) > 0 {
		problems = append(problems, s.printRecords(ctx, done, len(refs) == 1))
	}
	if len(done) > 0 {
		s.sumUp(ctx, changed, *b.dryRun, b.undoable)
	}
	return errors.Join(problems...)
}

// report prints and counts what happened to one record. The old and new values of a dry run go to standard error,
// because scripts read standard output as one line for each machine.
func (b *batch) report(s *session, changed *impact, old, in *musterv1.Instance, outcome string) {
	if !s.forPrograms() {
		_ = s.printOutcome("instance", in, outcome, *b.dryRun) // go on even if printing fails
	}
	if outcome == unchanged {
		return
	}
	s.noteWarning(in)
	var changes []*musterv1.FieldChange
	if in.Id == old.Id { // approve --replaces returns another record
		changes = fields.Diff(old, in)
	}
	changed.add(old, changes)
	if *b.dryRun && len(changes) > 0 {
		s.note("  " + old.Name + ": " + changesText(changes))
	}
}

// previewAndAsk makes a dry run, so that the question counts only the machines that would really change.
func (b *batch) previewAndAsk(ctx context.Context, s *session, targets []*musterv1.Instance, do change) error {
	preview := newImpact()
	for _, old := range targets {
		in, outcome, err := do(old, true)
		switch {
		case isAboutOneRecord(err):
			preview.refused++
		case err != nil:
			return fmt.Errorf("%s: %w; nothing was changed", old.Name, s.describeError(err))
		case outcome != unchanged:
			preview.add(old, fields.Diff(old, in))
		}
	}
	return b.question.ask(ctx, s, preview)
}

// stillMatching drops the machines that have stopped matching the filters while the question waited, such as one whose
// Node has joined. It adds none, because the answer was not about those.
func (b *batch) stillMatching(ctx context.Context, s *session, targets []*musterv1.Instance) ([]*musterv1.Instance, error) {
	if len(b.filters) == 0 {
		return targets, nil
	}
	matches := map[string]bool{}
	for in, err := range s.Instances(ctx, b.filters.request()) {
		if err != nil {
			return nil, err
		}
		matches[in.Id] = true
	}
	isGone := func(in *musterv1.Instance) bool { return !matches[in.Id] }
	s.warnAbout(targets, isGone, "these no longer match the filters, and were left as they are: %s")
	return slices.DeleteFunc(targets, isGone), nil
}

// warnAbout names the machines of which something is true, if there are any. The format has one %s for their names.
func (s *session) warnAbout(all []*musterv1.Instance, isTrue func(*musterv1.Instance) bool, format string) {
	var names []string
	for _, in := range all {
		if isTrue(in) {
			names = append(names, in.Name)
		}
	}
	if len(names) > 0 {
		s.noteAtEnd("warning: " + fmt.Sprintf(format, listSome(names)))
	}
}

// outcomeOf returns word if a write has changed the record, and otherwise "unchanged".
func outcomeOf(old, in *musterv1.Instance, word string) string {
	if in.GetEtag() == old.Etag {
		return unchanged
	}
	return word
}
