// Package storetest is the conformance suite that every store.Store passes.
package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ccm/muster/store"
)

// An Opener opens the same storage each time that it is called.
type Opener func() (store.Store, error)

// Run tests an implementation of store.Store. Each call of fresh must provide new, empty storage.
func Run(t *testing.T, fresh func(t *testing.T) Opener) {
	for name, test := range map[string]func(*fixture){
		"a new store is empty, at the zero head":            startsEmpty,
		"scans are ordered, and stay in their range":        scansInOrder,
		"the last op on a key wins":                         lastOpWins,
		"a commit on a stale head changes nothing":          refusesStaleHeads,
		"commits survive reopening":                         survivesReopening,
		"exactly one of the commits on a head succeeds":     oneWinner,
		"a scan sees whole commits":                         scansAreAtomic,
		"Since returns the exact history, or ErrGap":        replaysHistory,
		"a commit may fill the limits, but not exceed them": honoursLimits,
		"a visitor's error ends the scan":                   stopsScanning,
		"a turn that was released can be taken again":       takesTurns,
		"a closed store fails, and does not seem empty":     failsWhenClosed,
	} {
		t.Run(name, func(t *testing.T) {
			s := &fixture{T: t, opener: fresh(t)}
			s.open()
			t.Cleanup(func() { _ = s.store.Close() }) // some tests have closed it
			test(s)
		})
	}
}

// A fixture is one subtest and the store that it tests.
type fixture struct {
	*testing.T
	opener Opener
	store  store.Store
}

func (s *fixture) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *fixture) open() {
	var err error
	s.store, err = s.opener()
	s.must(err)
}

func (s *fixture) head() store.Head {
	s.Helper()
	head, err := s.store.Head(s.Context())
	s.must(err)
	return head
}

func (s *fixture) commit(ops ...store.Op) store.Head {
	s.Helper()
	base := s.head()
	head, err := s.store.Commit(s.Context(), base, ops)
	s.must(err)
	if head.Revision != base.Revision+1 || head != s.head() {
		s.Fatalf("commit on %v returned %v, and the head is %v", base, head, s.head())
	}
	return head
}

func (s *fixture) scan(ranges ...store.Range) (ops []store.Op, head store.Head) {
	s.Helper()
	head, err := s.store.Scan(s.Context(), ranges, func(op store.Op) error {
		op.Value = bytes.Clone(op.Value)
		ops = append(ops, op)
		return nil
	})
	s.must(err)
	return ops, head
}

func (s *fixture) expectScan(r store.Range, want ...store.Op) {
	s.Helper()
	got, head := s.scan(r)
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("scan of %#v (-want +got):\n%s", r, diff)
	}
	if head != s.head() {
		s.Errorf("scanned at %v, but the head is %v", head, s.head())
	}
}

var fruit = store.Range{Bucket: "fruit"}

func put(key, value string) store.Op {
	return store.Op{Bucket: fruit.Bucket, Key: key, Value: []byte(value)}
}

func remove(key string) store.Op { return store.Op{Bucket: fruit.Bucket, Key: key} }

func startsEmpty(s *fixture) {
	if head := s.head(); head != (store.Head{}) {
		s.Errorf("the head is %v", head)
	}
	s.expectScan(store.Range{})
}

func scansInOrder(s *fixture) {
	other := store.Op{Bucket: "fruits", Key: "a", Value: []byte("other")}
	s.commit(put("b", "1"), put("a\xff", "2"), other, put("a", "3"), put("\x00/", "4"), put("\xff\xff", "5"))
	s.expectScan(fruit, put("\x00/", "4"), put("a", "3"), put("a\xff", "2"), put("b", "1"), put("\xff\xff", "5"))
	s.expectScan(store.Range{Bucket: fruit.Bucket, Prefix: "a"}, put("a", "3"), put("a\xff", "2"))
	s.expectScan(store.Range{Bucket: fruit.Bucket, Prefix: "\xff"}, put("\xff\xff", "5"))
	s.expectScan(store.Range{Bucket: "fruits"}, other)
	s.expectScan(store.Range{Bucket: fruit.Bucket, From: "a", To: "b"}, put("a", "3"), put("a\xff", "2"))
	s.expectScan(store.Range{Bucket: fruit.Bucket, From: "a\x00", Limit: 2}, put("a\xff", "2"), put("b", "1"))
	s.expectScan(store.Range{Bucket: fruit.Bucket, Prefix: "a", From: "\x00", To: "z", Limit: 3}, put("a", "3"), put("a\xff", "2"))
	s.expectScan(store.Range{Bucket: fruit.Bucket, Prefix: "a", From: "b"})
	s.expectScan(store.Range{Bucket: fruit.Bucket, From: "b", To: "a"})
	s.expectScan(store.Range{},
		put("\x00/", "4"), put("a", "3"), put("a\xff", "2"), put("b", "1"), put("\xff\xff", "5"), other)
}

func lastOpWins(s *fixture) {
	s.commit(put("old", "1"))
	s.commit(put("a", "1"), put("a", "2"), put("b", "1"), remove("b"), remove("c"), put("c", "3"),
		remove("old"), remove("never"))
	s.expectScan(fruit, put("a", "2"), put("c", "3"))
}

