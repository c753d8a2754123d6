package changelog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

const day = 24 * time.Hour

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A watched store has commits as small as etcd's. It counts the parts that are read, and can fail.
type watched struct {
	store.Store
	partsRead, commitsLeft int
}

func (*watched) Limits() store.Limits { return store.Limits{Ops: 127, Bytes: 5 << 18} }

func (w *watched) Scan(ctx context.Context, ranges []store.Range, visit func(store.Op) error) (store.Head, error) {
	return w.Store.Scan(ctx, ranges, func(op store.Op) error {
		if op.Bucket == partsBucket {
			w.partsRead++
		}
		return visit(op)
	})
}

func (w *watched) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	if w.commitsLeft == 0 {
		return store.Head{}, store.ErrFull
	}
	w.commitsLeft--
	return w.Store.Commit(ctx, base, ops)
}

type fixture struct {
	*testing.T
	*Trimmer
	store *watched
}

// open returns a log in which only the items named "pinned" outlive their changes.
func open(t *testing.T, limit Limit) *fixture {
	st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	must(t, err)
	f := &fixture{T: t, store: &watched{Store: st, commitsLeft: math.MaxInt}}
	f.start(limit)
	t.Cleanup(func() {
		f.Ledger.Close()
		st.Close()
	})
	return f
}

func (f *fixture) start(limit Limit) {
	l, err := ledger.Open(f.Context(), f.store, slog.New(slog.DiscardHandler), Schemas...)
	must(f.T, err)
	f.Trimmer = &Trimmer{Ledger: l, Retention: DefaultRetention, Limit: limit, Outlives: func(_ *ledger.Snapshot, item Item) *musterv1.ChangeItem {
		if item.Name != "pinned" {
			return nil
		}
		return item.ChangeItem
	}}
}

func (f *fixture) restart() {
	f.Ledger.Close()
	f.start(f.Limit)
	f.pass(0)
}

func (f *fixture) pass(elapsed time.Duration) {
	f.Helper()
	must(f.T, f.Trim(f.Context(), elapsed))
}

// write makes many writes of one item each, in few commits.
func (f *fixture) write(n int, item *musterv1.ChangeItem, header func(i int) *musterv1.Change) {
	f.Helper()
	for first := 0; first < n; first += 60 {
		must(f.T, f.Ledger.Write(f.Context(), func(s *ledger.Snapshot) ([]store.Op, error) {
			w := Writer{end: stateOf(s).end}
			for i := first; i < min(n, first+60); i++ {
				w.Add(header(i), Item{ChangeItem: item})
			}
			return w.Finish()
		}))
	}
}

var subnet = &musterv1.ChangeItem{Kind: "subnet"}

func by(actor string) func(int) *musterv1.Change {
	return func(i int) *musterv1.Change {
		return &musterv1.Change{Id: fmt.Sprint(actor, "-", i), Actor: actor, Time: timestamppb.Now()}
	}
}

// stored counts each owner's parts. It checks that the accounts and both indexes agree with them.
func (f *fixture) stored() (parts map[owner]int, bytes int64) {
	f.Helper()
	all, err := readParts(f.Context(), f.Ledger, store.Range{Bucket: partsBucket})
	must(f.T, err)
	f.checkIndex(all)
	parts, weights, ids := map[owner]int{}, map[owner]int64{}, map[string]bool{}
	for _, p := range all {
		parts[p.owner()]++
		bytes += p.weight
		if p.Number <= stateOf(f.Ledger.Latest()).checkpoint.Counted {
			weights[p.owner()] += p.weight
		}
		if !p.isHistory() {
			ids[p.idKey()] = true
		}
	}
	r, booked, indexed := round{Trimmer: f.Trimmer}, map[owner]int64{}, map[string]bool{}
	must(f.T, r.readAccounts(f.Context()))
	for o, a := range r.accounts {
		booked[o] = a.Bytes
	}
	must(f.T, f.Ledger.Scan(f.Context(), []store.Range{{Bucket: idsBucket}}, func(op store.Op) error {
		indexed[op.Key] = true
		return nil
	}))
	if !maps.Equal(booked, weights) || !maps.Equal(indexed, ids) {
		f.Fatalf("the accounts are %v for parts of %v, and the index has %d of %d parts", booked, weights, len(indexed), len(ids))
	}
	return parts, bytes
}

