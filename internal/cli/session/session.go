// Package session connects a command to the daemon, and words its errors.
package session

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/settings"
)

// A Session is one command's connection to the daemon, and its output.
type Session struct {
	*client.Client
	output.Printer
	Config     client.Config
	Credential Credential
	// DaemonAddress names the servers, and the file that gave them, for error messages.
	DaemonAddress string
	// Ask is the setting of that name.
	Ask bool
	// ChangeID and Reason go with each of the command's writes.
	ChangeID, Reason string

	// closingNotes are printed when the command ends, so that they do not scroll away.
	closingNotes []string
}

// A Run is the work of a command.
type Run func(ctx context.Context, s *Session, args []string) error

// Command gives a command the connection's flags and -o. It calls run once it knows that the daemon is new enough.
// All that run writes is one change. A command that has --dry-run is one that writes, so it also gets --reason.
// The command takes the arguments that its Use shows. Its Short is put before its Long, if it has one.
func Command(cmd *cobra.Command, run Run) *cobra.Command {
	return UncheckedCommand(cmd, func(ctx context.Context, s *Session, args []string) error {
		if err := s.CheckDaemon(ctx); err != nil {
			return err
		}
		return run(ctx, s, args)
	})
}

// UncheckedCommand is for a command that works with any daemon, or that waits for one and calls CheckDaemon itself.
func UncheckedCommand(cmd *cobra.Command, run Run) *cobra.Command {
	if cmd.Flags().Lookup("dry-run") != nil {
		AddReasonFlag(cmd.Flags())
	}
	if cmd.Flags().Lookup("output") == nil {
		output.AddFlag(cmd.Flags(), output.Table, output.Wide, output.JSON, output.YAML)
	}
	flags := AddConnectionFlags(cmd)
	cmd.Args = settings.Arguments(argumentCount(cmd))
	if cmd.Long != "" {
		cmd.Long = cmd.Short + ".\n\n" + cmd.Long
	}

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := settings.CheckNotEmpty(cmd.Flags()); err != nil {
			return err
		}
		s, err := Connect(cmd, flags)
		if err != nil {
			return err
		}
		defer s.Close()
		s.Printer = output.NewPrinter(cmd, output.Format(cmd.Flag("output").Value.String()))
		if flag := cmd.Flag("reason"); flag != nil {
			s.Reason = strings.TrimSpace(flag.Value.String())
		}
		if err := changeid.CheckReason(s.Reason); err != nil {
			return fmt.Errorf("--reason: %w", err)
		}
		if err := run(s.StartChange(cmd.Context()), s, args); err != nil {
			return errorWithNotes{s.DescribeError(err), s.closingNotes}
		}
		s.PrintClosingNotes()
		return nil
	}
	return cmd
}

// argumentCount reads a usage line such as "render MACHINE [FILE]" or "move NAME... --to CLUSTER".
func argumentCount(cmd *cobra.Command) (least, most int) {
	usage, _, _ := strings.Cut(cmd.Use, " --")
	most = strings.Count(usage, " ")
	least = most - strings.Count(usage, " [")
	if strings.Contains(usage, "...") {
		most = -1
	}
	if cmd.Flags().Lookup("selector") != nil { // filters can take the place of the names
		least = 0
	}
	return least, most
}

// Group returns a command, such as token, that only holds other commands.
func Group(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	AllowLeadingFlags(group)
	group.AddCommand(commands...)
	return group
}

// AllowLeadingFlags lets the connection's flags stand before the names of a command's subcommands. While cobra looks for
// the subcommand, it takes the word after an unknown flag for that flag's value, so it must know the one that has none.
func AllowLeadingFlags(parent *cobra.Command) {
	parent.Flags().Bool("plaintext", false, "")
	parent.Flags().Lookup("plaintext").Hidden = true
}

// StartChange returns a context whose writes are a new change.
func (s *Session) StartChange(ctx context.Context) context.Context {
	s.ChangeID = changeid.New()
	return changeid.Outgoing(metadata.NewOutgoingContext(ctx, nil), s.ChangeID, s.Reason)
}

// NoteAtEnd keeps notes until the command ends.
func (s *Session) NoteAtEnd(lines ...string) { s.closingNotes = append(s.closingNotes, lines...) }

// WarnAtEnd does the same with warnings.
func (s *Session) WarnAtEnd(warnings ...string) {
	for _, warning := range warnings {
		s.NoteAtEnd("warning: " + warning)
	}
}

// PrintClosingNotes prints the notes that have been kept so far.
func (s *Session) PrintClosingNotes() {
	s.Note(s.closingNotes...)
	s.closingNotes = nil
}

// AddDryRunFlag adds --dry-run.
func AddDryRunFlag(flags *pflag.FlagSet) *bool {
	return flags.Bool("dry-run", false, "check and show the change, but do not make it")
}

// AddReasonFlag adds --reason.
func AddReasonFlag(flags *pflag.FlagSet) {
	flags.String("reason", "", "why you make the change, as one line of `text` for the history")
}

// LargestPage is the daemon's limit for the size of a page.
const LargestPage = 5000

// AllPages joins every page of a list into one.
func AllPages[Req proto.Message, P client.Page](ctx context.Context, list client.ListCall[Req, P], req Req) (all P, _ error) {
	message := all.ProtoReflect().New()
	for page, err := range client.Pages(ctx, list, req) {
		if err != nil {
			return all, err
		}
		proto.Merge(message.Interface(), page)
	}
	message.Clear(message.Descriptor().Fields().ByName("next_page_token"))
	return message.Interface().(P), nil
}
