package migrate

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
	"github.com/muster-ccm/muster/store/etcd"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// An opener opens the same storage each time that it is called.
type opener func() (store.Store, error)

func oldBolt(t *testing.T) opener {
	file, err := os.ReadFile(filepath.Join(rig.Root(), "test", "e2e", "testdata", "format1", "muster.db"))
	path := filepath.Join(t.TempDir(), "muster.db")
	must(t, errors.Join(err, os.WriteFile(path, file, 0o600)))
	return func() (store.Store, error) { return bolt.Open(path) }
}

// oldEtcd starts an etcd, and returns a function that makes a store of format 1 in it.
func oldEtcd(t *testing.T) func(*testing.T) opener {
	r, err := rig.New()
	must(t, err)
	t.Cleanup(func() { r.Close() })
	members, err := r.StartEtcd(t.Context(), 1)
	must(t, err)
	client, err := clientv3.NewFromURL(members[0].URL)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return func(t *testing.T) opener {
		config := etcd.Config{Endpoints: []string{members[0].URL}, Prefix: rand.Text()}
		head, _ := binary.Append(nil, binary.BigEndian, []uint64{1, 7, 12345})
		_, err := client.Put(t.Context(), config.Prefix+"/data/_head", string(head))
		must(t, err)
		return func() (store.Store, error) { return etcd.Open(t.Context(), config) }
	}
}

// renaming moves entries from bucket to bucket. With an interruptedStore that takes several commits.
var renaming = List{
	{To: 2, Steps: []Step{rename("old", "newer")}},
	{To: 3, Steps: []Step{rename("newer", "newest"), rename("newest", "last")}},
}

func rename(from, to store.Bucket) Step {
	return func(entries []store.Op) (ops []store.Op, _ error) {
		for _, e := range entries {
			if e.Bucket == from {
				ops = append(ops, store.Op{Bucket: to, Key: e.Key, Value: e.Value}, store.Op{Bucket: from, Key: e.Key})
			}
		}
		return ops, nil
	}
}

func entriesOf(t *testing.T, st store.Store) (entries []store.Op) {
	_, err := st.Scan(t.Context(), store.Everything, func(op store.Op) error {
		entries = append(entries, store.Op{Bucket: op.Bucket, Key: op.Key, Value: bytes.Clone(op.Value)})
		return nil
	})
	must(t, err)
	return entries
}

func addEntries(t *testing.T, st store.Store, from, to int) {
	var ops []store.Op
	for i := from; i < to; i++ {
		ops = append(ops, store.Op{Bucket: "old", Key: fmt.Sprint(i), Value: []byte("v")})
	}
	head, err := st.Head(t.Context())
	must(t, err)
	_, err = st.Commit(t.Context(), head, ops)
	must(t, err)
}

var errInterrupted = errors.New("interrupted")

// interruptedStore allows three ops in a commit, and fails just before or just after one of the commits. steps
// selects the point: 0 is before the first commit, 1 is after it, 2 is before the second, and so on.
type interruptedStore struct {
	store.Store
	steps int
}

func (*interruptedStore) Limits() store.Limits { return store.Limits{Ops: 3} }

func (s *interruptedStore) step(commit func() (store.Head, error)) (store.Head, error) {
	s.steps -= 2
	if s.steps == -2 {
		return store.Head{}, errInterrupted
	}
	head, err := commit()
	if s.steps == -1 {
		return store.Head{}, errInterrupted
	}
	return head, err
}

func (s *interruptedStore) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	return s.step(func() (store.Head, error) { return s.Store.Commit(ctx, base, ops) })
}

func (s *interruptedStore) Upgrade(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	return s.step(func() (store.Head, error) { return s.Store.Upgrade(ctx, base, ops) })
}

