package seed

import (
	"context"
	"log/slog"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Tokens creates or replaces each token that is new or has changed since the last start.
// A token that was revoked stays revoked until its entry changes.
func Tokens(ctx context.Context, l *ledger.Ledger, tokens []*musterv1.Token, log *slog.Logger) error {
	supplied, err := token.CheckSupplied(tokens)
	if err != nil {
		return err
	}
	caller := changelog.WithID(auth.Caller{Name: token.SeedActor})
	for i, t := range supplied {
		digest, err := digestOf("token/"+t.Name, tokens[i])
		if err != nil {
			return err
		}
		if alreadyApplied(l.Latest(), digest) {
			continue
		}
		wrote, err := changelog.Apply(ctx, l, caller, false, func(tx *changelog.Tx) (bool, error) {
			if alreadyApplied(tx.Snapshot, digest) { // by another replica
				return false, nil
			}
			tx.Write(digest)
			return true, t.Put(tx)
		})
		if err != nil {
			return err
		}
		if wrote {
			log.Info("seeded a token", "name", t.Name)
		}
	}
	return nil
}
