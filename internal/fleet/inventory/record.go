package inventory

import (
	"encoding/binary"
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// In the store, with numbers in keys as big-endian 64-bit integers:
//
//	instances  seq → a zero byte + uvarint(len(history)) + history + uvarint(InstallEra) + musterv1.Instance
//
// Each new record takes the next seq, so that new keys come in sequence; random keys make bbolt write ten times as much.
const instancesBucket store.Bucket = "instances"

// A Record is a machine's record, with its place in the store. It never changes.
type Record struct {
	*musterv1.Instance
	// Given is what the record remembers of its source, or nil. It is stored as the Instance's sourceFields, and kept apart
	// in memory, because a change of it alone is no change of the record.
	Given *musterv1.SourceFields
	// InstallEra is not zero if the machine was to be installed when its record was created or approved. See package install.
	InstallEra uint32

	seq     uint64
	history history
}

func seqKey(seq uint64) string { return string(binary.BigEndian.AppendUint64(nil, seq)) }

// Installations is the bucket of package install. A purge or a new board deletes the record's row in it.
const Installations store.Bucket = "installations"

func appendHeader(to []byte, h history, installEra uint32) []byte {
	to = append(binary.AppendUvarint(append(to, 0), uint64(len(h))), h...)
	return binary.AppendUvarint(to, uint64(installEra))
}

// cutHeader splits a stored record. A migration also meets the header of formats 1 and 2: a uvarint that is not zero.
func cutHeader(value []byte) (h []byte, installEra uint64, instance []byte, _ error) {
	first, n := protowire.ConsumeVarint(value)
	if n > 0 && first == 0 {
		value = value[n:]
		if h, n = protowire.ConsumeBytes(value); n > 0 {
			value = value[n:]
			installEra, n = protowire.ConsumeVarint(value)
		}
	}
	if n < 0 {
		return nil, 0, nil, errors.New("not a record")
	}
	return h, installEra, value[n:], nil
}

func (r *Record) encode() (store.Op, error) {
	body, err := r.encodeBody()
	return store.Op{Bucket: instancesBucket, Key: seqKey(r.seq), Value: append(appendHeader(nil, r.history, r.InstallEra), body...)}, err
}

// encodeBody returns what follows the header.
func (r *Record) encodeBody() ([]byte, error) {
	body, err := proto.Marshal(r.Instance)
	if err == nil && proto.Size(r.Given) > 0 { // two encoded messages in a row decode as one
		body, err = proto.MarshalOptions{}.MarshalAppend(body, &musterv1.Instance{SourceFields: r.Given})
	}
	return body, err
}

func decodeKey(key string) (seq uint64, err error) {
	if len(key) != 8 || binary.BigEndian.Uint64([]byte(key)) >= math.MaxUint32 {
		return 0, errors.New("not a record")
	}
	return binary.BigEndian.Uint64([]byte(key)), nil
}

// decodeRecord returns a record whose texts are parts of value.
func decodeRecord(seq uint64, value []byte) (*Record, error) {
	h, installEra, body, err := cutHeader(value)
	if err != nil {
		return nil, err
	}
	r, err := decodeBody(body)
	if err != nil {
		return nil, err
	}
	r.seq, r.history, r.InstallEra = seq, history(h), uint32(installEra)
	if r.State < record.Pending || r.State > record.Retired {
		return nil, errors.New("the record has no known state")
	}
	return r, nil
}

func decodeBody(body []byte) (*Record, error) {
	r := &Record{Instance: new(musterv1.Instance)}
	err := r.UnmarshalVTUnsafe(body)
	r.Given, r.SourceFields = r.SourceFields, nil
	return r, err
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
