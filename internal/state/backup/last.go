package backup

import (
	"context"
	"strconv"
	"time"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// In the store:
//
//	backups  "last" → when the last backup was taken, as Unix seconds in decimal
var times = ledger.Map[int64]{Bucket: "backups", Decode: func(value []byte) (int64, error) {
	return strconv.ParseInt(string(value), 10, 64)
}}

const lastKey = "last"

// Schema must be passed to ledger.Open, for LastUnixTime and SetLastTime.
var Schema = times.Schema()

// LastUnixTime returns when any daemon last took a backup of the store, or 0 if none has.
func LastUnixTime(s *ledger.Snapshot) int64 { return times.Get(s, lastKey) }

// SetLastTime records that a backup was taken. It waits only briefly for the store.
func SetLastTime(ctx context.Context, l *ledger.Ledger, at time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return l.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
		if s.Head.Revision == 0 { // an empty store must stay empty, or nothing could be restored into it
			return nil, nil
		}
		return []store.Op{{Bucket: times.Bucket, Key: lastKey, Value: strconv.AppendInt(nil, at.Unix(), 10)}}, nil
	})
}
