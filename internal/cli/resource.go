package cli

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/cli/settings"
)

// maxAttempts is how often a command reads, changes and writes something that others keep changing in between.
const maxAttempts = 20

// A resource describes one kind of named thing, such as a boot profile, and makes the commands set, get, list and
// delete for it. R is its message, and Page is the response that lists it. profile.go is an example.
type resource[R namedMessage, Page pageMessage] struct {
	// name is the command, such as profile. Results start with it, as in "profile/default set".
	name string
	help resourceHelp

	addSetFlags func(*pflag.FlagSet)
	// readSetFlags returns the edit that set's flags ask for. It is called once, so it may read a pipe.
	// The edit is called for each attempt.
	readSetFlags func(*pflag.FlagSet) (edit func(R), _ error)

	// header and row make list's table from the items of a page.
	header []string
	row    func(R) []string
	items  func(Page) []R

	// showOne and showAfterList are optional. The first prints get's default output, which
	// is otherwise YAML. The second prints more below list's table.
	showOne       func(context.Context, *session, R) error
	showAfterList func(context.Context, *session, []R) error

	// These call the daemon. put must send the value's etag as the request's.
	get    func(ctx context.Context, s *session, name string) (R, error)
	list   func(ctx context.Context, s *session, pageToken string) (Page, error)
	put    func(ctx context.Context, s *session, name string, value R, dryRun bool) (R, error)
	delete func(ctx context.Context, s *session, name string, dryRun bool) (R, error)
}

// resourceHelp has a line of help for the group of commands, and for each of them.
type resourceHelp struct{ group, set, setExample, get, list, delete string }

// command returns the group of commands. The caller may add more to it.
func (r resource[R, Page]) command() *cobra.Command {
	return commandGroup(r.name, r.help.group, r.setCommand(), r.getCommand(), r.listCommand(), r.deleteCommand())
}

func (r resource[R, Page]) setCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "set NAME", Short: r.help.set, Example: r.help.setExample, Args: settings.Arguments(1, 1)}
	r.addSetFlags(cmd.Flags())
	dryRun := addDryRunFlag(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		edit, err := r.readSetFlags(cmd.Flags())
		if err != nil {
			return err
		}
		value, err := r.update(ctx, s, args[0], edit, *dryRun)
		if err != nil {
			return err
		}
		return r.printOutcome(s, value, "set", *dryRun)
	})
}

// update reads a resource, edits it and writes it back. put sends the etag that was read, so the daemon refuses the
// write if someone else has changed the resource since. update then starts again.
//
// Without an etag the write is unconditional. That is so for a new resource, and for a daemon too old to give etags.
func (r resource[R, Page]) update(ctx context.Context, s *session, name string, edit func(R), dryRun bool) (R, error) {
	for attempt := 1; ; attempt++ {
		value, err := r.get(ctx, s, name)
		if status.Code(err) == codes.NotFound {
			value = newMessage[R]()
		} else if err != nil {
			return value, err
		}
		edit(value)
		value, err = r.put(ctx, s, name, value, dryRun)
		if status.Code(err) != codes.Aborted || attempt == maxAttempts {
			return value, err
		}
	}
}

func (r resource[R, Page]) getCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: r.help.get, Args: settings.Arguments(1, 1)}
	if r.showOne == nil {
		addOutputFlag(cmd.Flags(), formatYAML, formatJSON)
	}

	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		value, err := r.get(ctx, s, args[0])
		if err != nil {
			return err
		}
		if s.forPrograms() {
			return s.printMessage(value)
		}
		return r.showOne(ctx, s, value)
	})
}

func (r resource[R, Page]) listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: r.help.list, Args: settings.Arguments(0, 0)}

	return clientCommand(cmd, func(ctx context.Context, s *session, _ []string) error {
		all, err := allPages(func(pageToken string) (Page, error) { return r.list(ctx, s, pageToken) })
		if err != nil {
			return err
		}
		if s.forPrograms() {
			return s.printMessage(all)
		}
		rows := [][]string{r.header}
		for _, item := range r.items(all) {
			rows = append(rows, r.row(item))
		}
		if err := s.printTable(rows); err != nil || r.showAfterList == nil {
			return err
		}
		return r.showAfterList(ctx, s, r.items(all))
	})
}

func (r resource[R, Page]) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME", Short: r.help.delete, Args: settings.Arguments(1, 1)}
	dryRun := addDryRunFlag(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		value, err := r.delete(ctx, s, args[0], *dryRun)
		if err != nil {
			return err
		}
		return r.printOutcome(s, value, "deleted", *dryRun)
	})
}

func (r resource[R, Page]) printOutcome(s *session, value R, outcome string, dryRun bool) error {
	if warned, canWarn := any(value).(warnedMessage); canWarn {
		s.noteWarning(warned)
	}
	return s.printOutcome(r.name, value, outcome, dryRun)
}

func newMessage[M proto.Message]() M {
	var none M
	return none.ProtoReflect().New().Interface().(M)
}
