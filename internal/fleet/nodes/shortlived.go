package nodes

import (
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// This file has what drain checks, departures and fences share. Each is about one Node, and ends by itself.

// NotBackedUp has the buckets whose content would be stale after a restore.
var NotBackedUp = []store.Bucket{Bucket, drainChecks.Bucket, departures.Bucket, fences.Bucket}

// appendEnded adds the ops that delete those that have ended. Nothing depends on that having happened.
func appendEnded(ops []store.Op, s *ledger.Snapshot, now time.Time) []store.Op {
	for key, c := range drainChecks.In(s).Scan {
		if !c.isFresh(now) {
			ops = append(ops, store.Op{Bucket: drainChecks.Bucket, Key: key})
		}
	}
	for key, d := range departures.In(s).Scan {
		if now.After(d.Until) && !slices.ContainsFunc(ops, func(op store.Op) bool { return op.Key == key }) {
			ops = append(ops, store.Op{Bucket: departures.Bucket, Key: key})
		}
	}
	for key, f := range fences.In(s).Scan {
		if n, _ := reportsOf(s).nodes.Get(key); !f.holdsFor(n) {
			ops = append(ops, store.Op{Bucket: fences.Bucket, Key: key})
		}
	}
	return ops
}
