package inventory

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/proto"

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

const (
	pending = musterv1.Instance_PENDING
	active  = musterv1.Instance_ACTIVE
	retired = musterv1.Instance_RETIRED
)

// A record is an instance with its place in the store. It never changes.
type record struct {
	*musterv1.Instance
	seq     uint64
	changes uint64 // how many history entries it has ever had
}

func seqKey(seq uint64) string { return string(binary.BigEndian.AppendUint64(nil, seq)) }

func (r *record) historyPrefix() string { return seqKey(r.seq) + r.Id + "/" }

func (r *record) historyKey(n uint64) string { return r.historyPrefix() + seqKey(n) }

func (r *record) encode() (store.Op, error) {
	value, err := proto.MarshalOptions{}.MarshalAppend(binary.AppendUvarint(nil, r.changes), r.Instance)
	return store.Op{Bucket: instancesBucket, Key: seqKey(r.seq), Value: value}, err
}

func decodeKey(key string) (seq uint64, err error) {
	if len(key) != 8 {
		return 0, errors.New("not a record")
	}
	return binary.BigEndian.Uint64([]byte(key)), nil
}

func decodeRecord(seq uint64, value []byte) (*record, error) {
	changes, n := binary.Uvarint(value)
	if n <= 0 {
		return nil, errors.New("not a record")
	}
	r := &record{Instance: new(musterv1.Instance), seq: seq, changes: changes}
	if err := proto.Unmarshal(value[n:], r.Instance); err != nil {
		return nil, err
	}
	if r.State < pending || r.State > retired {
		return nil, errors.New("the record has no known state")
	}
	return r, nil
}

func (r *record) live() bool { return r.State != retired }

func (r *record) isActive() bool { return r.State == active }

// usableBy reports whether a cluster's Nodes may be this machine.
func (r *record) usableBy(cluster string) bool { return r.Cluster == "" || r.Cluster == cluster }

// sharesCluster reports whether some cluster may use both records.
func (r *record) sharesCluster(other *musterv1.Instance) bool {
	return other.Cluster == "" || r.usableBy(other.Cluster)
}

// names returns the name, and then the aliases.
func (r *record) names() []string { return append([]string{r.Name}, r.Aliases...) }
