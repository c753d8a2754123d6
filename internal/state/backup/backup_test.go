package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) store.Store {
	st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	must(t, err)
	t.Cleanup(func() { st.Close() })
	return st
}

func backupOf(t *testing.T, bucket store.Bucket, entries int) []byte {
	st := open(t)
	var ops []store.Op
	for i := range entries {
		ops = append(ops, store.Op{Bucket: bucket, Key: fmt.Sprint(i), Value: []byte("v")})
	}
	_, err := st.Commit(t.Context(), store.Head{}, ops)
	must(t, err)
	return take(t, st)
}

func take(t *testing.T, st store.Store) []byte {
	reader, err := backup.Take(t.Context(), st)
	must(t, err)
	file, err := io.ReadAll(reader)
	must(t, err)
	return file
}

func TestAnyDamageIsRefused(t *testing.T) {
	file := backupOf(t, "things", 3)
	for i := range file {
		flipped := bytes.Clone(file)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{flipped, file[:i]} {
			if _, err := backup.Read(damaged, tables.Migrations, tables.All); err == nil {
				t.Fatalf("%q was accepted", damaged)
			}
		}
	}
	file[len(backup.Magic)] = store.Format + 1
	tooNew := fmt.Sprint("has format ", store.Format+1)
	for want, file := range map[string][]byte{tooNew: file, "not a record": backupOf(t, "instances", 1)} {
		if _, err := backup.Read(file, tables.Migrations, tables.All); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// small has little room in a commit, like etcd, and fails after a few.
type small struct {
	store.Store
	commits int
}

func (*small) Limits() store.Limits { return store.Limits{Ops: 4} }

func (s *small) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	if s.commits--; s.commits < 0 || len(ops) > 4 {
		return store.Head{}, errors.New("interrupted")
	}
	return s.Store.Commit(ctx, base, ops)
}

// Upgrade is only a commit, since the store is new.
func (s *small) Upgrade(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	return s.Commit(ctx, base, ops)
}

func TestAnInterruptedRestoreIsNotServedAndCanBeRunAgain(t *testing.T) {
	st := &small{open(t), 2}
	first, err := backup.Read(backupOf(t, "first", 20), tables.Migrations, tables.All)
	must(t, err)
	if first.Restore(t.Context(), st) == nil {
		t.Fatal("the restore was not interrupted")
	}
	if _, err := ledger.Open(t.Context(), st, slog.Default(), tables.All...); err == nil || !strings.Contains(err.Error(), "run muster restore again") {
		t.Errorf("a daemon would start with %v", err)
	}

	file := backupOf(t, "second", 10)
	second, err := backup.Read(file, tables.Migrations, tables.All)
	must(t, err)
	st.commits = 100
	must(t, second.Restore(t.Context(), st))
	if again := take(t, st); !bytes.Equal(again, file) {
		t.Errorf("the store holds %q, want %q", again, file)
	}
	if err := first.Restore(t.Context(), st); !errors.Is(err, backup.ErrNotEmpty) {
		t.Errorf("over a finished restore: %v", err)
	}
}
