package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

const bucket = "words"

type words map[string]string

func (w words) Fork() Table { return maps.Clone(w) }

func (w words) Apply(key string, value []byte) error {
	w[key] = string(value)
	if len(value) == 0 {
		delete(w, key)
	}
	return nil
}

// faultyStore wraps a real store, so that a test can delay or fail its commits.
type faultyStore struct {
	store.Store
	limits     store.Limits
	wrapCommit func(commit func() error) error
}

func (f *faultyStore) Limits() store.Limits { return f.limits }

func (f *faultyStore) Commit(ctx context.Context, base store.Head, ops []store.Op) (head store.Head, err error) {
	err = f.wrapCommit(func() (err error) {
		head, err = f.Store.Commit(ctx, base, ops)
		return err
	})
	return head, err
}

func open(t *testing.T, wraps ...func(store.Store) store.Store) (*Ledger, *faultyStore) {
	file, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	st := &faultyStore{Store: file, wrapCommit: func(commit func() error) error { return commit() }}
	for _, wrap := range wraps {
		st.Store = wrap(st.Store)
	}
	l, err := Open(t.Context(), st, slog.New(slog.DiscardHandler), Schema{bucket, func() Table { return words{} }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		l.Close()
		st.Close()
	})
	return l, st
}

func read(t *testing.T, l *Ledger) words {
	t.Helper()
	s, err := l.Read(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s.Table(bucket).(words)
}

func set(key, value string) Plan {
	return func(*Snapshot) ([]store.Op, error) {
		return []store.Op{{Bucket: bucket, Key: key, Value: []byte(value)}}, nil
	}
}

func increment(s *Snapshot) ([]store.Op, error) {
	n, _ := strconv.Atoi(s.Table(bucket).(words)["n"])
	return set("n", strconv.Itoa(n+1))(s)
}

// writeInOneBatch blocks one commit, queues the plans in order behind it, and then lets it go. It returns the plans'
// errors.
func writeInOneBatch(t *testing.T, l *Ledger, st *faultyStore, plans ...Plan) []error {
	release, then := make(chan struct{}), st.wrapCommit
	st.wrapCommit = func(commit func() error) error {
		<-release
		st.wrapCommit = then
		return commit()
	}
	var wg sync.WaitGroup
	errs := make([]error, 1+len(plans))
	for i, plan := range append([]Plan{set("first", "1")}, plans...) {
		wg.Go(func() { errs[i] = l.Write(t.Context(), plan) })
		synctest.Wait()
	}
	if got := read(t, l); len(got) > 0 {
		t.Errorf("%v is visible before it is on disk", got)
	}
	close(release)
	wg.Wait()
	return errs[1:]
}

func TestWritesShareACommitAndFailAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, st := open(t)
		bad := errors.New("bad")
		errs := writeInOneBatch(t, l, st,
			increment,
			func(*Snapshot) ([]store.Op, error) { return []store.Op{{Bucket: bucket, Key: "n"}}, bad },
			func(*Snapshot) ([]store.Op, error) { panic("worse") },
			increment)
		if errs[0] != nil || !errors.Is(errs[1], bad) || errs[2] == nil || errs[3] != nil {
			t.Errorf("errors: %v", errs)
		}
		if n, revision := read(t, l)["n"], l.Latest().Head.Revision; n != "2" || revision != 2 {
			t.Errorf("n is %s at revision %d, want 2 and 2", n, revision)
		}
	})
}

func TestBatchesKeepToTheStoresLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, st := open(t)
		st.limits = store.Limits{Ops: 2, Bytes: 100}
		huge := set("huge", string(make([]byte, 100)))
		errs := writeInOneBatch(t, l, st, increment, increment, huge, increment, increment, increment)
		if !errors.Is(errs[2], store.ErrTooLarge) || errors.Join(append(errs[:2:2], errs[3:]...)...) != nil {
			t.Errorf("errors: %v", errs)
		}
		if n, revision := read(t, l)["n"], l.Latest().Head.Revision; n != "5" || revision != 4 {
			t.Errorf("n is %s at revision %d, want 5 and 4", n, revision)
		}
	})
}

// A write may be refused because of an earlier write in its batch. If the commit then fails, that refusal is wrong.
func TestAFailedCommitFailsItsWholeBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, st := open(t)
		st.wrapCommit = func(func() error) error { return store.ErrFull }
		refuse := func(*Snapshot) ([]store.Op, error) { return nil, errors.New("n is taken") }
		errs := writeInOneBatch(t, l, st, increment, refuse)
		if !errors.Is(errs[0], store.ErrFull) || !errors.Is(errs[1], store.ErrFull) || read(t, l)["n"] != "" {
			t.Errorf("errors %v, content %v", errs, read(t, l))
		}
	})
}

