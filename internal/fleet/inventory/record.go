package inventory

import (
	"encoding/binary"
	"errors"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// In the store, with numbers in keys as big-endian 64-bit integers:
//
//	instances  seq                → uvarint(changes) + musterv1.Instance
//	history    seq + id + "/" + n → musterv1.HistoryEntry, for the nth change
//
// Each new record takes the next seq, so that new keys of both buckets come in
// sequence; random keys make bbolt write ten times as much. A purged record's
// seq may be used again, hence the id in history's keys.
const (
	instancesBucket store.Bucket = "instances"
	historyBucket   store.Bucket = "history"
)

// A Record is a machine's record, with its place in the store. It never changes.
type Record struct {
	*musterv1.Instance
	// Given is what the record remembers of its source, or nil. It is stored as the Instance's sourceFields, and kept apart
	// in memory, because a change of it alone is no change of the record.
	Given *musterv1.SourceFields

	seq     uint64
	changes uint64 // how many history entries it has ever had
}

func seqKey(seq uint64) string { return string(binary.BigEndian.AppendUint64(nil, seq)) }

func (r *Record) historyPrefix() string { return seqKey(r.seq) + r.Id + "/" }

func (r *Record) historyKey(n uint64) string { return r.historyPrefix() + seqKey(n) }

func (r *Record) encode() (store.Op, error) {
	value, err := proto.MarshalOptions{}.MarshalAppend(binary.AppendUvarint(nil, r.changes), r.Instance)
	if err == nil && proto.Size(r.Given) > 0 { // two encoded messages in a row decode as one
		value, err = proto.MarshalOptions{}.MarshalAppend(value, &musterv1.Instance{SourceFields: r.Given})
	}
	return store.Op{Bucket: instancesBucket, Key: seqKey(r.seq), Value: value}, err
}

func decodeKey(key string) (seq uint64, err error) {
	if len(key) != 8 || binary.BigEndian.Uint64([]byte(key)) >= math.MaxUint32 {
		return 0, errors.New("not a record")
	}
	return binary.BigEndian.Uint64([]byte(key)), nil
}

// decodeRecord returns a record whose texts are parts of value.
func decodeRecord(seq uint64, value []byte) (*Record, error) {
	changes, n := binary.Uvarint(value)
	if n <= 0 {
		return nil, errors.New("not a record")
	}
	r := &Record{Instance: new(musterv1.Instance), seq: seq, changes: changes}
	if err := r.UnmarshalVTUnsafe(value[n:]); err != nil {
		return nil, err
	}
	r.Given, r.SourceFields = r.SourceFields, nil
	if r.State < record.Pending || r.State > record.Retired {
		return nil, errors.New("the record has no known state")
	}
	return r, nil
}

// Live reports whether the record is active or pending.
func (r *Record) Live() bool { return r.State != record.Retired }

// Active reports whether the machine is in service.
func (r *Record) Active() bool { return r.State == record.Active }

// Retired reports whether the machine is gone.
func (r *Record) Retired() bool { return r.State == record.Retired }

// UsableBy reports whether a cluster's Nodes may be this machine.
func (r *Record) UsableBy(cluster string) bool { return r.Cluster == "" || r.Cluster == cluster }

// Describe names the record in a message.
func (r *Record) Describe() string { return r.Name + " (" + r.Id + ")" }

// DescribeTo names the record in a message, unless the caller may not know of it.
func (r *Record) DescribeTo(caller auth.Caller) string {
	if !caller.Sees(r.Cluster) {
		return "a machine of another cluster"
	}
	return r.Describe()
}
