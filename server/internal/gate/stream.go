package gate

import (
	"context"
	"math"
	"runtime"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

var (
	errStopping = status.Error(codes.Unavailable, "the daemon is stopping; try again, or try another")
	errStalled  = status.Error(codes.Unavailable, "the stream was not being read, and was dropped; start it again")
)

// A Send sends one message of a stream.
type Send = func(message any) error

// Stream is like Unary, for a call that may last. The context that the handler gets ends when
// the daemon stops, when its token is revoked or expires, or when its client stops reading.
func (g *Gate) Stream(ctx context.Context, req Request, send Send, handle func(context.Context, Send) error) error {
	c := &Call{gate: g, request: req, began: time.Now()}
	// The context that authorize returns would keep a snapshot in memory for as long as the stream lasts.
	_, err := c.authorize(ctx)
	c.identify(ctx)
	if err != nil {
		return c.finish(ctx, err)
	}
	open := g.Metrics.streams.WithLabelValues(req.Method)
	open.Inc()
	defer open.Dec()

	ctx, c.End = context.WithCancelCause(context.WithValue(ctx, callKey{}, c))
	defer c.End(nil)
	defer context.AfterFunc(g.Stopping, func() { c.End(errStopping) })()
	if c.Token != nil {
		release := g.Usage.Hold(c.Secret)
		defer release()
		go c.endWithToken(ctx)
	} else if c.Caller.Issuer != "" {
		go c.endWithIdentity(ctx)
	}

	err = g.CatchPanic(func() error { return handle(ctx, c.checkedSend(ctx, send)) })
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return c.finish(ctx, err)
}

// recheck says whether the call's credential is still valid.
func (c *Call) recheck(ctx context.Context, s *ledger.Snapshot) (err error) {
	if c.Token != nil {
		_, err = token.Check(s, c.Secret)
	} else if c.Caller.Issuer != "" {
		err = c.recheckIdentity(ctx, s)
	}
	if err == nil && c.request.Session != "" {
		_, err = session.Check(s, c.request.Session, time.Now())
	}
	return err
}

// endWithToken ends a stream when its secret stops working, even if the stream is quiet.
func (c *Call) endWithToken(ctx context.Context) {
	const never = math.MaxInt64
	expiry := time.AfterFunc(never, func() {
		c.End(refusal.New(refusal.Unauthenticated,
			"this secret of the token %s has expired; use its new one if it was rotated, or ask an administrator", c.Token.Name))
	})
	defer expiry.Stop()
	// Any commit may be a rotation, which moves the time at which the secret ends.
	check := func(s *ledger.Snapshot) error {
		if err := c.recheck(ctx, s); err != nil {
			return err
		}
		if end, ends := token.EndOf(s, c.Secret); ends {
			expiry.Reset(time.Until(end))
		}
		return nil
	}
	c.End(c.gate.Ledger.Follow(ctx, check, func(step ledger.Step) error { return check(step.After) }))
}

// checkedSend ends a stream when its client stops reading, and sends nothing once its token is no longer valid.
func (c *Call) checkedSend(ctx context.Context, send Send) Send {
	return func(message any) error {
		if err := c.recheck(ctx, c.gate.Ledger.Latest()); err != nil {
			c.End(err)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// Busy streams would otherwise each keep a CPU for a whole time slice, and every step of a write would queue
		// behind all of them.
		runtime.Gosched()
		defer time.AfterFunc(c.gate.StallTimeout, func() { c.End(errStalled) }).Stop()
		return send(message)
	}
}
