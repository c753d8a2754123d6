package inventory

import (
	"context"
	"iter"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Watch sends the current records, a marker, and then each commit's changes. It
// ends with an error: ctx's, send's, or ledger.ErrDropped if send is too slow.
func (inv *Inventory) Watch(ctx context.Context, caller auth.Caller, req *musterv1.WatchInstancesRequest, send func(*musterv1.WatchInstancesResponse) error) error {
	caller, err := caller.Narrow(req.Cluster)
	if err != nil {
		return err
	}
	ctx, drop := context.WithCancelCause(ctx)
	defer drop(nil)
	sendUnlessDropped := func(e *musterv1.WatchInstancesResponse) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return send(e)
	}
	ifWatched := func(r *Record) *Record {
		if r != nil && caller.Sees(r.Cluster) {
			return r
		}
		return nil
	}

	start := func(s *ledger.Snapshot) error {
		for e := range IndexOf(s).Listing().All() {
			if !caller.Sees(e.Cluster) {
				continue
			}
			if err := sendUnlessDropped(event(musterv1.WatchInstancesResponse_CURRENT, e.Record())); err != nil {
				return err
			}
		}
		return send(&musterv1.WatchInstancesResponse{Type: musterv1.WatchInstancesResponse_SYNCED})
	}

	return inv.ledger.FollowUntilDropped(ctx, drop, start, func(step ledger.Step) error {
		for before, after := range Changes(step) {
			for _, e := range events(ifWatched(before), ifWatched(after)) {
				if err := sendUnlessDropped(e); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Changes yields each record that a commit has written, as it was before and after. Either may be nil.
func Changes(step ledger.Step) iter.Seq2[*Record, *Record] {
	return func(yield func(before, after *Record) bool) {
		seen := map[string]bool{}
		for _, op := range step.Ops {
			if op.Bucket != instancesBucket || seen[op.Key] {
				continue
			}
			seen[op.Key] = true
			seq, _ := decodeKey(op.Key) // the index has accepted this key
			if !yield(IndexOf(step.Before).at(seq), IndexOf(step.After).at(seq)) {
				return
			}
		}
	}
}

// events tells what became of one seq. One commit can purge a record and give its seq to another.
func events(before, after *Record) (all []*musterv1.WatchInstancesResponse) {
	if before != nil && after != nil && before.Id == after.Id {
		return append(all, event(musterv1.WatchInstancesResponse_MODIFIED, after))
	}
	if before != nil {
		all = append(all, event(musterv1.WatchInstancesResponse_REMOVED, before))
	}
	if after != nil {
		all = append(all, event(musterv1.WatchInstancesResponse_ADDED, after))
	}
	return all
}

func event(kind musterv1.WatchInstancesResponse_Type, r *Record) *musterv1.WatchInstancesResponse {
	return &musterv1.WatchInstancesResponse{Type: kind, Instance: r.Instance}
}
