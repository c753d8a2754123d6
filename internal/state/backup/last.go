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
const bucket store.Bucket = "backups"

const lastKey = "last"

// Schema must be passed to ledger.Open, for LastUnixTime and SetLastTime.
var Schema = ledger.Schema{Bucket: bucket, New: func() ledger.Table { return new(table) }}

type table struct{ last int64 }

func (t *table) Fork() ledger.Table { return &table{t.last} }

func (t *table) Apply(key string, value []byte) (err error) {
	switch {
	case key != lastKey:
	case len(value) == 0:
		t.last = 0
	default:
		t.last, err = strconv.ParseInt(string(value), 10, 64)
	}
	return err
}

// LastUnixTime returns when any daemon last took a backup of the store, or 0 if none has.
func LastUnixTime(s *ledger.Snapshot) int64 { return s.Table(bucket).(*table).last }

// SetLastTime records that a backup was taken. It waits only briefly for the store.
func SetLastTime(ctx context.Context, l *ledger.Ledger, at time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return l.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
		if s.Head.Revision == 0 { // an empty store must stay empty, or nothing could be restored into it
			return nil, nil
		}
		return []store.Op{{Bucket: bucket, Key: lastKey, Value: strconv.AppendInt(nil, at.Unix(), 10)}}, nil
	})
}
