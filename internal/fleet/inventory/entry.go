package inventory

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
	"weak"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An Entry is a record as an index holds it: still encoded, beside the few fields by which lists filter and count.
// A decoded record would take three times the memory, and the garbage collector would visit each of its parts.
// An Entry never changes.
type Entry struct {
	ID, Name string
	*Summary

	// value is what the store has. ID, Name and the texts of the decoded record are parts of it.
	value []byte
	// lowered has, in lower case, each text of EachText that may have a capital letter.
	lowered string
	seq     uint32
	// identifiers is how many the record has.
	identifiers uint32
	decoded     weak.Pointer[Record]
}

// newEntry takes a stored value, which must never change, and the record that was decoded from it.
func newEntry(value []byte, r *Record, summary *Summary) *Entry {
	e := &Entry{ID: r.Id, Name: r.Name, Summary: summary, value: value, seq: uint32(r.seq)}
	EachText(r.Instance, func(text string, _ bool) {
		if mayHaveCapitals(text) {
			e.lowered += strings.ToLower(text)
		}
	})
	return e
}

func mayHaveCapitals(text string) bool {
	for i := range len(text) {
		if text[i]-'A' <= 'Z'-'A' || text[i] >= utf8.RuneSelf {
			return true
		}
	}
	return false
}

// decoding guards Entry.decoded. A lock in each entry would take too much memory.
var decoding [64]sync.Mutex

// Record decodes the entry. For as long as anybody holds the result, every caller gets the same one. So two records
// are the same version of the same machine if they are ==, and a record can be the key of a map. It returns nil for nil.
func (e *Entry) Record() *Record {
	if e == nil {
		return nil
	}
	lock := &decoding[int(e.seq)%len(decoding)]
	lock.Lock()
	defer lock.Unlock()
	r := e.decoded.Value()
	if r == nil {
		r, _ = decodeRecord(uint64(e.seq), e.value) // Apply has decoded it before
		e.decoded = weak.Make(r)
	}
	return r
}

// Part decodes only some fields, by their names in instance.proto. It is for a loop over all machines.
func (e *Entry) Part(names ...protoreflect.Name) *musterv1.Instance {
	part, wanted := new(musterv1.Instance), make([]protowire.Number, 0, 4)
	for _, name := range names {
		wanted = append(wanted, part.ProtoReflect().Descriptor().Fields().ByName(name).Number())
	}
	_, _, body, _ := cutHeader(e.value) // Apply has decoded it before
	for len(body) > 0 {
		field, _, size := protowire.ConsumeField(body)
		if slices.Contains(wanted, field) {
			_ = part.UnmarshalVTUnsafe(body[:size])
		}
		body = body[size:]
	}
	return part
}

// MayHaveText is false if no text of EachText has a part, which is given in lower case. It decodes nothing.
func (e *Entry) MayHaveText(part string) bool {
	return bytes.Contains(e.value, []byte(part)) || strings.Contains(e.lowered, part)
}

// EachText visits the texts of a record that a search looks at. isHex is set for those that no person has written:
// a generated id, the UUID and the MACs.
func EachText(in *musterv1.Instance, visit func(text string, isHex bool)) {
	for _, text := range [...]string{in.Name, in.ExternalId, in.Notes, in.Bmc.GetUrl(), in.Hardware.GetSerial()} {
		visit(text, false)
	}
	for _, alias := range in.Aliases {
		visit(alias, false)
	}
	for _, a := range in.Addresses {
		visit(a.Address, false)
	}
	_, isOwnScheme := nodekeys.ParseProviderID(in.ProviderId)
	visit(in.ProviderId, isOwnScheme)
	visit(in.Id, IsGeneratedID(in.Id))
	visit(in.Hardware.GetSystemUuid(), true)
	for _, mac := range in.Hardware.GetMacs() {
		visit(mac, true)
	}
}
