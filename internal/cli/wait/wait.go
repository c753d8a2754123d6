// Package wait has the command that waits until machines are in some state.
package wait

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	maxCallsAtOnce = 32
	minPause       = time.Second
)

// Command returns muster wait.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait NAME|ID... --for STATE",
		Short: "Wait until machines are ready, drained, installed or off",
		Long: `It fails as soon as one machine cannot get there, such as when its installation has
failed. It goes on while the daemon restarts. Filters are applied once, at the start.`,
		Example: `  muster wait r12-n07 --for ready
  muster wait --rack r12 --for installed --timeout 30m`,
	}
	known := strings.Join(slices.Sorted(maps.Keys(conditions)), ", ")
	state := cmd.Flags().String("for", "", "the `state` to wait for: "+known)
	timeout := cmd.Flags().Duration("timeout", time.Hour, "how long to wait; 0 is for ever")
	filters := selection.Filters{}
	filters.AddFlags(cmd.Flags())
	output.AddFlag(cmd.Flags(), output.Table, output.Name)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		w := &waiter{Session: s, state: strings.ToLower(*state)}
		w.condition = conditions[w.state]
		switch {
		case *state == "":
			return errors.New("say what to wait for, with --for and one of " + known)
		case w.condition == nil:
			return fmt.Errorf("--for %s is not valid; use one of %s", refusal.Quote(*state), known)
		case *timeout < 0:
			return errors.New("--timeout cannot be negative")
		}
		targets, err := selection.Find(ctx, s, refs, filters)
		if err != nil {
			return err
		}
		return w.await(ctx, targets, *timeout)
	})
}

// A waiter is one run of the command. It polls, because a watch has neither Nodes nor installations.
type waiter struct {
	*session.Session
	state     string
	condition condition
	// isSilent leaves the standard output to a command that has printed its result for a program.
	isSilent bool
	total    int
	// left has the machines that have not been seen in the state.
	left []*machine
	// isDaemonAway is set from when that has been said until the daemon answers again.
	isDaemonAway bool
}

type machine struct {
	*musterv1.Instance
	latest finding
	// shown is the last text that has been printed.
	shown string
}

func (w *waiter) await(ctx context.Context, targets []*musterv1.Instance, timeout time.Duration) error {
	for _, in := range targets {
		w.left = append(w.left, &machine{Instance: in})
	}
	w.total = len(targets)
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("--timeout %v has passed", timeout))
		defer cancel()
	}
	return w.run(ctx)
}

func (w *waiter) run(ctx context.Context) error {
	for {
		began := time.Now()
		callErr := w.lookAtAll(ctx)
		if err := w.report(); err != nil || len(w.left) == 0 {
			return err
		}
		if callErr != nil && ctx.Err() == nil && !session.IsTemporary(callErr) {
			return callErr
		}
		if callErr != nil && ctx.Err() == nil && !w.isDaemonAway {
			w.Note(fmt.Sprintf("warning: %v. Still waiting.", w.DescribeError(callErr)))
		}
		w.isDaemonAway = callErr != nil
		select {
		case <-time.After(max(minPause, time.Since(began))): // many machines must not keep the daemon busy
		case <-ctx.Done():
			return w.giveUp(context.Cause(ctx))
		}
	}
}

func (w *waiter) lookAtAll(ctx context.Context) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(maxCallsAtOnce)
	for _, m := range w.left {
		calls.Go(func() error {
			found, err := w.condition(ctx, w.Session, m.Instance)
			if session.IsAboutOneRecord(err) {
				found, err = finding{unreachable, "cannot be read: " + w.DescribeError(err).Error()}, nil
			}
			if err == nil {
				m.latest = found
			}
			return err
		})
	}
	return calls.Wait()
}

// report prints what is new, drops the machines that have reached the state, and fails for those that cannot.
func (w *waiter) report() error {
	var left []*machine
	var problems []error
	for _, m := range w.left {
		switch {
		case m.latest.verdict == reached:
			problems = append(problems, w.printReached(m))
			continue
		case m.latest.verdict == unreachable:
			problems = append(problems, errors.New(m.Name+" "+m.latest.text))
		case m.latest.text != m.shown:
			w.Note(m.Name + " " + m.latest.text)
			m.shown = m.latest.text
		}
		left = append(left, m)
	}
	if len(left) < len(w.left) && len(left) > 0 {
		w.Note(fmt.Sprintf("%d of %d are %s.", w.total-len(left), w.total, w.state))
	}
	w.left = left
	return errors.Join(problems...)
}

func (w *waiter) printReached(m *machine) error {
	if w.isSilent {
		return nil
	}
	if w.Format == output.Name {
		return w.PrintLines(m.Name)
	}
	return w.PrintOutcome("instance", m.Instance, "is "+w.state, false)
}

func (w *waiter) giveUp(cause error) error {
	var names []string
	for _, m := range w.left {
		names = append(names, m.Name)
	}
	return fmt.Errorf("%w; not %s: %s", cause, w.state, words.FirstN(names))
}
