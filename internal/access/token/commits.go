package token

import (
	"context"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// A step writes one token.
type step func() error

// stepsPerCommit is within what any store takes. A step has at most ten ops.
const stepsPerCommit = 12

// inCommits makes a change of many tokens, in several commits if the store needs that. Before each, plan says what is still
// to be done. The result is that of the first.
func inCommits[T any](ctx context.Context, l *ledger.Ledger, caller auth.Caller, validateOnly bool,
	plan func(tx *changelog.Tx, isFirst bool) (T, []step, error),
) (first T, _ error) {
	type commit struct {
		result T
		isLast bool
	}
	caller = changelog.WithID(caller)
	for isFirst := true; ; isFirst = false {
		made, err := changelog.Apply(ctx, l, caller, validateOnly, func(tx *changelog.Tx) (commit, error) {
			result, steps, err := plan(tx, isFirst)
			size := len(steps)
			if l.Limits() != (store.Limits{}) {
				size = min(size, stepsPerCommit)
			}
			for i := 0; i < size && err == nil; i++ {
				err = steps[i]()
			}
			return commit{result, size == len(steps)}, err
		})
		if isFirst {
			first = made.result
		}
		if err != nil || made.isLast || validateOnly {
			return first, err
		}
	}
}
