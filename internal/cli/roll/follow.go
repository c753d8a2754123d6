package roll

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The pause between two calls doubles from the first of these to the second, while nothing changes.
const firstPause, longestPause = 50 * time.Millisecond, time.Second

// A runner is one run of muster roll reboot, reinstall or run.
type runner struct {
	*session.Session
	cmd *cobra.Command
	// command is the user's, with its arguments.
	command  []string
	commands commands
	// shown has the last line that was printed about each machine, by its id.
	shown        map[string]string
	shownSummary string
	isDaemonAway bool
}

// follow advances the roll until it is done or has stopped. An interrupt only pauses it: the machines in progress still finish.
func (r *runner) follow(interrupt context.Context, roll *musterv1.Roll) error {
	ctx := context.WithoutCancel(interrupt)
	req := &musterv1.AdvanceRollRequest{Ref: roll.Name, Runner: roll.Runner}
	resumeAdvice := "To go on, run: " + r.commandLine(roll)
	r.shown = map[string]string{}
	stop := context.AfterFunc(interrupt, func() {
		r.Note("Interrupted. No further machine is taken, and those that are past their drain finish first. "+
			"Another Ctrl-C leaves them in maintenance.", resumeAdvice)
	})
	defer stop()

	isBusy := func() bool {
		return roll.State == musterv1.Roll_RUNNING || r.commands.running > 0 || len(req.Results) > 0
	}
	for pause := firstPause; isBusy(); pause = min(2*pause, longestPause) {
		time.Sleep(pause)
		req.Pause = interrupt.Err() != nil
		req.Results = append(req.Results, r.commands.collect()...)
		next, err := r.AdvanceRoll(ctx, req)
		switch {
		case err == nil:
			roll, req.Results, r.isDaemonAway = next, nil, false
			if r.show(roll) {
				pause = firstPause
			}
			r.startCommands(roll)
		case session.IsTemporary(err):
			r.noteDaemonIsAway(err)
		default:
			r.awaitCommands()
			return err
		}
	}
	return r.finish(ctx, roll, resumeAdvice)
}

func (r *runner) noteDaemonIsAway(err error) {
	if !r.isDaemonAway {
		r.Note(fmt.Sprintf("warning: %v. The roll goes on when it is back.", r.DescribeError(err)))
	}
	r.isDaemonAway = true
}

// show prints what is new, and reports whether there was anything.
func (r *runner) show(roll *musterv1.Roll) (hasNews bool) {
	for _, m := range roll.Machines {
		if line := machineLine(m); line != r.shown[m.Id] {
			r.Note(line)
			r.shown[m.Id], hasNews = line, true
		}
	}
	summary := progressText(roll)
	if roll.Waiting != "" && roll.State == musterv1.Roll_RUNNING {
		summary += " No further machine is taken now: " + roll.Waiting + "."
	}
	if summary != r.shownSummary {
		r.Note(summary)
		r.shownSummary, hasNews = summary, true
	}
	return hasNews
}

func (r *runner) finish(ctx context.Context, roll *musterv1.Roll, resumeAdvice string) error {
	if whole, err := r.GetRoll(ctx, &musterv1.GetRollRequest{Ref: roll.Name}); err == nil { // it only adds to the report
		roll.Machines = whole.Machines
	}
	r.Note(reasonLines(roll.Machines, musterv1.Roll_Machine_SKIPPED, "Skipped")...)
	if roll.State == musterv1.Roll_DONE {
		return r.PrintOutcome("roll", roll, "done", false)
	}
	if roll.Counts[musterv1.Roll_Machine_FAILED.String()] > 0 {
		r.NoteAtEnd("A machine that has failed stays in maintenance, and is tried again when the roll goes on. " +
			"To have it skipped, run muster maintenance start NAME --reason TEXT, and raise --max-unavailable.")
	}
	r.NoteAtEnd(resumeAdvice)
	stopped := fmt.Errorf("the roll %s has stopped: %s", roll.Name, roll.Waiting)
	if r.ForPrograms() {
		return errors.Join(stopped, r.PrintMessage(roll))
	}
	return stopped
}

var plainWord = regexp.MustCompile(`^[\w./:=@%+,-]+$`)

// commandLine repeats no filter, so that it can never start a new roll.
func (r *runner) commandLine(roll *musterv1.Roll) string {
	line := fmt.Sprintf("muster roll %s --name %s", verbOf(roll), roll.Name)
	if len(r.command) > 0 {
		line += " --"
	}
	for _, word := range r.command {
		if !plainWord.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		line += " " + word
	}
	return line
}
