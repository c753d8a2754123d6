package table

import (
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// Rows is a bucket of messages. Use it for what the daemon notes down for itself, which
// needs no confinement and no entry in the change log. A Table adds those for a resource.
type Rows[M proto.Message] struct{ ledger.Map[M] }

// NewRows describes a bucket. Its rows are shared with every other reader, and must not be changed.
func NewRows[M proto.Message](bucket store.Bucket) Rows[M] {
	return Rows[M]{ledger.Map[M]{Bucket: bucket, Decode: decodeRow[M]}}
}

// Put returns the op that stores a row. A row with no field set is deleted.
func (r Rows[M]) Put(key string, row M) (store.Op, error) {
	value, err := proto.MarshalOptions{Deterministic: true}.Marshal(row)
	return store.Op{Bucket: r.Bucket, Key: key, Value: value}, err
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
