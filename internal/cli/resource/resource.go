// Package resource builds the commands that every named thing has: set, get, list and delete.
package resource

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// maxAttempts is how often a command reads, changes and writes something that others keep changing in between.
const maxAttempts = 20

// A Kind describes one kind of named thing, such as a boot profile, and makes the commands set, get, list and
// delete for it. R is its message, and Page is the response that lists it. Package subnet is an example.
type Kind[R output.NamedMessage, Page proto.Message] struct {
	// Name is the command, such as profile. Results start with it, as in "profile/default set".
	Name string
	Help Help

	// AddSetFlags defines the flags of set, and NothingToSet is the advice for when none is given.
	AddSetFlags  func(*Flags[R])
	NothingToSet string

	// Summary is optional. It is that of the kind's table, and keeps a dry run from printing the rest.
	Summary func(R) R

	// Header and Row make list's table from the items of a page.
	Header []string
	Row    func(R) []string
	Items  func(Page) []R

	// ShowOne and ShowAfterList are optional. The first prints get's default output, which
	// is otherwise YAML. The second prints more below list's table.
	ShowOne       func(context.Context, *session.Session, R) error
	ShowAfterList func(context.Context, *session.Session, []R) error

	// These call the daemon. Put must send the value's etag as the request's.
	Get    func(ctx context.Context, s *session.Session, name string) (R, error)
	List   func(ctx context.Context, s *session.Session) (Page, error)
	Put    func(ctx context.Context, s *session.Session, name string, value R, dryRun bool) (R, error)
	Delete func(ctx context.Context, s *session.Session, name string, dryRun bool) (R, error)
}

// Help has a line of help for the group of commands, and for each of them.
type Help struct{ Group, Set, SetExample, Get, List, Delete string }

// Command returns the group of commands. The caller may add more to it.
func (r Kind[R, Page]) Command() *cobra.Command {
	return session.Group(r.Name, r.Help.Group, r.setCommand(), r.getCommand(), r.listCommand(),
		Action("delete NAME", r.Help.Delete, r.Name, "deleted", r.Delete))
}

func (r Kind[R, Page]) setCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "set NAME", Short: r.Help.Set, Example: r.Help.SetExample}
	flags := &Flags[R]{FlagSet: cmd.Flags()}
	r.AddSetFlags(flags)
	dryRun := session.AddDryRunFlag(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		edits, err := flags.edits()
		if err != nil {
			return err
		}
		if len(edits) == 0 {
			return errors.New("nothing to set; " + r.NothingToSet)
		}
		old, next, err := r.update(ctx, s, args[0], edits, *dryRun)
		if err != nil {
			return err
		}
		if warned, canWarn := any(next).(output.WarnedMessage); canWarn {
			s.NoteWarning(warned)
		}
		if *dryRun && !s.ForPrograms() {
			return r.printPreview(s, old, next)
		}
		return s.PrintOutcome(r.Name, next, "set", *dryRun)
	})
}

// printPreview prints each old and new value, as the change log would have them.
func (r Kind[R, Page]) printPreview(s *session.Session, old, next R) error {
	var lines []string
	for _, change := range table.Changes(old, next, r.Summary) {
		lines = append(lines, "  "+output.ChangesText([]*musterv1.FieldChange{change}))
	}
	outcome := "set"
	if len(lines) == 0 && old.GetName() != "" {
		outcome = "unchanged"
	}
	return errors.Join(s.PrintOutcome(r.Name, next, outcome, true), s.PrintLines(lines...))
}

// update reads a resource, edits it and writes it back. Put sends the etag that was read, so the daemon refuses the
// write if someone else has changed the resource since. update then starts again.
//
// A new resource has no etag, so its write is unconditional. old is then empty.
func (r Kind[R, Page]) update(
	ctx context.Context, s *session.Session, name string, edits []func(R), dryRun bool,
) (old, next R, err error) {
	for attempt := 1; ; attempt++ {
		old, err = r.Get(ctx, s, name)
		if status.Code(err) == codes.NotFound {
			old = old.ProtoReflect().New().Interface().(R)
		} else if err != nil {
			return old, next, err
		}
		next = proto.CloneOf(old)
		for _, edit := range edits {
			edit(next)
		}
		next, err = r.Put(ctx, s, name, next, dryRun)
		if status.Code(err) != codes.Aborted || attempt == maxAttempts {
			return old, next, err
		}
	}
}

func (r Kind[R, Page]) getCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: r.Help.Get}
	if r.ShowOne == nil {
		output.AddFlag(cmd.Flags(), output.YAML, output.JSON)
	}

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		value, err := r.Get(ctx, s, args[0])
		if err != nil {
			return err
		}
		if s.ForPrograms() {
			return s.PrintMessage(value)
		}
		return r.ShowOne(ctx, s, value)
	})
}

func (r Kind[R, Page]) listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: r.Help.List}

	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		all, err := r.List(ctx, s)
		if err != nil {
			return err
		}
		if s.ForPrograms() {
			return s.PrintMessage(all)
		}
		rows := [][]string{r.Header}
		for _, item := range r.Items(all) {
			rows = append(rows, r.Row(item))
		}
		if err := s.PrintTable(rows); err != nil || r.ShowAfterList == nil {
			return err
		}
		return r.ShowAfterList(ctx, s, r.Items(all))
	})
}

// Action returns a command that makes one call for each name. Without a name, it makes one call with "".
func Action[M output.NamedMessage](use, short, kind, outcome string,
	call func(ctx context.Context, s *session.Session, name string, dryRun bool) (M, error),
) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	dryRun := session.AddDryRunFlag(cmd.Flags())
	return session.Command(cmd, func(ctx context.Context, s *session.Session, names []string) error {
		if len(names) == 0 {
			names = []string{""}
		}
		return CallForEach(s, names, kind, outcome, *dryRun, func(name string) (output.NamedMessage, error) {
			return call(ctx, s, name, *dryRun)
		})
	})
}

// CallForEach prints the outcome of one call for each name. It goes on if the daemon refuses one.
func CallForEach(s *session.Session, names []string, kind, outcome string, dryRun bool, call func(name string) (output.NamedMessage, error)) error {
	var problems []error
	for _, name := range names {
		result, err := call(name)
		switch {
		case err == nil:
			if warned, canWarn := result.(output.WarnedMessage); canWarn {
				s.NoteWarning(warned)
			}
			problems = append(problems, s.PrintOutcome(kind, result, outcome, dryRun))
		case session.IsAboutOneRecord(err):
			problems = append(problems, s.DescribeError(err))
		default:
			return errors.Join(append(problems, s.DescribeError(err))...)
		}
	}
	return errors.Join(problems...)
}
