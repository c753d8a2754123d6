package token

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const (
	defaultGrace = 24 * time.Hour
	// maxOldSecrets is how many old secrets of one token may work at a time.
	maxOldSecrets = 5
)

// Rotated is a token with its new secret.
type Rotated struct {
	*musterv1.Token
	before rotation
}

// Replaces reports whether a secret is an earlier one of this token.
func (r Rotated) Replaces(secret string) bool { return r.before.knows(HashOf(secret)) }

// Rotate gives a token a new secret, and so a new maker. The secret that it had works until the grace period ends.
//
// A rotation during a grace period keeps the earlier secrets too, because clients may have any of them: the answer to
// the last rotation may have been lost. No secret ever works for longer than it would have without the rotation, or
// beyond the new grace period.
func (t Tokens) Rotate(ctx context.Context, caller auth.Caller, req *musterv1.RotateTokenRequest) (Rotated, error) {
	var bad refusal.Fields
	if req.Grace != nil && (!req.Grace.IsValid() || req.Grace.AsDuration() < 0) {
		bad.Add("grace", "must not be negative; use 0s to end the old secret at once")
	}
	if req.Ttl != nil && (!req.Ttl.IsValid() || req.Ttl.AsDuration() <= 0) {
		bad.Add("ttl", "must end in the future; leave it out to keep the token's expiry")
	}
	if err := bad.Err(refusal.Invalid); err != nil {
		return Rotated{}, err
	}
	return changelog.Apply(store.WithReserve(ctx), t.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (Rotated, error) {
		return planRotation(tx, req, time.Now())
	})
}

func planRotation(tx *changelog.Tx, req *musterv1.RotateTokenRequest, now time.Time) (Rotated, error) {
	old, err := tableOf(tx.Snapshot).lookup(tx.Caller, req.Ref, manages)
	if err != nil {
		return Rotated{}, err
	}
	token := proto.CloneOf(old)
	if req.Ttl != nil {
		token.ExpireTime = timestamppb.New(now.Add(req.Ttl.AsDuration()))
	} else if expired(old) {
		return Rotated{}, refusal.New(refusal.WrongState, "the token %s has expired; give a ttl to renew it", old.Name)
	}

	grace := defaultGrace
	if req.Grace != nil {
		grace = req.Grace.AsDuration()
	}
	graceEnd := now.Add(grace).UTC()
	for _, expiry := range []*timestamppb.Timestamp{old.ExpireTime, token.ExpireTime} {
		if expiry != nil {
			graceEnd = earlier(graceEnd, expiry.AsTime())
		}
	}
	token.RotateTime = timestamppb.New(now.Truncate(time.Second))
	token.GraceEndTime = timestamppb.New(graceEnd)
	token.Maker = tableOf(tx.Snapshot).nextMaker(tx.Caller, old, old.Maker)

	secret := newSecret()
	before, _ := rotationOf(tx.Snapshot, old.Name)
	after := before.next(HashOf(secret), graceEnd, now)
	if len(after.Old) > maxOldSecrets && graceEnd.After(now) {
		return Rotated{}, refusal.New(refusal.WrongState, "the token %s has %d old secrets that still work, "+
			"which is the limit; wait for one to end, or end them all with a grace of 0", old.Name, maxOldSecrets)
	}
	logChange(tx, "rotated", old, token)
	err = errors.Join(put(tx, token, after.Current), after.put(tx, token.Name))
	if !req.ValidateOnly {
		token.Secret = secret
	}
	return Rotated{token, before}, err
}

// next returns the secrets after a rotation.
func (r rotation) next(current Hash, graceEnd, now time.Time) rotation {
	after := rotation{Current: current, Supplied: r.Supplied}
	keep := func(hash Hash, end time.Time) {
		after.Old = append(after.Old, oldSecret{Hash: hash, End: end, Ended: !end.After(now)})
	}
	for _, old := range r.Old {
		if old.works(now) {
			keep(old.Hash, earlier(old.End, graceEnd))
		}
	}
	keep(r.Current, graceEnd)
	return after
}

func earlier(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
