package gate

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc"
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

// Stream is like Unary, for a call that may last. The stream that the handler gets ends when
// the daemon stops, when its token is revoked or expires, or when its client stops reading.
func (g *Gate) Stream(stream grpc.ServerStream, req Request, handle func(grpc.ServerStream) error) error {
	c := &Call{gate: g, request: req, began: time.Now()}
	ctx := stream.Context()
	// The context that authorize returns would keep a snapshot in memory for as long as the stream lasts.
	_, err := c.authorize(ctx)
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
	}

	err = g.Recovering(func() error { return handle(&guardedStream{stream, c, ctx}) })
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return c.finish(ctx, err)
}

// recheckToken says whether the call's token is still valid.
func (c *Call) recheckToken(s *ledger.Snapshot) (err error) {
	if c.Token != nil {
		_, err = token.Check(s, c.Secret)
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
		if err := c.recheckToken(s); err != nil {
			return err
		}
		if end, ends := token.EndOf(s, c.Secret); ends {
			expiry.Reset(time.Until(end))
		}
		return nil
	}
	c.End(c.gate.Ledger.Follow(ctx, check, func(step ledger.Step) error { return check(step.After) }))
}

// A guardedStream ends when its client stops reading, and sends nothing once its token is no longer valid.
type guardedStream struct {
	grpc.ServerStream
	call *Call
	ctx  context.Context
}

func (s *guardedStream) Context() context.Context { return s.ctx }

func (s *guardedStream) SendMsg(m any) error {
	g := s.call.gate
	if err := s.call.recheckToken(g.Ledger.Latest()); err != nil {
		s.call.End(err)
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	defer time.AfterFunc(g.StallTimeout, func() { s.call.End(errStalled) }).Stop()
	return s.ServerStream.SendMsg(m)
}
