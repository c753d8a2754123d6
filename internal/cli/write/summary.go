package write

import (
	"context"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// summarize always shows the impact of a dry run, and otherwise that of a change of many machines.
func (o *Options) summarize(s *session.Session, answer Answer) {
	s.WarnAtEnd(answer.GetWarnings()...)
	im := answer.GetImpact()
	switch {
	case refusal(answer) != "":
	case o.DryRun:
		s.NoteAtEnd(output.ImpactLines("It would change", im)...)
		if im.GetNeedsConfirmation() && !o.Force {
			s.NoteAtEnd("That needs a confirmation: the command will ask for it on a terminal, or take --yes.")
		}
	case im.GetMachines() > output.FewMachines:
		s.NoteAtEnd(output.ImpactLines("Changed", im)...)
		if im.Undoable > 0 {
			s.NoteAtEnd("To undo it: muster undo " + answer.GetChangeId())
		}
		if im.Undoable > 0 && im.Created > 0 {
			s.NoteAtEnd("An undo leaves the " + words.Count(im.Created, "new machine") + " registered.")
		}
	}
}

// notePartialChange is for a write that has failed, and that may have made the first of several commits.
func notePartialChange(ctx context.Context, s *session.Session) {
	// This matters most after an interrupt, so it gets a little time of its own.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	logged, err := s.GetChange(ctx, &musterv1.GetChangeRequest{Ref: s.ChangeID, PageSize: 1})
	if err != nil {
		return
	}
	s.NoteAtEnd("Before it failed, it " + logged.Change.Summary + ". Run it again to complete it.")
	canBeUndone := func(c *musterv1.ChangeCount) bool { return c.Action == "updated" || c.Action == "retired" }
	if slices.ContainsFunc(logged.Change.Counts, canBeUndone) {
		s.NoteAtEnd("To undo it: muster undo " + s.ChangeID)
	}
}
