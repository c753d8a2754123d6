package token

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// adminTokenName is the name of the token that a daemon creates when it first starts.
const adminTokenName = "admin"

// EnsureAdmin creates the token named admin if there is no unexpired admin token. It returns the new secret, or "" if
// it created nothing.
func (t Tokens) EnsureAdmin(ctx context.Context, caller auth.Caller) (string, error) {
	if tableOf(t.Ledger.Latest()).hasAdmin("") {
		return "", nil // return before taking the write lock, which a full etcd would refuse
	}
	return t.putAdmin(ctx, caller, false)
}

// ResetAdmin replaces the token called admin, and returns its new secret.
func (t Tokens) ResetAdmin(ctx context.Context, caller auth.Caller) (string, error) {
	return t.putAdmin(ctx, caller, true)
}

func (t Tokens) putAdmin(ctx context.Context, caller auth.Caller, replace bool) (string, error) {
	return changelog.Apply(ctx, t.Ledger, caller, false, func(tx *changelog.Tx) (string, error) {
		if !replace && tableOf(tx.Snapshot).hasAdmin("") {
			return "", nil
		}
		secret := newSecret()
		created := timestamppb.New(time.Now().Truncate(time.Second))
		return secret, putNew(tx, &musterv1.Token{Name: adminTokenName, Role: Admin, CreateTime: created}, HashOf(secret))
	})
}
