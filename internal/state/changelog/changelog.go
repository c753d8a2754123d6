// Package changelog keeps the log of changes: who did what, when and why, to any resource.
//
// A write is made through a Tx, which stores its items in the same commit. So the log cannot miss a write, nor show one
// that did not happen. The writes that one token makes with the same change id are one change.
//
// A write only appends. A Trimmer counts, indexes and deletes later, in the background. Only the log's end and the index
// are in memory.
//
// In the store, with numbers in keys as big-endian 64-bit integers:
//
//	log        number               → a Part: some items of one write
//	log-ids    id + NUL + number    → a byte that is 1 if another part of the change has left the log, and the actor
//	log-index  number               → the block that begins with this part: its earliest (64 bits), and its entries (32 each)
//	log-usage  class (byte) + actor → an account, as JSON
//	log-state  "end"                → the fields of an end, as uvarints
//	log-state  "trim"               → a checkpoint, as JSON
package changelog

import (
	"encoding/binary"
	"encoding/json"
	"errors"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

const (
	partsBucket store.Bucket = "log"
	idsBucket   store.Bucket = "log-ids"
	indexBucket store.Bucket = "log-index"
	usageBucket store.Bucket = "log-usage"
	stateBucket store.Bucket = "log-state"

	endKey, checkpointKey = "end", "trim"
)

// Schemas must be passed to ledger.Open.
var Schemas = []ledger.Schema{{Bucket: stateBucket, New: func() ledger.Table { return new(state) }}, index.Schema()}

var errDamaged = errors.New("an entry of the change log is damaged")

// An end is what a write needs to know of the writes before it.
type end struct {
	last    uint64 // the number of the last part
	latest  uint64 // the highest Unix time of any part, which is not the last one's if the clock has gone back
	written uint64 // the weight of all the parts that there have ever been
}

func (e end) op() store.Op {
	value := binary.AppendUvarint(make([]byte, 0, 24), e.last)
	value = binary.AppendUvarint(binary.AppendUvarint(value, e.latest), e.written)
	return store.Op{Bucket: stateBucket, Key: endKey, Value: value}
}

// A state is the content of stateBucket.
type state struct {
	end
	checkpoint checkpoint
}

func stateOf(s *ledger.Snapshot) *state { return s.Table(stateBucket).(*state) }

// Fork implements ledger.Table.
func (s *state) Fork() ledger.Table {
	fork := *s
	return &fork
}

// Apply implements ledger.Table.
func (s *state) Apply(key string, value []byte) error {
	if key == checkpointKey {
		s.checkpoint = checkpoint{}
		return json.Unmarshal(value, &s.checkpoint)
	}
	r := reader{rest: value}
	s.end = end{r.number(), r.number(), r.number()}
	return r.err
}

func numberKey(number uint64) string { return string(binary.BigEndian.AppendUint64(nil, number)) }

// numberOf returns the number at the end of a key.
func numberOf(key string) uint64 { return binary.BigEndian.Uint64([]byte(key[len(key)-8:])) }

func idPrefix(id string) string { return id + "\x00" }

// idOf returns the id in a key of idsBucket.
func idOf(key string) string { return key[:len(key)-9] }

// A value of idsBucket begins with one of these.
const whole, partial = "\x00", "\x01"

// A reader takes the fields of a stored value in turn. After an error, each is empty.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) number() uint64 {
	number, n := binary.Uvarint(r.rest)
	if n <= 0 {
		*r = reader{err: errDamaged}
		return 0
	}
	r.rest = r.rest[n:]
	return number
}

// bytes takes a length, and that many bytes.
func (r *reader) bytes() (field []byte) {
	length := r.number()
	if length > uint64(len(r.rest)) {
		*r = reader{err: errDamaged}
		return nil
	}
	field, r.rest = r.rest[:length], r.rest[length:]
	return field
}
