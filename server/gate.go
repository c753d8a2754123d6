package server

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A pass is what the gate has found out about a call.
type pass struct {
	caller auth.Caller
	token  *musterv1.Token // nil if none was needed
	hash   token.Hash
}

func callerOf(ctx context.Context) auth.Caller { return callOf(ctx).pass.caller }

// admit is the gate. It decides whether a call of either protocol may go on, and
// returns the context to handle it in. The pass names a known caller even if it is refused.
func (s *Server) admit(ctx context.Context, method string) (context.Context, pass, error) {
	rule, known := rules[method]
	switch {
	case !known:
		return ctx, pass{}, refusal.New(refusal.Forbidden, "%s has no access rule", method)
	case rule.public:
		return ctx, pass{}, nil
	}
	return s.authorize(ctx, method, metadata.ValueFromIncomingContext(ctx, "authorization"))
}

func (s *Server) authorize(ctx context.Context, method string, headers []string) (context.Context, pass, error) {
	rule := rules[method]
	ctx, p, err := s.authenticate(ctx, headers)
	if err == nil && p.token != nil && !slices.Contains(rule.roles, p.token.Role) {
		err = refusal.New(refusal.Forbidden, "the token %s has the role %s, and %s needs one of: %s",
			p.token.Name, p.token.Role, path.Base(method), strings.Join(rule.roles, ", "))
	}
	return ctx, p, err
}

// authenticate checks the Authorization headers against the head of the store,
// so a token that any replica has revoked is refused.
func (s *Server) authenticate(ctx context.Context, headers []string) (context.Context, pass, error) {
	if s.dev {
		return ctx, pass{caller: auth.Caller{Name: token.DevActor}}, nil
	}
	scheme, secret, _ := strings.Cut(strings.TrimSpace(strings.Join(headers, " ")), " ")
	if secret = strings.TrimSpace(secret); secret == "" || strings.Contains(secret, " ") || !strings.EqualFold(scheme, "Bearer") {
		return ctx, pass{}, refusal.New(refusal.Unauthenticated,
			`a token is required; send one header "Authorization: Bearer SECRET", or give the client a token or tokenFile`)
	}
	ctx, snapshot, err := s.ledger.Begin(ctx)
	if err != nil {
		return ctx, pass{}, err
	}
	hash := token.HashOf(secret)
	t, err := token.Check(snapshot, hash)
	return ctx, pass{auth.Caller{Name: t.GetName(), Cluster: t.GetCluster()}, t, hash}, err
}

// recheck says whether a pass still holds.
func (p pass) recheck(s *ledger.Snapshot) (err error) {
	if p.token != nil {
		_, err = token.Check(s, p.hash)
	}
	return err
}

// endWithToken ends a stream when its token is revoked or expires, even if the stream is quiet.
func (s *Server) endWithToken(ctx context.Context, p pass, end context.CancelCauseFunc) {
	if p.token.ExpireTime != nil {
		expiry := time.AfterFunc(time.Until(p.token.ExpireTime.AsTime()), func() {
			end(refusal.New(refusal.Unauthenticated, "the token %s has expired; ask an administrator for a new one", p.token.Name))
		})
		defer expiry.Stop()
	}
	end(s.ledger.Follow(ctx, p.recheck, func(step ledger.Step) error { return p.recheck(step.After) }))
}
