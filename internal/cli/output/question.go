package output

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// CanAsk reports whether somebody would see a command's question.
func CanAsk(cmd *cobra.Command) bool { return isTerminal(cmd.ErrOrStderr()) }

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// AskOrFail is Ask. If nobody would see the question, it fails with the given message.
func AskOrFail(ctx context.Context, cmd *cobra.Command, message string) error {
	if !CanAsk(cmd) {
		return errors.New(message)
	}
	return Ask(ctx, cmd)
}

// Ask asks whether to go on. It fails unless the answer is yes.
func Ask(ctx context.Context, cmd *cobra.Command) error {
	keyboard := cmd.InOrStdin()
	if !isTerminal(keyboard) { // it may be an import's file, or be taken by xargs
		tty, err := os.Open("/dev/tty")
		if err != nil {
			return fmt.Errorf("nothing was changed, because there is no terminal to ask on (%w); give --yes", err)
		}
		defer tty.Close()
		keyboard = tty
	}
	cmd.PrintErr("Go on? [y/N] ")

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
		cmd.PrintErrln()
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("nothing was changed, because the answer was not yes")
	}
	return nil
}
