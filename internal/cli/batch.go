package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A batch is a command that changes records one after another.
type batch struct {
	filters filters
	dryRun  *bool
}

func newBatch(flags *pflag.FlagSet) *batch {
	return &batch{filters: filters{}, dryRun: addDryRunFlag(flags)}
}

func addDryRunFlag(flags *pflag.FlagSet) *bool {
	return flags.Bool("dry-run", false, "check and show the change, but do not make it")
}

// A change returns the new record, and a word for what happened to it.
type change func(old *musterv1.Instance) (_ *musterv1.Instance, outcome string, _ error)

// run changes each record. It goes on if the daemon refuses one, and stops at any other error.
func (b *batch) run(ctx context.Context, s *session, refs []string, do change) error {
	targets, err := s.findRecords(ctx, refs, b.filters)
	if err != nil {
		return err
	}
	var done []*musterv1.Instance
	var problems []error
	for i, old := range targets {
		in, outcome, err := do(old)
		if err == nil {
			done = append(done, in)
			if !s.forPrograms() {
				_ = s.printOutcome("instance", in, outcome, *b.dryRun) // go on even if printing fails
			}
			continue
		}
		problems = append(problems, fmt.Errorf("%s: %w", old.Name, s.describeError(err)))
		if !isAboutOneRecord(err) {
			if left := len(targets) - i - 1; left > 0 {
				problems = append(problems, fmt.Errorf("%d more were not tried; it is safe to run the command again", left))
			}
			break
		}
	}
	if s.forPrograms() && len(done) > 0 {
		problems = append(problems, s.printRecords(ctx, done, len(refs) == 1))
	}
	return errors.Join(problems...)
}

// outcomeOf returns word if a write has changed the record, and otherwise "unchanged".
func outcomeOf(old, in *musterv1.Instance, word string) string {
	if in.GetEtag() == old.Etag {
		return "unchanged"
	}
	return word
}
