package token

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// chartAdminName is that of the token which the Helm chart seeds. Such a daemon has none named admin.
const chartAdminName = "chart-admin"

// SuspendAll returns the ops that suspend a backup's tokens, because any of them may have been revoked since. It leaves
// out the shims', so that the clusters keep working, and the daemon's own admin token, which resumes the others.
func SuspendAll(s *ledger.Snapshot) (ops []store.Op, _ error) {
	all := tableOf(s)
	for name, hash := range all.byName.Scan {
		token := proto.CloneOf(all.findByName(name))
		if token.Role == auth.CCM || IsAdmin(token) && (name == adminTokenName || name == chartAdminName) {
			continue
		}
		token.Suspended = true
		op, err := encode(token, hash)
		if err != nil {
			return nil, err
		}
		ops = append(ops, op)
	}
	return ops, nil
}

// CountSuspended counts the tokens that would work if they were resumed.
func CountSuspended(s *ledger.Snapshot) (count int32) {
	for _, token := range tableOf(s).byHash.Scan {
		if token.Suspended && !expired(token) {
			count++
		}
	}
	return count
}

// Resume ends the suspension of some tokens, or of all.
func (t Tokens) Resume(ctx context.Context, caller auth.Caller, req *musterv1.ResumeTokensRequest) (*musterv1.ResumeTokensResponse, error) {
	if req.All == (len(req.Names) > 0) {
		return nil, refusal.New(refusal.Invalid, "give either the names of the tokens to resume, or all")
	}
	plan := func(tx *changelog.Tx, _ bool) (resumed []string, steps []step, _ error) {
		all, names := tableOf(tx.Snapshot), req.Names
		if req.All {
			names = all.byName.Keys()
		}
		for _, name := range names {
			old, err := all.lookup(caller, name, manages)
			if err != nil {
				return nil, nil, err
			}
			if old.Suspended && !slices.Contains(resumed, old.Name) {
				next := proto.CloneOf(old)
				next.Suspended = false
				resumed, steps = append(resumed, old.Name), append(steps, func() error { return update(tx, "resumed", old, next) })
			}
		}
		return resumed, steps, nil
	}
	resumed, err := inCommits(ctx, t.Ledger, caller, req.ValidateOnly, plan)
	return &musterv1.ResumeTokensResponse{ResumedTokens: resumed}, err
}
