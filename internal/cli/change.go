package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/metadata"

	"github.com/muster-ccm/muster/internal/api/changeid"
)

func addReasonFlag(flags *pflag.FlagSet) {
	if flags.Lookup("reason") == nil {
		flags.String("reason", "", "why you make the change, as one line of `text` for the history")
	}
}

// runAsOneChange calls run with a context whose writes all have one change id, and the command's --reason.
func (s *session) runAsOneChange(cmd *cobra.Command, run func(context.Context) error) error {
	if flag := cmd.Flag("reason"); flag != nil {
		s.reason = strings.TrimSpace(flag.Value.String())
	}
	if err := changeid.CheckReason(s.reason); err != nil {
		return fmt.Errorf("--reason: %w", err)
	}
	err := run(s.startChange(cmd.Context()))
	if err == nil && s.reason != "" && s.isOldDaemon(cmd.Context()) {
		s.noteAtEnd("warning: the daemon is too old to keep the reason; upgrade it")
	}
	return err
}

// startChange returns a context whose writes are a new change.
func (s *session) startChange(ctx context.Context) context.Context {
	s.changeID = changeid.New()
	return changeid.Outgoing(metadata.NewOutgoingContext(ctx, nil), s.changeID, s.reason)
}

// noteAtEnd keeps notes until the command ends, or asks a question.
func (s *session) noteAtEnd(lines ...string) { s.closingNotes = append(s.closingNotes, lines...) }

func (s *session) printClosingNotes() {
	s.note(s.closingNotes...)
	s.closingNotes = nil
}

// An errorWithNotes is the error of a command that has closing notes. PrintError prints them after the error.
type errorWithNotes struct {
	error
	notes []string
}

func (e errorWithNotes) Unwrap() error { return e.error }

// finish returns the command's error, in words for people.
func (s *session) finish(err error) error {
	if err != nil {
		return errorWithNotes{s.describeError(err), s.closingNotes}
	}
	s.printClosingNotes()
	return nil
}
