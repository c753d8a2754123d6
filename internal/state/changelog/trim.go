package changelog

import (
	"context"
	"time"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// MaxAge is how long a change stays in the log, unless newer ones push it out.
const MaxAge = 90 * 24 * time.Hour

// A usage is how much one class of changes takes of the log.
type usage struct{ changes, bytes int }

func (u *usage) add(e *Entry, sign int) {
	u.changes += sign
	u.bytes += sign * e.bytes
}

func (u *usage) exceeds(limit usage) bool { return u.changes > limit.changes || u.bytes > limit.bytes }

func (l *Log) usageOf(e *Entry) *usage {
	if e.Automatic {
		return &l.automatic
	}
	return &l.manual
}

// Each class has its own limits, so that automatic changes cannot push out those that people made.
var (
	manualLimit    = usage{changes: 20_000, bytes: 64 << 20}
	automaticLimit = usage{changes: 5_000, bytes: 8 << 20}
)

// maxTrimOps keeps other writes from waiting long for a commit of Trim.
const maxTrimOps = 2000

// KeepTrimmed calls Trim every second, until ctx ends. It ignores failures: the next call
// tries again, and the ledger logs when the store is lost or full.
func KeepTrimmed(ctx context.Context, l *ledger.Ledger) {
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-time.After(time.Second):
			_ = Trim(ctx, l, now)
		}
	}
}

// Trim deletes the oldest changes until the log is within its limits. It writes nothing if the log is within them.
func Trim(ctx context.Context, l *ledger.Ledger, now time.Time) error {
	plan := func(s *ledger.Snapshot) ([]store.Op, error) { return Of(s).planTrim(now, l.Limits()), nil }
	for len(Of(l.Latest()).planTrim(now, l.Limits())) > 0 {
		if err := l.Write(ctx, plan); err != nil {
			return err
		}
	}
	return nil
}

// planTrim returns the deletions that fit into one commit.
func (l *Log) planTrim(now time.Time, limits store.Limits) (ops []store.Op) {
	left := *l // only its counters change
	lastSeq, _, _ := l.entries.Max()
	for seq, e := range l.entries.Scan {
		old := now.Sub(e.Time) > MaxAge
		manualOver, automaticOver := left.manual.exceeds(manualLimit), left.automatic.exceeds(automaticLimit)
		// The last change stays, so that its seq is not used again.
		if seq == lastSeq || !old && !manualOver && !automaticOver && left.beingDeleted == 0 {
			break
		}
		over := e.Automatic && automaticOver || !e.Automatic && manualOver
		switch {
		case e.beingDeleted():
			left.beingDeleted--
		case old, over && left.usageOf(e).changes > 1: // the newest of its class can be undone, however large it is
			left.usageOf(e).add(e, -1)
		default:
			continue
		}
		for part := e.firstPart; part < e.endPart; part++ {
			if len(ops) == maxTrimOps || !limits.Allow(len(ops)+1, 0) {
				return ops
			}
			ops = append(ops, store.Op{Bucket: bucket, Key: partKey(seq, part)})
		}
	}
	return ops
}
