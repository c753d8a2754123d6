package changelog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// checkIndex checks that the index has the entries of the counted parts, and no others.
func (f *fixture) checkIndex(all []*Part) {
	f.Helper()
	snapshot, want := f.Ledger.Latest(), map[string]*block{}
	for _, p := range all {
		if key := blockKey(p.Number); !p.isHistory() && p.Number <= stateOf(snapshot).checkpoint.Indexed {
			want[key] = cmp.Or(want[key], new(block))
			must(f.T, want[key].add(p, nil))
		}
	}
	entriesOf := func(b *block) []uint32 { // without newHeader, which depends on where each count began
		isNewHeader := func(entry uint32) bool { return entry-uint32(termOf(newHeader, "")) < partsPerBlock }
		return slices.Compact(slices.DeleteFunc(slices.Sorted(slices.Values(b.entries)), isNewHeader))
	}
	sameEntries := func(a, b *block) bool { return slices.Equal(entriesOf(a), entriesOf(b)) }
	if got := maps.Collect(index.In(snapshot).Scan); !maps.EqualFunc(got, want, sameEntries) {
		f.Fatalf("the index differs from the parts; it has %d blocks for %d", len(got), len(want))
	}
}

func (f *fixture) find(from uint64, q Query) (found []*Part) {
	f.Helper()
	for parts, err := range NewestFirst(f.Context(), f.Ledger, f.Ledger.Latest(), from, q) {
		must(f.T, err)
		found = append(found, parts...)
	}
	return found
}

// needed returns the numbers of the parts that a query is about.
func (f *fixture) needed(parts []*Part, from uint64, q Query) (numbers []uint64) {
	hasAny := func(wanted []string, values ...string) bool {
		return len(wanted) == 0 || slices.ContainsFunc(values, func(v string) bool { return slices.Contains(wanted, v) })
	}
	for _, p := range parts {
		items, err := p.Items()
		must(f.T, err)
		at := p.Header.Time.AsTime()
		isInSpan := p.Number <= from && !at.Before(q.Since) && (q.Until.IsZero() || at.Before(q.Until))
		if isInSpan && !p.isHistory() && (q.Actor == "" || p.Header.Actor == q.Actor) && slices.ContainsFunc(items, func(i Item) bool {
			return hasAny(q.Kinds, i.Kind) && hasAny(q.Subjects, i.Name, i.Id) && hasAny(q.Clusters, i.Cluster, i.FormerCluster)
		}) {
			numbers = append(numbers, p.Number)
		}
	}
	return numbers
}

func TestASearchFindsWhatReadingTheWholeLogWould(t *testing.T) {
	f, random := open(t, Limit{Each: 60_000, All: 150_000}), rand.New(rand.NewPCG(1, 2))
	pick := func(prefix string, n int) string { return fmt.Sprint(prefix, random.IntN(n)) }
	someTime := func(round int) time.Time { return time.Unix(int64(100*round+random.IntN(300)), random.Int64N(1e9)) }
	someOf := func(values ...string) []string { return values[:random.IntN(2)*len(values)] }
	found := 0
	for round := range 30 {
		must(t, f.Ledger.Write(t.Context(), func(s *ledger.Snapshot) ([]store.Op, error) {
			w := Writer{end: stateOf(s).end}
			for i := range 1 + random.IntN(60) {
				header := &musterv1.Change{Id: fmt.Sprint(round, "-", i), Actor: pick("actor", 3), Time: timestamppb.New(someTime(round))}
				for range 1 + random.IntN(3) {
					w.Add(header, Item{ChangeItem: &musterv1.ChangeItem{
						Kind: pick("kind", 3), Name: cmp.Or(append(someOf("pinned"), pick("name", 40))...), Id: pick("id", 40),
						Cluster: pick("cluster", 5), FormerCluster: cmp.Or(someOf(pick("cluster", 5))...),
					}})
				}
			}
			return w.Finish()
		}))
		f.pass([]time.Duration{0, 0, time.Hour, 60 * day}[random.IntN(4)])
		all, err := readParts(t.Context(), f.Ledger, store.Range{Bucket: partsBucket})
		must(t, err)
		f.checkIndex(all)
		slices.Reverse(all)
		for range 10 {
			q := Query{
				Actor: cmp.Or(someOf(pick("actor", 3))...), Kinds: someOf(pick("kind", 3)),
				Subjects: someOf(pick("name", 40), pick("id", 40)), Clusters: someOf(pick("cluster", 5)),
			}
			if random.IntN(2) == 0 {
				q.Since, q.Until = someTime(round-10), someTime(round-3)
			}
			from := []uint64{math.MaxUint64, random.Uint64N(all[0].Number)}[random.IntN(2)]
			got, want := f.needed(f.find(from, q), math.MaxUint64, q), f.needed(all, from, q)
			if !slices.Equal(got, want) {
				t.Fatalf("%+v from %d finds %v, want %v", q, from, got, want)
			}
			found += len(got)
		}
	}
	if parts, _ := f.stored(); found < 1000 || parts[owner{history, "actor0"}] == 0 {
		t.Errorf("the searches found only %d parts, or nothing has left the log: %v", found, parts)
	}
}

