package inventory

import (
	"hash/maphash"
	"slices"
	"sync"
)

// hints say which records may have a value. They only ever grow, and a lookup checks
// each against its own snapshot's record. All snapshots can thus share them, where a
// tree for each facet would be copied in part by every commit. They have few
// pointers for the garbage collector to trace.
type hints struct {
	mu   sync.RWMutex
	one  map[uint64]uint64   // by hash, the seq if there is just one
	many map[uint64][]uint64 // or else all of them, in order
	size int
}

func newHints() *hints { return &hints{one: map[uint64]uint64{}, many: map[uint64][]uint64{}} }

var hashSeed = maphash.MakeSeed()

func (c clue) hash() uint64 { return maphash.String(hashSeed, c.value) + uint64(c.facet) }

func (h *hints) add(hash, seq uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	only, single := h.one[hash]
	all := h.many[hash]
	switch {
	case single && only == seq:
		return
	case single:
		delete(h.one, hash)
		all = []uint64{only}
	case all == nil:
		h.one[hash] = seq
		h.size++
		return
	}
	if i, known := slices.BinarySearch(all, seq); !known {
		h.many[hash] = slices.Insert(all, i, seq)
		h.size++
	}
}

// after returns the least seq with a hash that is above the given one, or 0.
func (h *hints) after(hash, seq uint64) uint64 {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if only, single := h.one[hash]; only > seq {
		return only
	} else if single {
		return 0
	}
	all := h.many[hash]
	if i, _ := slices.BinarySearch(all, seq+1); i < len(all) {
		return all[i]
	}
	return 0
}
