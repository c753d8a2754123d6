package bolt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-ccm/muster/store"
)

func commitOne(t *testing.T, s *Store) error {
	head, err := s.Head(t.Context())
	must(t, err)
	_, err = s.Commit(t.Context(), head, []store.Op{{Bucket: "other", Key: "k", Value: []byte("v")}})
	return err
}

// Otherwise the commit would be acknowledged, and then be missing after a restart.
func TestACommitFailsIfTheFileIsNoLongerTheOneThatWasOpened(t *testing.T) {
	for _, c := range []struct {
		name     string
		change   func(path string, older []byte) error
		want     string
		readable bool
	}{
		{"deleted", func(path string, _ []byte) error { return os.Remove(path) }, "was deleted", true},
		{"its directory deleted", func(path string, _ []byte) error {
			return os.RemoveAll(filepath.Dir(path))
		}, "was deleted", true},
		{"replaced by a rename", func(path string, older []byte) error {
			return errors.Join(os.WriteFile(path+".copy", older, 0o600), os.Rename(path+".copy", path))
		}, "was replaced", true},
		{"overwritten by a copy", func(path string, older []byte) error {
			return os.WriteFile(path, older, 0o600)
		}, "was overwritten", false},
		{"emptied", func(path string, _ []byte) error { return os.Truncate(path, 0) }, "was overwritten", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			path, older, entries := healthyFile(t)
			s, err := Open(path)
			must(t, err)
			defer s.Close()
			must(t, errors.Join(commitOne(t, s), s.Check()))

			must(t, c.change(path, older))
			left, _ := os.ReadFile(path)
			for _, err := range []error{commitOne(t, s), commitOne(t, s), s.Check()} {
				if err == nil || !strings.Contains(err.Error(), path+" "+c.want) {
					t.Errorf("got %v, want %q", err, c.want)
				}
			}
			if now, _ := os.ReadFile(path); string(now) != string(left) {
				t.Error("the store changed the file at the path")
			}
			// The user saves the data with a backup. So a scan must either return the right entries or fail.
			if c.readable && dump(t, s) != entries {
				t.Error("the entries can no longer be read")
			}
			_, err = s.Scan(t.Context(), buckets, func(store.Op) error { return nil })
			if !c.readable && err == nil {
				t.Error("another file's entries were read")
			}
		})
	}
}

func TestCommitsResumeWhenTheFileIsMovedBack(t *testing.T) {
	path, _, _ := healthyFile(t)
	s, err := Open(path)
	must(t, err)
	defer s.Close()
	must(t, os.Rename(path, path+".away"))
	if err := commitOne(t, s); err == nil {
		t.Error("a commit succeeded while the file was away")
	}
	must(t, os.Rename(path+".away", path))
	must(t, errors.Join(commitOne(t, s), s.Check()))
}

// chmod cannot make the file unwritable for root. So the test swaps the file descriptor for a read-only one, and
// lowers the limit on open files so that the store cannot open the file again.
func TestReadsGoOnWhileTheFileIsUnwritable(t *testing.T) {
	path, _, entries := healthyFile(t)
	s, err := Open(path)
	must(t, err)
	defer s.Close()
	readOnly, err := os.Open(path)
	must(t, err)
	must(t, errors.Join(syscall.Dup3(int(readOnly.Fd()), int(s.file.Fd()), syscall.O_CLOEXEC), readOnly.Close()))

	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	first, second := commitOne(t, s), commitOne(t, s)
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	if first == nil || second == nil {
		t.Fatalf("the commits gave %v and %v", first, second)
	}
	if dump(t, s) != entries {
		t.Error("the entries have changed")
	}
	must(t, errors.Join(s.Check(), commitOne(t, s)))
}

// A limit on the size of files stands for a full disk.
func TestAFullStoreSaysSoAndKeepsRoomForUrgentCommits(t *testing.T) {
	path, _, _ := healthyFile(t)
	s, err := Open(path)
	must(t, err)
	defer s.Close()
	number := 0
	commit := func(ctx context.Context, size int) error {
		head, err := s.Head(ctx)
		must(t, err)
		number++
		_, err = s.Commit(ctx, head, []store.Op{{Bucket: "other", Key: fmt.Sprintf("%09d", number), Value: make([]byte, size)}})
		return err
	}
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 32 << 20, Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }()

	if err := commit(t.Context(), 30<<20); !errors.Is(err, store.ErrFull) {
		t.Fatalf("a commit that cannot fit gives %v", err)
	}
	if info, err := os.Stat(path); err != nil || info.Size() > 16<<20 {
		t.Fatalf("the file has kept the room that it took for that commit (%v)", err)
	}
	for size := 1 << 20; size >= 256; size /= 4 {
		for err = nil; err == nil; {
			err = commit(t.Context(), size)
		}
	}
	if !errors.Is(err, store.ErrFull) || !errors.Is(s.Check(), store.ErrFull) {
		t.Fatalf("a commit gives %v, and the check %v", err, s.Check())
	}
	for range 50 {
		must(t, commit(store.WithReserve(t.Context()), 500))
	}
	if err := commit(t.Context(), 1); !errors.Is(err, store.ErrFull) {
		t.Errorf("an ordinary commit gives %v", err)
	}
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, errors.Join(s.Check(), commit(t.Context(), 1), s.Close(), verify(path)))
}