func TestASearchReadsOnlyThePartsThatItNeeds(t *testing.T) {
	f := open(t, Limit{})
	longAgo := time.Now().Add(-100 * day)
	f.write(1, &musterv1.ChangeItem{Kind: "token", Name: "a", Id: "1", Cluster: "edge"}, func(int) *musterv1.Change {
		return &musterv1.Change{Id: "rare", Actor: "alice", Time: timestamppb.New(longAgo)}
	})
	f.write(2000, subnet, by("flood"))
	f.pass(0)
	f.restart()
	for most, queries := range map[int][]Query{
		1:             {{Actor: "alice"}, {Kinds: []string{"token"}}, {Subjects: []string{"1"}}, {Clusters: []string{"edge"}}},
		partsPerBlock: {{Until: longAgo.Add(day)}},
	} {
		for _, q := range queries {
			f.store.partsRead = 0
			if found := f.needed(f.find(math.MaxUint64, q), math.MaxUint64, q); len(found) != 1 || f.store.partsRead > most {
				t.Errorf("%+v has read %d parts to find %v", q, f.store.partsRead, found)
			}
		}
	}
}

func TestTheIndexOfALargeImportFitsIntoSmallCommits(t *testing.T) {
	f := open(t, Limit{})
	header := by("alice")(0)
	for commit := range 40 {
		must(t, f.Ledger.Write(t.Context(), func(s *ledger.Snapshot) ([]store.Op, error) {
			w := Writer{end: stateOf(s).end}
			for i := range 40 * itemsPerPart {
				w.Add(header, Item{ChangeItem: &musterv1.ChangeItem{Name: fmt.Sprint(commit, "-", i), Id: fmt.Sprint(i, "/", commit)}})
			}
			return w.Finish()
		}))
	}
	f.pass(0)
	found, err := Find(t.Context(), f.Ledger, "alice-0")
	must(t, err)
	narrowed := found["alice-0"][0].Narrow(f.Ledger.Latest(), Query{Subjects: []string{"2-0"}})
	if !slices.Equal(narrowed.Numbers, []uint64{1, 81}) {
		t.Errorf("one machine's share of the change is in the parts %v", narrowed.Numbers)
	}
}

func TestPartsThatAreCountedAndNotIndexedAreFoundAndThenIndexed(t *testing.T) {
	f := open(t, Limit{})
	f.write(300, subnet, by("alice"))
	f.pass(time.Hour)
	must(t, f.Ledger.Write(t.Context(), func(s *ledger.Snapshot) (ops []store.Op, _ error) {
		for key := range index.In(s).Scan {
			ops = append(ops, store.Op{Bucket: indexBucket, Key: key})
		}
		behind := stateOf(s).checkpoint
		behind.Indexed = 0
		value, err := json.Marshal(behind)
		return append(ops, store.Op{Bucket: stateBucket, Key: checkpointKey, Value: value}), err
	}))
	for _, indexed := range []uint64{0, 300} {
		found, now := f.find(math.MaxUint64, Query{Actor: "alice"}), stateOf(f.Ledger.Latest()).checkpoint.Indexed
		if len(found) != 300 || now != indexed {
			t.Fatalf("a search finds %d parts, of which %d are indexed", len(found), now)
		}
		f.has(owner{ordinary, "alice"}, 300)
		f.pass(0)
	}
}
