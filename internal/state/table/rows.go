package table

import (
	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// Rows is a bucket of messages. Use it for what the daemon notes down for itself, which
// needs no confinement and no entry in the change log. A Table adds those for a resource.
type Rows[M proto.Message] store.Bucket

// Schema must be passed to ledger.Open.
func (r Rows[M]) Schema() ledger.Schema { return r.asMap().Schema() }

// Get returns a row, or nil. The row is shared with every other reader, and must not be changed.
func (r Rows[M]) Get(s *ledger.Snapshot, key string) M { return r.asMap().Get(s, key) }

// In returns all rows. They must not be changed either.
func (r Rows[M]) In(s *ledger.Snapshot) *btree.Map[string, M] { return r.asMap().In(s) }

// Put returns the op that stores a row. A row with no field set is deleted.
func (r Rows[M]) Put(key string, row M) (store.Op, error) {
	value, err := proto.MarshalOptions{Deterministic: true}.Marshal(row)
	return store.Op{Bucket: store.Bucket(r), Key: key, Value: value}, err
}

func (r Rows[M]) asMap() ledger.Map[M] {
	return ledger.Map[M]{Bucket: store.Bucket(r), Decode: decodeRow[M]}
}

func decodeRow[M proto.Message](value []byte) (M, error) {
	var none M
	row := none.ProtoReflect().New().Interface()
	err := proto.Unmarshal(value, row)
	if _, isResource := row.(interface{ GetEtag() string }); isResource {
		setString(row, "etag", etagOf(value))
	}
	return row.(M), err
}
