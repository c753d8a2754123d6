// Package table keeps one kind of named resource, such as boot profiles, in the ledger.
//
// A Table provides get, paged list, put and delete for the resource, with etags, validateOnly, cluster
// confinement and entries in the change log. The resource's own package adds only the rules that are specific to it.
//
// In the store, a table is one bucket:
//
//	name → the resource's message, without its etag
package table

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// A Resource is a message with the fields name and etag. If it also has a cluster field, a caller that is confined to
// a cluster cannot see or change other clusters' resources.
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
	// States is optional. It is a bucket with a row under a resource's name, which is deleted with the resource.
	States store.Bucket
	// Noun and Command are for messages, such as "boot profile" and "muster profile".
	Noun, Command string

	// CheckPut is optional. It normalises next, or returns an error to refuse it. old is nil for a new resource.
	// CheckPut may read any table of the snapshot, including the machines' records.
	CheckPut func(s *ledger.Snapshot, old, next R) error
	// CheckDelete is optional. It returns an error to refuse a delete, for example of a resource that is in use.
	CheckDelete func(s *ledger.Snapshot, old R) error

	// Sees is optional. It says which resources a caller may read, for a message that has no cluster field.
	Sees func(auth.Caller, R) bool

	// Summary is optional. It returns the part of a resource that a list shows. The change log has only hashes
	// of the rest.
	Summary func(R) R
}

// Schema returns the table's schema, which must be passed to ledger.Open.
func (t *Table[R]) Schema() ledger.Schema { return NewRows[R](t.Bucket).Schema() }

func (t *Table[R]) rows(s *ledger.Snapshot) *btree.Map[string, R] { return NewRows[R](t.Bucket).In(s) }

// etagOf returns a digest of the stored bytes. Unlike a counter, a digest is the same on every replica, and cannot be
// reused for different content after a restore.
func etagOf(value []byte) string {
	digest := sha256.Sum256(value)
	return hex.EncodeToString(digest[:8])
}

func setString(m proto.Message, field protoreflect.Name, text string) {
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

func (t *Table[R]) sees(caller auth.Caller, resource R) bool {
	if t.Sees != nil {
		return t.Sees(caller, resource)
	}
	return caller.Sees(clusterOf(resource))
}

// All yields every resource in order of name, whatever its cluster.
func (t *Table[R]) All(s *ledger.Snapshot) iter.Seq2[string, R] { return t.rows(s).Scan }

// Find returns one resource. If the caller may not see the resource, Find reports it as not found.
func (t *Table[R]) Find(s *ledger.Snapshot, caller auth.Caller, name string) (R, error) {
	resource, found := t.rows(s).Get(name)
	if !found || !t.sees(caller, resource) {
		var none R
		return none, refusal.New(refusal.NotFound,
			"there is no %s %s; make it with %s set", t.Noun, refusal.Quote(name), t.Command)
	}
	return resource, nil
}
