package etcd

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster-ccm/muster/store"
)

// noise cannot be compressed.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func expectKept(t *testing.T, s *Store, want []byte) {
	t.Helper()
	if got, err := s.KeptBackup(t.Context()); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("the backup has %d bytes (%v), want %d", len(got), err, len(want))
	}
}

func TestAKeptBackupIsLargerThanARequestAndNoPartOfTheStore(t *testing.T) {
	ctx, url := t.Context(), startEtcd(t).URL
	s, other := open(t, url), open(t, url)
	head, file := commit(t, s, "before"), noise(4<<20)
	must(t, s.KeepBackup(ctx, head, file))
	expectKept(t, other, file)

	before, err := s.position(ctx)
	must(t, err)
	must(t, s.KeepBackup(ctx, head, file))
	if after, _ := s.position(ctx); after.committed != before.committed {
		t.Error("keeping a backup has moved the head")
	}
	parts, err := s.get(ctx, s.kept, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	must(t, err)
	for _, part := range parts.Kvs {
		if part.Version != 1 {
			t.Errorf("keeping the same backup again has rewritten %s", part.Key)
		}
	}

	commit(t, s, "after")
	if commits, err := other.Since(ctx, head); err != nil || len(commits) != 1 || len(commits[0].Ops) != 1 {
		t.Errorf("another daemon gets %d commits (%v), want one of one op", len(commits), err)
	}
	_, err = other.Scan(ctx, store.Everything, func(op store.Op) error {
		if op.Bucket != "b" {
			t.Errorf("a scan finds %s/%s", op.Bucket, op.Key)
		}
		return nil
	})
	must(t, err)

	_, err = s.client.Delete(ctx, string(parts.Kvs[len(parts.Kvs)-1].Key))
	must(t, err)
	if _, err := s.KeptBackup(ctx); err == nil || !strings.Contains(err.Error(), "not whole") {
		t.Errorf("without its last part: %v", err)
	}
	must(t, s.DeleteKeptBackup(ctx))
	if _, err := s.KeptBackup(ctx); !errors.Is(err, ErrNoBackup) {
		t.Errorf("after deleting it: %v", err)
	}
}

func TestOnlyADaemonAtTheHeadReplacesTheKeptBackup(t *testing.T) {
	s := open(t, startEtcd(t).URL)
	stale := commit(t, s, "first")
	head := commit(t, s, "second")
	for _, file := range [][]byte{noise(1 << 20), []byte("a"), []byte("b"), []byte("c"), []byte("d")} {
		must(t, s.KeepBackup(t.Context(), head, file))
		if err := s.KeepBackup(t.Context(), stale, []byte("late")); !errors.Is(err, store.ErrConflict) {
			t.Errorf("a late daemon got %v", err)
		}
		expectKept(t, s, file)
	}
}

func TestABackupThatWouldFillEtcdIsRefused(t *testing.T) {
	s := open(t, startEtcd(t, "--quota-backend-bytes", "2097152").URL)
	err := s.KeepBackup(t.Context(), commit(t, s, "before"), noise(3<<20))
	if !errors.Is(err, store.ErrFull) || !strings.Contains(err.Error(), "--quota-backend-bytes") {
		t.Errorf("got %v", err)
	}
	commit(t, s, "etcd still takes writes")
}
