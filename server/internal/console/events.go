package console

import (
	"context"
	"io"
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/server/internal/gate"
)

const (
	// eventInterval is the least time between two events. Each makes every open page fetch itself.
	eventInterval = time.Second
	// quietInterval is the most. Ages and silent clusters change without a commit, and the script takes silence for a lost connection.
	quietInterval = 15 * time.Second
)

// sendEvents is a stream of server-sent events, each of which says only that something may have changed.
func (pr *pageRequest) sendEvents() error {
	started := false
	writeEvent := func(any) error {
		started = true
		pr.w.Header().Set("Content-Type", "text/event-stream")
		pr.w.Header().Set("X-Accel-Buffering", "no") // nginx would hold the events back
		_, err := io.WriteString(pr.w, "data: changed\n\n")
		if err != nil || http.NewResponseController(pr.w).Flush() != nil {
			return context.Canceled // the browser has gone
		}
		return nil
	}
	err := pr.Gate.Stream(pr.r.Context(), pr.gateRequest("ConsoleEvents", pr.Rule), writeEvent, pr.announceCommits)
	if !started {
		http.Error(pr.w, messageOf(err), gate.HTTPCode(gate.Status(err)))
	}
	return nil
}

func (pr *pageRequest) announceCommits(ctx context.Context, send gate.Send) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	changed := make(chan struct{}, 1)
	onStep := func(ledger.Step) error {
		select {
		case changed <- struct{}{}:
		default:
		}
		return ctx.Err()
	}
	go func() {
		cancel(pr.Gate.Ledger.Follow(ctx, func(*ledger.Snapshot) error { return onStep(ledger.Step{}) }, onStep))
	}()

	for limiter := rate.NewLimiter(rate.Every(eventInterval), 1); ; {
		select {
		case <-changed:
		case <-time.After(quietInterval):
		case <-ctx.Done():
		}
		if limiter.Wait(ctx) != nil {
			return context.Cause(ctx)
		}
		if err := send(nil); err != nil {
			return err
		}
	}
}