// failUnder fails a commit once a second write has been planned on top of it. It returns the errors of both.
func failUnder(t *testing.T, l *Ledger, st *faultyStore, failure error) (first, second error) {
	fail, plain := make(chan struct{}), st.wrapCommit
	st.wrapCommit = func(func() error) error {
		<-fail
		st.wrapCommit = plain
		return failure
	}
	var wg sync.WaitGroup
	var saw string
	wg.Go(func() { first = l.Write(t.Context(), set("n", "41")) })
	synctest.Wait()
	wg.Go(func() {
		second = l.Write(t.Context(), func(s *Snapshot) ([]store.Op, error) {
			saw = s.Table(bucket).(words)["n"]
			return increment(s)
		})
	})
	synctest.Wait()
	if got := read(t, l); saw != "41" || len(got) > 0 {
		t.Errorf("during the sync, the second write has seen n=%q and a reader sees %v; want 41 and nothing", saw, got)
	}
	close(fail)
	wg.Wait()
	return first, second
}

func TestAFailedSyncAlsoFailsTheBatchThatWasPlannedOnIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, st := open(t)
		ctx, stopFollowing := context.WithCancel(t.Context())
		defer stopFollowing()
		var followed []string
		note := func(step Step) error {
			followed = append(followed, step.After.Table(bucket).(words)["n"])
			return ctx.Err()
		}
		go func() { _ = l.Follow(ctx, func(*Snapshot) error { return nil }, note) }()
		synctest.Wait()

		first, second := failUnder(t, l, st, errors.New("fsync failed"))
		if !errors.Is(first, ErrUnavailable) || !errors.Is(second, ErrUnavailable) {
			t.Errorf("the writes got %v and %v, want both to be unavailable", first, second)
		}
		if head, _ := st.Head(t.Context()); head.Revision != 0 || len(read(t, l)) > 0 {
			t.Errorf("the store is at revision %d, and a reader sees %v", head.Revision, read(t, l))
		}
		err := l.Write(t.Context(), increment)
		synctest.Wait()
		if err != nil || !slices.Equal(followed, []string{"1"}) {
			t.Errorf("the next write got %v, and a follower has seen %q; want only that write's 1", err, followed)
		}
	})
}

// A revocation must work on a full disk, whatever write came just before it.
func TestTheBatchAfterOneThatFoundNoRoomIsPlannedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, st := open(t)
		first, second := failUnder(t, l, st, store.ErrFull)
		if n := read(t, l)["n"]; !errors.Is(first, store.ErrFull) || second != nil || n != "1" {
			t.Errorf("the writes got %v and %v, and n is %q; want only the second, planned without the first", first, second, n)
		}
	})
}

func TestADryRunDoesNotWaitForTheWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := open(t)
		resume := make(chan struct{})
		defer close(resume)
		slow := func(s *Snapshot) ([]store.Op, error) {
			<-resume
			return increment(s)
		}
		go func() { _ = l.Write(t.Context(), slow) }()
		synctest.Wait()
		got, err := Apply(t.Context(), l, true, func(s *Snapshot) (string, []store.Op, error) {
			ops, err := increment(s)
			return string(ops[0].Value), ops, err
		})
		if got != "1" || err != nil || len(read(t, l)) > 0 {
			t.Errorf("got %q and %v, and the ledger has %v", got, err, read(t, l))
		}
	})
}

func TestMemoryFollowsTheStoreAfterACommitOfUnknownOutcome(t *testing.T) {
	l, st := open(t)
	st.wrapCommit = func(commit func() error) error { return errors.Join(commit(), errors.New("fsync failed")) }
	if err := l.Write(t.Context(), increment); !errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v, want ErrUnavailable", err)
	}
	if n := read(t, l)["n"]; n != "1" {
		t.Errorf("n is %q, but the store has 1", n)
	}
}

func TestAWriteThatLosesARaceIsCheckedAgain(t *testing.T) {
	l, st := open(t)
	plain := st.wrapCommit
	st.wrapCommit = func(commit func() error) error {
		st.wrapCommit = plain
		_, err := st.Store.Commit(t.Context(), store.Head{}, []store.Op{{Bucket: bucket, Key: "n", Value: []byte("41")}})
		return errors.Join(err, commit())
	}
	err := l.Write(t.Context(), increment)
	if err != nil || read(t, l)["n"] != "42" {
		t.Errorf("got %v and %v, want n to be 42", err, read(t, l))
	}
}

