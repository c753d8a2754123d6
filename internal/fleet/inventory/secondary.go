package inventory

import (
	"hash/maphash"
	"slices"
	"sync"

	"github.com/muster-ccm/muster/internal/fleet/record"
)

// A secondaryIndex says which records may have an identifier. It only ever grows, and a lookup
// checks each answer against the record in its own snapshot. All snapshots can therefore share
// one index, whereas every commit would have to copy a part of a tree. It also has few pointers
// for the garbage collector to follow.
type secondaryIndex struct {
	base *secondaryIndex // what a scratch index adds to; otherwise nil

	mu sync.RWMutex
	// first has the seq of the first record that had an identifier. Most identifiers never have another.
	first map[uint32]uint32
	// others has the rest in order, both for their cluster and for all clusters. A thousand
	// sites may each have a cp-1, and a search for one cluster must not walk through them all.
	others map[scopedHash][]uint64
	size   int
}

// A scope is all clusters, or one of them.
type scope struct {
	limited bool
	cluster string
}

func (s scope) has(cluster string) bool { return !s.limited || cluster == "" || cluster == s.cluster }

type scopedHash struct {
	hash uint32
	scope
}

func newSecondaryIndex(base *secondaryIndex, room int) *secondaryIndex {
	return &secondaryIndex{base: base, first: make(map[uint32]uint32, room), others: map[scopedHash][]uint64{}}
}

var hashSeed = maphash.MakeSeed()

// hashOf is short, to save memory. Two identifiers with the same hash only cost a look at the wrong record.
func hashOf(id record.Identifier) uint32 {
	return uint32(maphash.String(hashSeed, id.Value)) + uint32(id.Kind)
}

func (s *secondaryIndex) len() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.size
}

func (s *secondaryIndex) add(seq uint64, cluster string, hashes ...uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, hash := range hashes {
		switch s.first[hash] {
		case uint32(seq):
		case 0:
			s.first[hash] = uint32(seq)
			s.size++
		default:
			s.insert(scopedHash{hash: hash}, seq)
			if s.insert(scopedHash{hash, scope{true, cluster}}, seq) {
				s.size++
			}
		}
	}
}

func (s *secondaryIndex) insert(key scopedHash, seq uint64) (added bool) {
	i, known := slices.BinarySearch(s.others[key], seq)
	if !known {
		s.others[key] = slices.Insert(s.others[key], i, seq)
	}
	return !known
}

// after returns the next seq that may have an identifier, or 0. One cluster's scope includes the records without a cluster.
func (s *secondaryIndex) after(hash uint32, in scope, seq uint64) (next uint64) {
	if s.base != nil {
		next = s.base.after(hash, in, seq)
	}
	consider := func(seqs ...uint64) {
		i, _ := slices.BinarySearch(seqs, seq+1)
		if i < len(seqs) && (next == 0 || seqs[i] < next) {
			next = seqs[i]
		}
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if first := s.first[hash]; first != 0 {
		consider(uint64(first))
		consider(s.others[scopedHash{hash, in}]...)
		consider(s.others[scopedHash{hash, scope{limited: in.limited}}]...)
	}
	return next
}