func TestAMigrationThatIsInterruptedAnywhereRunsAgainAndCompletes(t *testing.T) {
	for kind, fresh := range map[string]func(*testing.T) opener{"bbolt": oldBolt, "etcd": oldEtcd(t)} {
		t.Run(kind, func(t *testing.T) {
			steps := 0
			for interruptOnce(t, fresh(t), steps) {
				steps++
			}
			if steps != 10 {
				t.Errorf("it was interrupted at %d points, want before and after each of 5 commits", steps)
			}
		})
	}
}

// interruptOnce interrupts a migration at the given point, and checks that a second run completes it. It returns
// false if the migration finished before that point.
func interruptOnce(t *testing.T, open opener, steps int) bool {
	st, err := open()
	must(t, err)
	addEntries(t, st, 0, 2)
	before := entriesOf(t, st)
	saves := 0
	save := func(format uint64, _ store.Head, entries []store.Op) error {
		saves++
		if format != 1 || !cmp.Equal(before, entries) {
			t.Errorf("step %d: the backup has format %d, and entries %s", steps, format, cmp.Diff(before, entries))
		}
		return nil
	}
	want, err := renaming.Entries(1, before)
	must(t, err)
	if !slices.ContainsFunc(want, func(op store.Op) bool { return op.Bucket == "last" }) {
		t.Fatal("the last step has not seen the changes of those before it")
	}

	_, failure := renaming.Store(t.Context(), &interruptedStore{st, steps}, save)
	must(t, st.Close())
	st, err = open()
	must(t, err)
	defer st.Close()
	between := entriesOf(t, st)
	marked := slices.ContainsFunc(between, func(op store.Op) bool { return op.Bucket == Bucket })
	if !marked && !cmp.Equal(before, between) && !cmp.Equal(want, between) {
		t.Errorf("step %d: a daemon would serve a store that is half migrated", steps)
	}

	_, err = renaming.Store(t.Context(), st, save)
	must(t, err)
	format, err := st.Format(t.Context())
	if diff := cmp.Diff(want, entriesOf(t, st)); diff != "" || format != store.Format || saves == 0 {
		t.Errorf("step %d: format %d (%v), %d backups, entries %s", steps, format, err, saves, diff)
	}
	return errors.Is(failure, errInterrupted)
}

func TestAStoreIsLeftAsItIsIfTheBackupCannotBeSaved(t *testing.T) {
	st, err := oldBolt(t)()
	must(t, err)
	defer st.Close()
	before, full := entriesOf(t, st), errors.New("the disk is full")
	_, err = renaming.Store(t.Context(), st, func(uint64, store.Head, []store.Op) error { return full })
	format, _ := st.Format(t.Context())
	if !errors.Is(err, full) || format != 1 || !cmp.Equal(before, entriesOf(t, st)) {
		t.Errorf("got %v, and format %d", err, format)
	}
}

func TestAWriteDuringTheBackupIsInTheNextOne(t *testing.T) {
	st, err := oldEtcd(t)(t)()
	must(t, err)
	defer st.Close()
	var sizes []int
	_, err = renaming.Store(t.Context(), st, func(_ uint64, _ store.Head, entries []store.Op) error {
		sizes = append(sizes, len(entries))
		if len(sizes) == 1 {
			addEntries(t, st, 0, 1)
		}
		return nil
	})
	must(t, err)
	if !slices.Equal(sizes, []int{0, 1}) {
		t.Errorf("the backups had %v entries", sizes)
	}
}

func TestOfSeveralDaemonsThatStartAtOnceOneMigrates(t *testing.T) {
	open := oldEtcd(t)(t)
	var wg sync.WaitGroup
	from := make([]uint64, 3)
	for i := range from {
		st, err := open()
		must(t, err)
		defer st.Close()
		wg.Go(func() {
			var err error
			from[i], err = renaming.Store(t.Context(), st, func(uint64, store.Head, []store.Op) error { return nil })
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	slices.Sort(from)
	if !slices.Equal(from, []uint64{1, store.Format, store.Format}) {
		t.Errorf("they started from the formats %v", from)
	}
}
