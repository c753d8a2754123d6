package inventory

import (
	"hash/maphash"
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Values are the values of some identifiers, whatever their kinds. Two records that share no value can neither conflict
// nor be taken for each other. So a plan stays valid for as long as no record with one of its values has changed.
type Values struct {
	hashes []uint64 // sorted
}

// AppendValues adds the hash of each of a record's values to a list for NewValues. The record may be nil.
func AppendValues(hashes []uint64, in *musterv1.Instance) []uint64 {
	if in != nil {
		record.EachIdentifier(in, func(id record.Identifier) { hashes = append(hashes, maphash.String(hashSeed, id.Value)) })
	}
	return hashes
}

// NewValues keeps its argument.
func NewValues(hashes []uint64) Values {
	slices.Sort(hashes)
	return Values{slices.Compact(hashes)}
}

// AreSharedBy reports whether a record has one of the values.
func (v Values) AreSharedBy(r *Record) bool {
	return slices.ContainsFunc(AppendValues(nil, r.Instance), func(hash uint64) bool {
		_, found := slices.BinarySearch(v.hashes, hash)
		return found
	})
}
