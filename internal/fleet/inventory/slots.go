package inventory

import (
	"iter"
	"slices"
)

// slots holds entries by their seq. It is an array in chunks, which forks share until they change them.
type slots struct {
	chunks []*chunk
	// isOwn says which chunks no other fork has.
	isOwn []bool
	last  uint64 // the highest seq in use
}

const chunkSize = 512

type chunk [chunkSize]*Entry

// fork returns a copy. The original must not be changed any more.
func (s *slots) fork() slots {
	return slots{slices.Clone(s.chunks), make([]bool, len(s.chunks)), s.last}
}

// get returns nil for a seq that is not in use.
func (s *slots) get(seq uint64) *Entry {
	if seq/chunkSize >= uint64(len(s.chunks)) {
		return nil
	}
	return s.chunks[seq/chunkSize][seq%chunkSize]
}

// set takes nil to delete.
func (s *slots) set(seq uint64, e *Entry) {
	i := int(seq / chunkSize)
	for i >= len(s.chunks) {
		s.chunks, s.isOwn = append(s.chunks, new(chunk)), append(s.isOwn, true)
	}
	if !s.isOwn[i] {
		s.chunks[i], s.isOwn[i] = new(*s.chunks[i]), true
	}
	s.chunks[i][seq%chunkSize] = e
	s.last = max(s.last, seq)
	for s.last > 0 && s.get(s.last) == nil {
		s.last--
	}
}

// setIf is for slots that have only some of the entries. It deletes the seq unless its entry belongs.
func (s *slots) setIf(belongs bool, seq uint64, e *Entry) {
	if belongs {
		s.set(seq, e)
	} else if s.get(seq) != nil {
		s.set(seq, nil)
	}
}

// all yields the entries, oldest first.
func (s *slots) all(yield func(*Entry) bool) {
	for _, c := range s.chunks {
		for _, e := range c {
			if e != nil && !yield(e) {
				return
			}
		}
	}
}

// differences yields each seq at which two forks have different entries. It skips the chunks that they share.
func (s *slots) differences(other *slots) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i := range max(len(s.chunks), len(other.chunks)) {
			if i < min(len(s.chunks), len(other.chunks)) && s.chunks[i] == other.chunks[i] {
				continue
			}
			for seq := uint64(i) * chunkSize; seq < uint64(i+1)*chunkSize; seq++ {
				if s.get(seq) != other.get(seq) && !yield(seq) {
					return
				}
			}
		}
	}
}