func (f *fixture) has(o owner, want int) {
	f.Helper()
	if parts, _ := f.stored(); parts[o] != want {
		f.Fatalf("%v has %d parts, want %d", o, parts[o], want)
	}
}

func (f *fixture) isWithin(limit int64) {
	f.Helper()
	if _, bytes := f.stored(); bytes > limit || bytes < limit/2 {
		f.Fatalf("the log has %d bytes, want somewhat less than %d", bytes, limit)
	}
}

func TestAnIdleLogIsNeitherReadNorWritten(t *testing.T) {
	f := open(t, Limit{})
	f.pass(1000 * day)
	if head := f.Ledger.Latest().Head; head.Revision != 0 {
		t.Fatalf("an empty store has become %v", head)
	}
	f.write(100, subnet, by("alice"))
	f.pass(time.Hour)
	f.store.partsRead, f.store.commitsLeft = 0, 0
	f.restart()
	f.pass(100 * day)
	if f.store.partsRead > 0 {
		t.Errorf("%d parts were read", f.store.partsRead)
	}
}

func TestAFloodPushesOutOnlyItsOwnTokenAndClass(t *testing.T) {
	f := open(t, Limit{Each: 20_000, All: 80_000})
	f.write(5, subnet, by("alice"))
	for kind := range classOfKind {
		f.write(2, &musterv1.ChangeItem{Kind: kind}, by("flood"))
	}
	f.write(500, subnet, by("flood"))
	f.pass(time.Hour)
	f.has(owner{ordinary, "alice"}, 5)
	for c, want := range map[class]int{credentials: 4, profiles: 2, powerCommands: 2, restores: 2} {
		f.has(owner{c, "flood"}, want)
	}
	f.isWithin(25_000)
	found, err := Find(t.Context(), f.Ledger, "flood-100", "flood-499")
	if err != nil || len(found) != 1 || found["flood-499"][0].Partial {
		t.Errorf("the log has %v (%v), want the whole of the newest", found, err)
	}
}

func TestManyTokensFitIntoTheLogAndTheSmallLoseNothing(t *testing.T) {
	f := open(t, Limit{Each: 20_000, All: 400_000})
	f.write(3, subnet, by("alice"))
	f.write(3000, subnet, func(i int) *musterv1.Change { return by(fmt.Sprint("token", i%300))(i) })
	f.pass(time.Hour)
	f.has(owner{ordinary, "alice"}, 3)
	f.isWithin(400_000)
}

func TestAReusedIDDoesNotGrowTheLog(t *testing.T) {
	f := open(t, Limit{Each: 20_000, All: 80_000})
	for range 3 {
		f.write(200, subnet, func(int) *musterv1.Change { return by("cron")(0) })
		f.pass(time.Hour)
		f.isWithin(20_000)
		found, err := Find(t.Context(), f.Ledger, "cron-0")
		if err != nil || !found["cron-0"][0].Partial {
			t.Fatalf("the change is not known to be partial (%v)", err)
		}
	}
}

func TestAnIDBelongsToOneTokenForADay(t *testing.T) {
	f := open(t, Limit{})
	f.write(1, subnet, by("alice"))
	for _, c := range []struct {
		actor, id string
		later     time.Duration
		want      string
	}{
		{"alice", "alice-0", time.Hour, "<nil>"}, {"bob", "alice-", 0, "<nil>"},
		{"bob", "alice-0", 0, "another caller"}, {"alice", "alice-0", 2 * day, "more than a day ago"},
	} {
		err := CheckID(t.Context(), f.Ledger, auth.Caller{Name: c.actor, ChangeID: c.id}, time.Now().Add(c.later))
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v gives %v", c, err)
		}
	}
}

