// Package table keeps one kind of named resource, such as boot profiles, in the ledger.
//
// A Table gives the resource get, paged list, put and delete, each with etags,
// validateOnly and cluster confinement. Its package adds only the resource's own rules.
//
// In the store, a table is one bucket:
//
//	name → the resource's message, without its etag
package table

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"iter"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// A Resource is a message with the fields name and etag. If it also has
// a field cluster, a confined caller reaches only that cluster's resources.
type Resource interface {
	comparable
	proto.Message
	GetName() string
	GetEtag() string
}

// A Table describes one kind of resource, and holds no data itself. The resources
// that it returns are shared with every other reader, and must not be changed.
type Table[R Resource] struct {
	Bucket store.Bucket
	// Noun and Command are for messages, such as "boot profile" and "muster profile".
	Noun, Command string

	// CheckPut, unless it is nil, normalises next or refuses it. old is nil for a new
	// resource. It may read any table of the snapshot, the machines included.
	CheckPut func(s *ledger.Snapshot, old, next R) error
	// CheckDelete, unless it is nil, refuses to delete a resource that is in use.
	CheckDelete func(s *ledger.Snapshot, old R) error

	// Summary, unless it is nil, gives the part of a resource that a list shows.
	Summary func(R) R
	// DefaultPageSize is for a list without a pageSize. Zero means page.DefaultSize.
	DefaultPageSize int
}

// Schema is what the ledger must be opened with.
func (t *Table[R]) Schema() ledger.Schema {
	return ledger.Schema{Bucket: t.Bucket, New: func() ledger.Table { return rows[R]{new(btree.Map[string, R])} }}
}

// rows is a table's content in one snapshot. Its tree is copy-on-write, so a fork costs nothing until it is changed.
type rows[R Resource] struct{ *btree.Map[string, R] }

func (t *Table[R]) rows(s *ledger.Snapshot) rows[R] { return s.Table(t.Bucket).(rows[R]) }

func (r rows[R]) Fork() ledger.Table { return rows[R]{r.Copy()} }

func (r rows[R]) Apply(name string, value []byte) error {
	if len(value) == 0 {
		r.Delete(name)
		return nil
	}
	var none R
	resource := none.ProtoReflect().New().Interface().(R)
	if err := proto.Unmarshal(value, resource); err != nil {
		return err
	}
	setText(resource, "etag", etagOf(value))
	r.Set(name, resource)
	return nil
}

// etagOf is a digest of the stored bytes. Every replica thus agrees on it, and a restore cannot make it repeat for other content.
func etagOf(value []byte) string {
	digest := sha256.Sum256(value)
	return hex.EncodeToString(digest[:8])
}

func setText(m proto.Message, field protoreflect.Name, text string) {
	message := m.ProtoReflect()
	message.Set(message.Descriptor().Fields().ByName(field), protoreflect.ValueOfString(text))
}

type clustered interface{ GetCluster() string }

func clusterOf(m proto.Message) string {
	if resource, ok := m.(clustered); ok {
		return resource.GetCluster()
	}
	return ""
}

// All yields every resource in order of name, whatever its cluster.
func (t *Table[R]) All(s *ledger.Snapshot) iter.Seq2[string, R] { return t.rows(s).Scan }

// Find returns one resource. One that the caller may not see is not found.
func (t *Table[R]) Find(s *ledger.Snapshot, caller auth.Caller, name string) (R, error) {
	resource, found := t.rows(s).Get(name)
	if !found || !caller.Sees(clusterOf(resource)) {
		var none R
		return none, refusal.New(refusal.NotFound, "there is no %s %s; make it with %s set", t.Noun, refusal.Quote(name), t.Command)
	}
	return resource, nil
}

// Page returns some of the resources that the caller sees, in order of name, and the token of the next page.
func (t *Table[R]) Page(s *ledger.Snapshot, caller auth.Caller, req page.Request) (resources []R, next string, _ error) {
	query := string(t.Bucket)
	size, start, err := page.Read(req, query, cmp.Or(t.DefaultPageSize, page.DefaultSize))
	if err != nil {
		return nil, "", err
	}
	bytes := 0
	t.rows(s).Ascend(start.Name, func(name string, resource R) bool {
		if !caller.Sees(clusterOf(resource)) {
			return true
		}
		if t.Summary != nil {
			resource = t.Summary(resource)
		}
		bytes += proto.Size(resource)
		if len(resources) == size || len(resources) > 0 && bytes > page.MaxBytes {
			next = page.Cursor{Name: name}.Token(query)
			return false
		}
		resources = append(resources, resource)
		return true
	})
	return resources, next, nil
}