func refusesStaleHeads(s *fixture) {
	first := s.commit(put("a", "1"))
	head := s.commit(put("a", "2"))
	for _, base := range []store.Head{{}, first, first.Next(), head.Next()} {
		_, err := s.store.Commit(s.Context(), base, []store.Op{put("a", "3")})
		if !errors.Is(err, store.ErrConflict) {
			s.Errorf("commit on %v: %v, want ErrConflict", base, err)
		}
	}
	s.expectScan(fruit, put("a", "2"))
}

func survivesReopening(s *fixture) {
	s.commit(put("a", "1"), put("b", "2"))
	head := s.commit(remove("a"), put("b", "3"))
	s.must(s.store.Close())
	s.open()
	if got := s.head(); got != head {
		s.Errorf("the head went from %v to %v", head, got)
	}
	s.commit(put("c", "4"))
	s.expectScan(fruit, put("b", "3"), put("c", "4"))
}

func oneWinner(s *fixture) {
	var wg sync.WaitGroup
	var winners atomic.Int32
	base := s.commit(put("a", "1"))
	for i := range 16 {
		wg.Go(func() {
			_, err := s.store.Commit(s.Context(), base, []store.Op{put(fmt.Sprint(i), "won")})
			if err == nil {
				winners.Add(1)
			} else if !errors.Is(err, store.ErrConflict) {
				s.Error(err)
			}
		})
	}
	wg.Wait()
	if ops, _ := s.scan(fruit); winners.Load() != 1 || len(ops) != 2 {
		s.Errorf("%d commits succeeded, leaving %q", winners.Load(), ops)
	}
}

func scansAreAtomic(s *fixture) {
	const commits = 50
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		var head store.Head
		for range commits {
			revision := fmt.Sprint(head.Revision + 1)
			ops := []store.Op{put("a", revision), {Bucket: "nuts", Key: "a", Value: []byte(revision)}}
			var err error
			head, err = s.store.Commit(s.Context(), head, ops)
			if err != nil {
				s.Error(err)
				return
			}
		}
	})
	for revision := uint64(0); revision < commits && !s.Failed(); {
		ops, head := s.scan(fruit, store.Range{Bucket: "nuts"})
		revision = head.Revision
		want := fmt.Sprint(revision)
		if revision > 0 && (len(ops) != 2 || string(ops[0].Value) != want || string(ops[1].Value) != want) {
			s.Errorf("at revision %d the scan saw %q", revision, ops)
		}
	}
}

func replaysHistory(s *fixture) {
	base := s.commit(put("a", "1"))
	want := []store.Commit{{Ops: []store.Op{put("b", "2")}}, {Ops: []store.Op{remove("a"), put("c", "3")}}}
	for i := range want {
		want[i].Head = s.commit(want[i].Ops...)
	}
	if got, err := s.store.Since(s.Context(), base); !errors.Is(err, store.ErrGap) {
		s.must(err)
		if diff := cmp.Diff(want, got); diff != "" {
			s.Errorf("commits (-want +got):\n%s", diff)
		}
	}
	if got, err := s.store.Since(s.Context(), s.head()); err != nil || len(got) != 0 {
		s.Errorf("since the head: %v, %v", got, err)
	}
	for _, foreign := range []store.Head{base.Next(), want[0].Head.Next(), s.head().Next()} {
		if _, err := s.store.Since(s.Context(), foreign); !errors.Is(err, store.ErrGap) {
			s.Errorf("since %v, which is from another history: %v, want ErrGap", foreign, err)
		}
	}
}

func honoursLimits(s *fixture) {
	limits := s.store.Limits()
	count, size := limits.Ops, limits.Bytes
	if count == 0 {
		count = 5000
	}
	if size == 0 {
		size = 4 << 20
	}
	ops := make([]store.Op, count)
	for i := range ops {
		ops[i] = put(fmt.Sprintf("%05d", i), "")
		ops[i].Value = make([]byte, size/count-store.Size(ops[i:i+1]))
	}
	s.commit(ops...)
	s.expectScan(fruit, ops...)

	for limit, ops := range map[int][]store.Op{
		limits.Ops:   append(ops, put("one more", "1")),
		limits.Bytes: {put("large", string(make([]byte, size)))},
	} {
		_, err := s.store.Commit(s.Context(), s.head(), ops)
		if limit != 0 && !errors.Is(err, store.ErrTooLarge) {
			s.Errorf("past the limit of %d: %v, want ErrTooLarge", limit, err)
		}
	}
}

func stopsScanning(s *fixture) {
	s.commit(put("a", "1"), put("b", "2"))
	errStop, visits := errors.New("stop"), 0
	_, err := s.store.Scan(s.Context(), []store.Range{fruit}, func(store.Op) error {
		visits++
		return errStop
	})
	if !errors.Is(err, errStop) || visits != 1 {
		s.Errorf("got %v after %d visits", err, visits)
	}
}

func takesTurns(s *fixture) {
	for i := range 3 {
		release, err := s.store.Turn(s.Context())
		s.must(err)
		s.commit(put("a", fmt.Sprint(i)))
		release()
	}
	s.expectScan(fruit, put("a", "2"))
}

func failsWhenClosed(s *fixture) {
	s.must(s.store.Close())
	_, headErr := s.store.Head(s.Context())
	_, scanErr := s.store.Scan(s.Context(), []store.Range{fruit}, func(store.Op) error { return nil })
	_, commitErr := s.store.Commit(s.Context(), store.Head{}, []store.Op{put("a", "1")})
	if headErr == nil || scanErr == nil || commitErr == nil {
		s.Errorf("Head: %v; Scan: %v; Commit: %v", headErr, scanErr, commitErr)
	}
}