func TestAFollowerIsDroppedByTheWeightOfItsBacklog(t *testing.T) {
	for name, c := range map[string]struct {
		commits, bytes int
		isDropped      bool
	}{
		"small commits that fit": {maxBacklog / minWeight, 1, false},
		"one more":               {maxBacklog/minWeight + 1, 1, true},
		"a few large commits":    {33, 1 << 20, true},
		"one import of any size": {1, 2 * maxBacklog, false},
	} {
		l, _ := open(t, func(st store.Store) store.Store { return &memoryOnly{st} })
		started, resume, done := make(chan struct{}), make(chan struct{}), make(chan error)
		seen, errSawAll := 0, errors.New("it has seen every commit")
		go func() {
			done <- l.Follow(t.Context(),
				func(*Snapshot) error { close(started); <-resume; return nil },
				func(step Step) error {
					seen++
					if step.After.Head.Revision != uint64(seen) {
						return fmt.Errorf("step %d has the revision %d", seen, step.After.Head.Revision)
					}
					if seen == c.commits {
						return errSawAll
					}
					return nil
				})
		}()
		<-started
		var first weak.Pointer[Snapshot]
		for i := range c.commits {
			if err := l.Write(t.Context(), set("k", strings.Repeat("v", c.bytes))); err != nil {
				t.Fatal(err)
			}
			if i == 0 {
				first = weak.Make(l.Latest())
			}
		}
		runtime.GC()
		if c.isDropped && first.Value() != nil {
			t.Errorf("%s: the backlog stays in memory while the follower is blocked", name)
		}
		close(resume)
		if err := <-done; errors.Is(err, ErrDropped) != c.isDropped || errors.Is(err, errSawAll) == c.isDropped {
			t.Errorf("%s: got %v after %d steps", name, err, seen)
		}
	}
}

func TestLargeWritesDoNotShareOneCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, st := open(t)
		half := set("large", strings.Repeat("v", maxBatchBytes/2))
		err := errors.Join(writeInOneBatch(t, l, st, half, half, half, half)...)
		if revision := l.Latest().Head.Revision; err != nil || revision != 3 {
			t.Errorf("got the revision %d (%v), want 3", revision, err)
		}
	})
}

// fullStore has room only in its reserve, once it has taken one commit.
type fullStore struct{ store.Store }

func (f fullStore) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	if base.Revision > 0 && !store.MayUseReserve(ctx) {
		return store.Head{}, store.ErrFull
	}
	return f.Store.Commit(ctx, base, ops)
}

func TestOnlyAnUrgentWriteUsesTheReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, st := open(t, func(st store.Store) store.Store { return fullStore{st} })
		release := make(chan struct{})
		st.wrapCommit = func(commit func() error) error { <-release; return commit() }
		ordinary, urgent := t.Context(), store.WithReserve(t.Context())
		for i, ctx := range []context.Context{ordinary, ordinary, urgent, ordinary} {
			go func() { _ = l.Write(ctx, set(strconv.Itoa(i), "written")) }() // the content shows the outcome
			synctest.Wait()
		}
		close(release)
		synctest.Wait()
		if got := read(t, l); !maps.Equal(got, words{"0": "written", "2": "written"}) {
			t.Errorf("got %v", got)
		}
	})
}

// memoryOnly discards commits, so that a test with thousands of them does not wait for the disk.
type memoryOnly struct{ store.Store }

func (*memoryOnly) Commit(_ context.Context, base store.Head, _ []store.Op) (store.Head, error) {
	return base.Next(), nil
}

func (*memoryOnly) Since(context.Context, store.Head) ([]store.Commit, error) { return nil, nil }

// pausingStore lets a test act while the ledger is waiting for the store's head.
type pausingStore struct {
	store.Store
	duringHead func()
}

// Moved does not read p.Store, which the test replaces while the ledger runs.
func (*pausingStore) Moved() <-chan struct{} { return nil }

func (p *pausingStore) Head(ctx context.Context) (store.Head, error) {
	if during := p.duringHead; during != nil {
		p.duringHead = nil
		during()
	}
	return p.Store.Head(ctx)
}

// A daemon that was paused during a restore may still receive commits of the lost history after it resumes.
func TestAReadIgnoresCommitsThatARestoreHasUndone(t *testing.T) {
	paused := new(pausingStore)
	l, _ := open(t, func(st store.Store) store.Store { paused.Store = st; return paused })
	paused.duringHead = func() {
		for range 3 {
			if err := l.Write(t.Context(), set("history", "lost")); err != nil {
				t.Fatal(err)
			}
		}
		_, restored := open(t)
		ops, _ := set("history", "restored")(nil)
		if _, err := restored.Commit(t.Context(), store.Head{}, ops); err != nil {
			t.Fatal(err)
		}
		defer paused.Close()
		paused.Store = restored
	}
	if got := read(t, l)["history"]; got != "restored" {
		t.Errorf("read the %s history", got)
	}
}
