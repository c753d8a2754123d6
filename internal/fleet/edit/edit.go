// Package edit makes every change to records. A single write, an edit of many machines, an import, an enrolment and an
// undo differ only in how they plan their steps. Run then takes each through the same four stages:
//
//  1. Plan. The request adds a Step for each record that it wants changed.
//  2. Guard. A step is refused if it is beyond the caller's rights, would harm a running machine, or takes a value that
//     must be unique. The steps that are left are counted against their clusters' budgets.
//  3. Sum up. The plan gets its impact, its warnings and its digest.
//  4. Commit, as one change. On bbolt that is one commit.
//
// The package stands above inventory and nodes, because the guard needs both the records and what their Nodes report.
package edit

import (
	"context"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/search"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// A Service changes the records in a ledger.
type Service struct {
	Ledger *ledger.Ledger
	Now    func() time.Time
	// Search selects the machines of an edit that has a filter.
	Search search.Service
}

// Options are what a caller says about the guard.
type Options struct {
	// Force lets through all that the guard would refuse or want confirmed.
	Force bool
	// Confirm is the digest of a preview. The change is made only if it still does just that.
	Confirm      string
	ValidateOnly bool
	// Source is the source that writes, if one does. What it disturbs without a confirmation is counted over a day.
	Source string
	// IPFrom names the subnets from which the change allocates addresses.
	IPFrom     []string
	isApproval bool
}

// A Request is one change to make.
type Request struct {
	Options
	// AddSteps plans the change. It may be called more than once, each time with a new Plan.
	AddSteps func(*Plan) error
	// Check is optional. It sees the steps once they are judged, and may refuse the whole change.
	Check func(*Plan) error
	// InCommit is optional, for a change that is not large. It adds other writes to the commit, unless the change is refused.
	InCommit func(*changelog.Tx)
	// Large has the change planned on a snapshot, while other writes go on.
	Large bool
	// IsOutdatedBy is optional, for a large change. It reports whether a write of a record would alter the plan, although
	// that record has none of the plan's values.
	IsOutdatedBy func(*inventory.Record) bool
}

// Run makes a change. If the change is refused as a whole, or fails after the first of several commits, Run returns the
// plan as well as the error.
func (s Service) Run(ctx context.Context, caller auth.Caller, req Request) (*Plan, error) {
	caller = changelog.WithID(caller)
	p, rest, err := s.begin(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	if p.Refusal != nil || req.ValidateOnly {
		return p, p.Refusal
	}
	if p.Impact.Machines > 0 {
		p.ChangeID = caller.ChangeID
	}
	if s.Ledger.Limits() == (store.Limits{}) { // the first commit has it all
		return p, nil
	}
	if err := s.commitEach(ctx, p, p.Before); err != nil {
		return p, err
	}
	if err := s.complete(ctx, p, rest); err != nil {
		return p, err
	}
	return p, s.commitEach(ctx, p, p.After)
}
