// Package backup copies a store to a file, and a file into a store of either kind.
//
// A backup is:
//
//	"muster backup\n"
//	uvarint    the format of the entries; see store.Format
//	entries    bucket, key and value, each as a uvarint length and that many bytes
//	32 bytes   the SHA-256 of all that comes before
package backup

import (
	"bufio"
	"bytes"
	"compress/flate"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/migrate"
	"github.com/muster-ccm/muster/store"
)

// Magic starts every backup.
const Magic = "muster backup\n"

// Take returns a backup as of one commit, without some buckets. It is made in memory, so that neither a slow reader nor a
// full disk can hold the store up. There it is compressed and in small pieces, because the change log may be large.
func Take(ctx context.Context, st store.Store, without ...store.Bucket) (io.Reader, error) {
	compressed, sum := new(pieces), sha256.New()
	buffered := bufio.NewWriterSize(compressed, 256<<10)
	compressor, _ := flate.NewWriter(buffered, flate.BestSpeed) // the level is valid
	file := io.MultiWriter(compressor, sum)                     // neither fails

	encoded := start(store.Format)
	_, _ = file.Write(encoded)
	_, err := st.Scan(ctx, store.Everything, func(entry store.Op) (err error) {
		if !slices.Contains(without, entry.Bucket) {
			encoded = appendEntry(encoded[:0], entry)
			_, err = file.Write(encoded)
		}
		return err
	})
	_, _ = compressor.Write(sum.Sum(nil))
	err = errors.Join(err, compressor.Close(), buffered.Flush())
	return flate.NewReader(&compressed.Buffers), err
}

// pieces keeps what is written to it, and never copies that to grow.
type pieces struct{ net.Buffers }

func (p *pieces) Write(data []byte) (int, error) {
	p.Buffers = append(p.Buffers, bytes.Clone(data))
	return len(data), nil
}

// Encode returns the backup of a store that has these entries, in that format.
func Encode(format uint64, entries []store.Op) []byte {
	file := start(format)
	for _, entry := range entries {
		file = appendEntry(file, entry)
	}
	sum := sha256.Sum256(file)
	return append(file, sum[:]...)
}

func start(format uint64) []byte { return binary.AppendUvarint([]byte(Magic), format) }

func appendEntry(file []byte, entry store.Op) []byte {
	for _, part := range [][]byte{[]byte(entry.Bucket), []byte(entry.Key), entry.Value} {
		file = append(binary.AppendUvarint(file, uint64(len(part))), part...)
	}
	return file
}

// A Backup is a file that has been verified.
type Backup struct {
	entries []store.Op // in the current format
	// Snapshot is its content as a daemon would load it.
	Snapshot *ledger.Snapshot
}

var errDamaged = errors.New("it is damaged or cut short; use another backup")

// Read verifies a file's checksum and format, and that a daemon with these schemas could load it.
// It migrates the entries of an earlier format.
func Read(file []byte, migrations migrate.List, schemas []ledger.Schema) (*Backup, error) {
	if !bytes.HasPrefix(file, []byte(Magic)) {
		return nil, errors.New("it is not a file that muster backup wrote")
	}
	format, n := binary.Uvarint(file[len(Magic):])
	first, end := len(Magic)+n, len(file)-sha256.Size
	if n <= 0 || end < first {
		return nil, errDamaged
	}
	if err := store.CheckFormat(format); err != nil {
		return nil, err
	}
	if sha256.Sum256(file[:end]) != [sha256.Size]byte(file[end:]) {
		return nil, errDamaged
	}

	b := new(Backup)
	for rest := file[first:end]; len(rest) > 0; {
		var parts [3][]byte
		for i := range parts {
			length, n := binary.Uvarint(rest)
			if n <= 0 || length == 0 || length > uint64(len(rest)-n) {
				return nil, errDamaged
			}
			parts[i], rest = rest[n:][:length], rest[n:][length:]
		}
		b.entries = append(b.entries, store.Op{Bucket: store.Bucket(parts[0]), Key: string(parts[1]), Value: parts[2]})
	}
	var err error
	b.entries, err = migrations.Entries(format, b.entries)
	if err != nil {
		return nil, err
	}
	b.Snapshot, err = ledger.Decode(b.entries, schemas...)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Restoring is a bucket that has an entry only while a restore is under way. A
// part of an inventory must not be served as if it were the whole.
const Restoring store.Bucket = "restoring"

// ErrNotEmpty refuses to restore over anything.
var ErrNotEmpty = errors.New("the store is not empty")

// Restore loads the backup into an empty store, or one in which a restore was
// interrupted. Where that takes several commits, no daemon will serve the store
// until the last. The amendments are applied after the backup's own entries.
func (b *Backup) Restore(ctx context.Context, st store.Store, amendments ...store.Op) error {
	var leftovers []store.Op
	interrupted := false
	head, err := st.Scan(ctx, store.Everything, func(op store.Op) error {
		if op.Bucket == Restoring {
			interrupted = true
		} else {
			leftovers = append(leftovers, store.Op{Bucket: op.Bucket, Key: op.Key})
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(leftovers) > 0 && !interrupted {
		return ErrNotEmpty
	}

	begin := store.Op{Bucket: Restoring, Key: "begun", Value: []byte{1}}
	end := store.Op{Bucket: begin.Bucket, Key: begin.Key}
	return migrate.CommitAll(ctx, st, head, slices.Concat([]store.Op{begin}, leftovers, b.entries, amendments, []store.Op{end}))
}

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