func TestAChangeAgesWithTheTimeThatPassesAndNotWithTheDate(t *testing.T) {
	f := open(t, Limit{})
	for _, wrong := range []time.Duration{-5000 * day, 0, 100 * day, 5000 * day} {
		f.write(1, subnet, func(int) *musterv1.Change {
			return &musterv1.Change{Id: wrong.String(), Actor: "early", Time: timestamppb.New(time.Now().Add(wrong))}
		})
	}
	f.pass(time.Hour)
	f.pass(300 * day)
	f.write(1, subnet, by("late"))
	f.pass(0)
	f.restart()
	f.pass(99 * day)
	f.has(owner{ordinary, "early"}, 4)
	f.pass(5 * day)
	f.has(owner{ordinary, "early"}, 0)
	f.has(owner{ordinary, "late"}, 1)
	f.pass(300 * day)
	f.has(owner{ordinary, "late"}, 0)
}

func TestAReaderMeetsEveryPartSinceATimeThoughTheClockHasGoneBack(t *testing.T) {
	f := open(t, Limit{})
	longAgo := func(i int) *musterv1.Change {
		return &musterv1.Change{Id: fmt.Sprint(i), Time: &timestamppb.Timestamp{Seconds: 1}}
	}
	f.write(2000, subnet, longAgo)
	f.write(1, subnet, by("alice"))
	f.write(600, subnet, longAgo)
	next := uint64(2601)
	for parts, err := range NewestFirst(t.Context(), f.Ledger, f.Ledger.Latest(), math.MaxUint64, Query{Since: time.Now().Add(-day)}) {
		must(t, err)
		for _, p := range parts {
			if p.Number != next {
				t.Fatalf("got the part %d, want %d", p.Number, next)
			}
			next--
		}
	}
	if next > 2000 || next < 1500 {
		t.Errorf("it stopped at the part %d, want soon after 2001", next)
	}
}

func TestWhatOutlivesTheLogGoesOnceNoRecordNeedsIt(t *testing.T) {
	f := open(t, Limit{Each: 20_000, All: 20_000})
	pinned := &musterv1.ChangeItem{Name: "pinned"}
	f.write(2, pinned, by("alice"))
	f.pass(time.Hour)
	f.pass(500 * day)
	f.write(500, pinned, by("flood"))
	f.pass(time.Hour)
	if parts, _ := f.stored(); parts[owner{history, "flood"}]+parts[owner{ordinary, "flood"}] != 500 {
		t.Errorf("the log has %v, and has lost what a record needs", parts)
	}

	needs := f.Outlives
	f.Outlives = func(s *ledger.Snapshot, item Item) *musterv1.ChangeItem {
		if item.Position.part() > 2 && item.Position.part() <= 502 { // the flood's records have been purged
			return nil
		}
		return needs(s, item)
	}
	f.write(300, pinned, by("later"))
	f.pass(time.Hour)
	f.has(owner{history, "alice"}, 2)
	f.has(owner{history, "flood"}, 0)
}

func TestATrimMayStopAfterAnyCommit(t *testing.T) {
	f := open(t, Limit{Each: 20_000, All: 40_000})
	f.write(600, &musterv1.ChangeItem{Name: "pinned"}, func(i int) *musterv1.Change { return by(fmt.Sprint("token", i%150))(i / 300) })
	stops := 0
	for f.store.commitsLeft = 1; errors.Is(f.Trim(t.Context(), time.Hour), store.ErrFull); f.store.commitsLeft = 1 {
		f.stored()
		stops++
	}
	parts, _ := f.stored()
	inLog := 0
	for o, n := range parts {
		if o.class != history {
			inLog += n
		}
	}
	if inLog*int(weightOf(nil)) > 40_000 {
		t.Errorf("%d parts are still in the log", inLog)
	}
	if stops < 10 {
		t.Errorf("it stopped only %d times", stops)
	}
}

func TestOnlyOneDaemonTrimsAtATime(t *testing.T) {
	f := open(t, Limit{Each: 20_000, All: 80_000})
	f.write(300, subnet, by("flood"))
	other := *f.Trimmer
	other.Outlives = func(*ledger.Snapshot, Item) *musterv1.ChangeItem {
		f.pass(time.Hour)
		return nil
	}
	if err := other.Trim(t.Context(), time.Hour); !errors.Is(err, errOvertaken) {
		t.Errorf("the slower one got %v", err)
	}
	f.isWithin(20_000)
}
