package changelog

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// The index says which parts a search must read. The Trimmer adds a part when it counts it, and removes it when it leaves the
// log. So the index has exactly the parts up to checkpoint.Indexed, and a search reads all the later ones.
var index = ledger.Map[*block]{Bucket: indexBucket, Decode: decodeBlock}

// partsPerBlock is the number of bits in a partSet.
const partsPerBlock = 64

// A partSet has one bit for each part of a block.
type partSet uint64

func (s partSet) has(number uint64) bool { return s>>(number%partsPerBlock)&1 == 1 }

// A block is the index of partsPerBlock consecutive parts.
type block struct {
	// earliest is a Unix time before which none of its parts was written.
	earliest int64
	// entries are sorted. Each is a term, plus the place in the block of a part that has the term.
	entries []uint32
}

func blockKey(number uint64) string { return numberKey(number / partsPerBlock * partsPerBlock) }

func (b *block) op(key string) store.Op {
	op := store.Op{Bucket: indexBucket, Key: key}
	if len(b.entries) > 0 {
		slices.Sort(b.entries)
		op.Value = binary.BigEndian.AppendUint64(nil, uint64(b.earliest))
		op.Value, _ = binary.Append(op.Value, binary.BigEndian, slices.Compact(b.entries)) // numbers always encode
	}
	return op
}

func decodeBlock(value []byte) (*block, error) {
	if len(value) < 8 || len(value)%4 != 0 {
		return nil, errDamaged
	}
	b := &block{earliest: int64(binary.BigEndian.Uint64(value)), entries: make([]uint32, len(value)/4-2)}
	_, err := binary.Decode(value[8:], binary.BigEndian, b.entries)
	return b, err
}

// A term is the hash of something that a search can ask for, with the lowest bits left free for a place in a block.
// If two things have the same term, a search only reads a part needlessly.
type term uint32

// These are the kinds of terms, and the terms that have no value. They are stored.
const (
	anyPart      = "part"
	newHeader    = "new header"
	byActor      = "actor "
	byKind       = "kind "
	byCluster    = "cluster "
	bySubject    = "subject "
	notAutomatic = "not automatic"
)

func termOf(by, value string) term {
	return term(crc32.ChecksumIEEE([]byte(by+value)) / partsPerBlock * partsPerBlock)
}

// add is also given the part before, or nil if that is not at hand.
func (b *block) add(p, before *Part) error {
	items, err := p.Items()
	terms := []term{termOf(anyPart, ""), termOf(byActor, p.Header.Actor)}
	if before == nil || before.request() != p.request() || before.Header.Actor != p.Header.Actor {
		terms = append(terms, termOf(newHeader, ""))
	}
	if !p.Header.Automatic {
		terms = append(terms, termOf(notAutomatic, ""))
	}
	for _, item := range items {
		terms = append(terms, termOf(byKind, item.Kind), termOf(bySubject, item.Name), termOf(bySubject, item.Id),
			termOf(byCluster, item.Cluster))
		if item.FormerCluster != "" {
			terms = append(terms, termOf(byCluster, item.FormerCluster))
		}
	}
	slices.Sort(terms)
	for _, t := range slices.Compact(terms) {
		b.entries = append(b.entries, uint32(t)+uint32(p.Number%partsPerBlock))
	}
	b.earliest = min(b.earliest, p.Header.Time.GetSeconds())
	return err
}

func (b *block) remove(p *Part) {
	b.entries = slices.DeleteFunc(b.entries, func(entry uint32) bool { return uint64(entry)%partsPerBlock == p.Number%partsPerBlock })
}

// partsWith returns the parts that have any of the terms.
func (b *block) partsWith(terms []term) (found partSet) {
	for _, t := range terms {
		i, _ := slices.BinarySearch(b.entries, uint32(t))
		for ; i < len(b.entries) && b.entries[i]-uint32(t) < partsPerBlock; i++ {
			found |= 1 << (b.entries[i] - uint32(t))
		}
	}
	return found
}

// A Query says which parts a reader needs. The reader may also get others, so it must check each. The zero Query needs all.
type Query struct {
	Since, Until time.Time
	Actor        string
	// A part is needed if it has something of each list that is not empty. A subject is an item's name or id, and
	// a cluster may be the one that the item has left.
	Kinds, Clusters, Subjects []string
}

// A search is a Query with its terms worked out.
type search struct {
	// needs has lists of terms. A part must have one term of each.
	needs [][]term
	until time.Time
}

func (q Query) search() search {
	s := search{until: q.Until}
	need := func(by string, values ...string) {
		var terms []term
		for _, value := range values {
			terms = append(terms, termOf(by, value))
		}
		if len(terms) > 0 {
			s.needs = append(s.needs, terms)
		}
	}
	need(bySubject, q.Subjects...)
	need(byCluster, q.Clusters...)
	need(byKind, q.Kinds...)
	if q.Actor != "" {
		need(byActor, q.Actor)
	}
	need(anyPart, "")
	return s
}

// in returns the parts of a block that may match.
func (s search) in(b *block) (found partSet) {
	if !s.until.IsZero() && b.earliest > s.until.Unix() {
		return 0
	}
	found = math.MaxUint64
	for _, terms := range s.needs {
		found &= b.partsWith(terms)
		if found == 0 {
			break
		}
	}
	return found
}

// candidates yields the numbers of the parts that may match, newest first, beginning at from.
func (s search) candidates(snapshot *ledger.Snapshot, from uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		log := stateOf(snapshot)
		last := min(from, log.last)
		for ; last > log.checkpoint.Indexed; last-- {
			if !yield(last) {
				return
			}
		}
		index.In(snapshot).Descend(blockKey(last), func(key string, b *block) bool {
			for found := s.in(b); found != 0; {
				place := bits.Len64(uint64(found)) - 1
				found &^= 1 << place
				if number := numberOf(key) + uint64(place); number <= last && !yield(number) {
					return false
				}
			}
			return true
		})
	}
}

// Narrow returns the change without the parts that only repeat a header, and have no item that a query needs.
func (c *Change) Narrow(snapshot *ledger.Snapshot, q Query) *Change {
	s, headers := Query{Kinds: q.Kinds, Clusters: q.Clusters, Subjects: q.Subjects}.search(), []term{termOf(newHeader, "")}
	narrowed := *c
	narrowed.Numbers = slices.DeleteFunc(slices.Clone(c.Numbers), func(number uint64) bool {
		b := index.Get(snapshot, blockKey(number))
		if number == c.Numbers[0] || number > stateOf(snapshot).checkpoint.Indexed || b == nil {
			return false
		}
		return !(s.in(b) | b.partsWith(headers)).has(number)
	})
	return &narrowed
}
