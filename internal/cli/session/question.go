package session

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/settings"
)

// AskSetting makes the commands of the first release ask too. By default they do not, because scripts that run on a
// terminal would hang.
const AskSetting = "ask"

// checkAskVariable gives a clearer error than the reader of settings would.
func checkAskVariable() error {
	name := settings.EnvName(AskSetting)
	value := os.Getenv(name)
	if _, err := strconv.ParseBool(value); err != nil && value != "" {
		return fmt.Errorf("%s: %s is not valid; use true or false", name, refusal.Quote(value))
	}
	return nil
}

// A Question is how a command asks before it changes many machines.
type Question struct {
	cmd *cobra.Command
	// ByDefault is false for a command that asks only with AskSetting.
	ByDefault bool
	Yes       *bool
}

func NewQuestion(cmd *cobra.Command, byDefault bool) Question {
	if !byDefault {
		cmd.Flags().Bool(AskSetting, false, "on a terminal, ask before changing more than five machines (or set MUSTER_ASK=true)")
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask before changing more than five machines")
	return Question{cmd, byDefault, yes}
}

// MayBeAsked reports whether the command should preview its change, and somebody is there to answer.
func (q Question) MayBeAsked(s *Session) bool {
	return (s.ask || q.ByDefault && isTerminal(q.cmd.InOrStdin())) && !*q.Yes && isTerminal(q.cmd.ErrOrStderr())
}

// keyboard returns where the answer comes from. Standard input may be an import's file, or be taken by xargs.
func (q Question) keyboard() (io.ReadCloser, error) {
	if isTerminal(q.cmd.InOrStdin()) {
		return io.NopCloser(q.cmd.InOrStdin()), nil
	}
	return os.Open("/dev/tty")
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Ask shows what a preview has found, if that is many machines. It fails unless the answer is yes.
func (q Question) Ask(ctx context.Context, s *Session, preview *Impact) error {
	return q.AskTo(ctx, s, "change", preview)
}

// AskTo is ask for a command that does something else to machines than change their records.
func (q Question) AskTo(ctx context.Context, s *Session, verb string, preview *Impact) error {
	if !preview.IsLarge() {
		return nil
	}
	keyboard, err := q.keyboard()
	if err != nil {
		return fmt.Errorf("nothing was changed, because there is no terminal to ask on (%w); give --yes", err)
	}
	defer keyboard.Close()
	s.NoteAtEnd(preview.Summary("This will " + verb)...)
	s.warnAboutSources(ctx, preview)
	s.PrintClosingNotes()
	fmt.Fprint(s.Notes, "Go on? [y/N] ")

	// An interrupt cancels the context, but does not end a read.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(keyboard).ReadString('\n')
		answers <- line
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(s.Notes)
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed, because the answer was not yes")
	}
	return nil
}
