// Package write sends a change of machines to the daemon, and gets the confirmation that the daemon's guard may want.
// Edits, imports, syncs and undo all go through it. It judges nothing itself.
package write

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Options are the flags of a command that changes machines.
type Options struct {
	DryRun, Force, Yes bool
	// Unattended is set if nobody looks at what the command does. It then never confirms, even with Yes.
	Unattended bool

	cmd *cobra.Command
}

// AddFlags adds --dry-run, --ask and --yes.
func AddFlags(cmd *cobra.Command) *Options {
	o, flags := &Options{cmd: cmd}, cmd.Flags()
	flags.BoolVar(&o.DryRun, "dry-run", false, "check and show the change, but do not make it")
	flags.Bool(session.AskSetting, false, "on a terminal, ask before changing any machine (or set MUSTER_ASK=true)")
	flags.BoolVarP(&o.Yes, "yes", "y", false, "confirm the change without being asked")
	return o
}

// PruneForceUsage is the help of --force for a command that may prune.
const PruneForceUsage = "also make the changes that would harm running machines, such as pruning them"

// AddForceFlag adds --force, for a command that the guard can refuse.
func (o *Options) AddForceFlag(usage string) {
	o.cmd.Flags().BoolVar(&o.Force, "force", false, usage)
}

// MayAsk reports whether a question would be put to somebody.
func (o *Options) MayAsk() bool { return !o.Yes && !o.Unattended && output.CanAsk(o.cmd) }

// An Answer is the response to an edit, an import or an undo, or to its preview.
type Answer interface {
	GetImpact() *musterv1.Impact
	GetWarnings() []string
	GetDigest() string
	GetChangeId() string
}

// A Call puts its arguments into a request, and sends that.
type Call[A Answer] = func(validateOnly bool, confirm string) (A, error)

// Send makes a write, or only its preview if this is a dry run.
// The impact, the warnings and the way to undo the write are printed when the command ends.
func Send[A Answer](ctx context.Context, s *session.Session, o *Options, call Call[A]) (A, error) {
	answer, err := sendAndConfirm(ctx, s, o, call)
	if err == nil {
		o.summarize(s, answer)
	} else if !o.DryRun {
		notePartialChange(ctx, s)
	}
	return answer, err
}

func sendAndConfirm[A Answer](ctx context.Context, s *session.Session, o *Options, call Call[A]) (A, error) {
	if o.DryRun {
		return call(true, "")
	}
	if !s.Ask || !o.MayAsk() {
		answer, err := call(false, "")
		if !wantsConfirmation(answer, err) {
			return answer, err
		}
	}
	preview, err := call(true, "")
	if err != nil || refusal(preview) != "" {
		return preview, err
	}
	confirmed := o.Yes && !o.Unattended
	if !confirmed && preview.GetImpact().GetMachines() > 0 {
		if err := o.Confirm(ctx, s, "change", preview.GetImpact(), preview.GetWarnings()...); err != nil {
			return preview, err
		}
	}
	return call(false, preview.GetDigest())
}

// Confirm shows an impact, as in "This will switch on 6 machines", and asks. It fails if it cannot ask.
func (o *Options) Confirm(ctx context.Context, s *session.Session, verb string, im *musterv1.Impact, warnings ...string) error {
	s.NoteAtEnd(output.ImpactLines("This will "+verb, im)...)
	s.WarnAtEnd(warnings...)
	s.PrintClosingNotes()
	const unconfirmed = "nothing was changed, because this disturbs many machines and needs a confirmation; "
	if o.Unattended {
		return errors.New(unconfirmed + "run the command once by hand, without --every")
	}
	return output.AskOrFail(ctx, o.cmd, unconfirmed+"check it with --dry-run, and then give --yes")
}

// wantsConfirmation reports whether a write has been refused, and lacks a confirmation.
func wantsConfirmation(answer Answer, err error) bool {
	if err == nil {
		return refusal(answer) != "" && answer.GetImpact().GetNeedsConfirmation()
	}
	return slices.ContainsFunc(status.Convert(err).Details(), func(detail any) bool {
		impact, _ := detail.(*musterv1.Impact)
		return impact.GetNeedsConfirmation()
	})
}

// refusal returns why an import or an apply is refused as a whole. The other writes fail with an error instead.
func refusal(answer Answer) string {
	if report, ok := answer.(interface{ GetRefusal() string }); ok {
		return report.GetRefusal()
	}
	return ""
}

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
