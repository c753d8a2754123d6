// Package session connects a command to the daemon, and words its errors.
package session

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cli/output"
)

// NoteAtEnd keeps notes until the command ends, or asks a question.
func (s *Session) NoteAtEnd(lines ...string) { s.closingNotes = append(s.closingNotes, lines...) }

func (s *Session) PrintClosingNotes() {
	s.Note(s.closingNotes...)
	s.closingNotes = nil
}

// An errorWithNotes is the error of a command that has closing notes. PrintError prints them after the error.
type errorWithNotes struct {
	error
	notes []string
}

func (e errorWithNotes) Unwrap() error { return e.error }

// finish returns the command's error, in words for people.
func (s *Session) finish(err error) error {
	if err != nil {
		return errorWithNotes{s.DescribeError(err), s.closingNotes}
	}
	s.PrintClosingNotes()
	return nil
}

// A Session is one command's connection to the daemon, and its output.
type Session struct {
	*client.Client
	output.Printer
	Config client.Config
	// DaemonAddress names the servers, and the file that gave them, for error messages.
	DaemonAddress string

	// changeID and reason go with each of the command's writes.
	changeID, Reason string
	// ask is the setting of that name.
	ask bool
	// closingNotes are printed when the command ends, so that they do not scroll away.
	closingNotes []string
	// DaemonIsOld is nil until the daemon has been asked.
	DaemonIsOld *bool
}

// Command gives a command the connection's flags and -o, and connects to the daemon before it calls run.
// All that run writes is one change. A command that has --dry-run is one that writes, so it also gets --reason.
func Command(cmd *cobra.Command, run func(ctx context.Context, s *Session, args []string) error) *cobra.Command {
	if cmd.Flags().Lookup("dry-run") != nil {
		AddReasonFlag(cmd.Flags())
	}
	if cmd.Flags().Lookup("output") == nil {
		output.AddFlag(cmd.Flags(), output.Table, output.Wide, output.JSON, output.YAML)
	}
	flags := AddConnectionFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := Connect(cmd, flags)
		if err != nil {
			return err
		}
		defer s.Close()
		s.Printer = output.NewPrinter(cmd, output.Format(cmd.Flag("output").Value.String()))
		return s.finish(s.runAsOneChange(cmd, func(ctx context.Context) error { return run(ctx, s, args) }))
	}
	return cmd
}

// Group returns a command, such as token, that only holds other commands.
func Group(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(commands...)
	return group
}
