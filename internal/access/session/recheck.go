package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ccm/muster/internal/access/oidc"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const (
	// recheckLimit is how long one replica has to ask about a session. A provider takes the second use of a refresh
	// token for theft, so no other replica asks meanwhile.
	recheckLimit = time.Minute
	maxRechecks  = 16 // at once
)

// KeepChecking asks the providers about each person's session when it is due, and deletes those that have ended. No
// request waits for that. It returns when the context ends.
func (s Sessions) KeepChecking(ctx context.Context) {
	for pause := time.Second; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		pause = time.Second
		if err := s.checkDue(ctx); err != nil && ctx.Err() == nil {
			s.Log.Warn("people's sessions could not be brought up to date", "error", err)
			pause = 15 * time.Second
		}
	}
}

func (s Sessions) checkDue(ctx context.Context) error {
	config, now := s.OIDC.Config(), s.Now()
	var group errgroup.Group
	group.SetLimit(maxRechecks)
	for _, p := range people.In(s.Ledger.Latest()).Scan {
		switch {
		case !now.Before(p.end()):
			group.Go(func() error { return s.expire(ctx, p) })
		// A replica whose file lacks the session's rules leaves it alone, since that file may be the older one.
		case p.RefreshToken != "" && !now.Before(p.NextCheck) && p.check(config, now) == nil:
			group.Go(func() error { return s.recheck(ctx, config, p) })
		}
	}
	return group.Wait()
}

// update changes a session for the daemon, unless the session is gone. The plan gets a copy of it.
func (s Sessions) update(ctx context.Context, key, reason string, plan func(*changelog.Tx, person) error) error {
	daemon := auth.Caller{Name: token.ServeActor, Reason: reason, Automatic: true}
	return s.write(store.WithReserve(ctx), daemon, func(tx *changelog.Tx) error {
		if p := people.Get(tx.Snapshot, key); p != nil {
			return plan(tx, *p)
		}
		return nil
	})
}

func (s Sessions) expire(ctx context.Context, due *person) error {
	return s.update(ctx, due.Key, "it has expired", func(tx *changelog.Tx, p person) error {
		if !s.Now().Before(p.end()) {
			p.remove(tx, "ended")
		}
		return nil
	})
}

var errNotDue = errors.New("another replica has asked")

func (s Sessions) recheck(ctx context.Context, config *oidc.Config, due *person) error {
	err := s.update(ctx, due.Key, "", func(tx *changelog.Tx, p person) error {
		if !p.NextCheck.Equal(due.NextCheck) {
			return errNotDue
		}
		p.NextCheck = s.Now().Add(2 * recheckLimit)
		return p.put(tx)
	})
	if errors.Is(err, errNotDue) {
		return nil
	} else if err != nil {
		return err
	}

	asking, cancel := context.WithTimeout(ctx, recheckLimit)
	defer cancel()
	answer, failure := config.Find(due.Issuer).Recheck(asking, due.SignIn)
	if refused, _ := errors.AsType[*refusal.Error](failure); refused != nil && refused.Kind == refusal.Unauthenticated {
		return s.update(ctx, due.Key, refused.Message, func(tx *changelog.Tx, p person) error { return p.withdraw(tx, "ended") })
	}
	return s.update(ctx, due.Key, "", func(tx *changelog.Tx, p person) error {
		if !slices.Equal(p.Grants, answer.Grants) {
			p.log(tx, "updated", &musterv1.FieldChange{Field: "grants", OldValue: p.Grants.String(), NewValue: answer.Grants.String()})
		}
		p.SignIn, p.NextCheck = answer, s.Now().Add(config.RecheckEvery)
		if failure == nil {
			p.Confirmed = s.Now()
		}
		return p.put(tx)
	})
}
