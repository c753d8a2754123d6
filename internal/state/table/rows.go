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
func (r Rows[M]) Schema() ledger.Schema {
	return ledger.Schema{Bucket: store.Bucket(r), New: func() ledger.Table { return tree[M]{new(btree.Map[string, M])} }}
}

// Get returns a row, or nil. The row is shared with every other reader, and must not be changed.
func (r Rows[M]) Get(s *ledger.Snapshot, key string) M {
	row, _ := r.tree(s).Get(key)
	return row
}

// Put returns the op that stores a row. A row with no field set is deleted.
func (r Rows[M]) Put(key string, row M) (store.Op, error) {
	value, err := proto.MarshalOptions{Deterministic: true}.Marshal(row)
	return store.Op{Bucket: store.Bucket(r), Key: key, Value: value}, err
}

func (r Rows[M]) tree(s *ledger.Snapshot) tree[M] { return s.Table(store.Bucket(r)).(tree[M]) }

// A tree is a bucket's content in one snapshot. It is copy-on-write, so a fork costs nothing until it is changed.
type tree[M proto.Message] struct{ *btree.Map[string, M] }

func (t tree[M]) Fork() ledger.Table { return tree[M]{t.Copy()} }

func (t tree[M]) Apply(key string, value []byte) error {
	if len(value) == 0 {
		t.Delete(key)
		return nil
	}
	var none M
	row := none.ProtoReflect().New().Interface()
	if err := proto.Unmarshal(value, row); err != nil {
		return err
	}
	if _, isResource := row.(interface{ GetEtag() string }); isResource {
		setString(row, "etag", etagOf(value))
	}
	t.Set(key, row.(M))
	return nil
}
