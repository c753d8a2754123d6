package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		path := filepath.Join(t.TempDir(), "muster.db")
		return func() (store.Store, error) { return Open(path) }
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var buckets = []store.Range{{Bucket: "large"}, {Bucket: "small"}}

// healthyFile creates a store with branch pages, overflow pages, free pages and an inline bucket. It returns the
// file's path, its bytes and a dump of its entries.
func healthyFile(t testing.TB) (path string, file []byte, entries string) {
	path = filepath.Join(t.TempDir(), "muster.db")
	s, err := Open(path)
	must(t, err)
	var head store.Head
	for round := range 4 {
		ops := []store.Op{
			{Bucket: "small", Key: "k", Value: []byte{byte(round)}},
			{Bucket: "large", Key: "overflow", Value: bytes.Repeat([]byte("o"), 2*os.Getpagesize())},
		}
		for i := range 40 {
			value := bytes.Repeat([]byte("v"), 150)
			ops = append(ops, store.Op{Bucket: "large", Key: fmt.Sprint(round, i), Value: value})
		}
		head, err = s.Commit(t.Context(), head, ops)
		must(t, err)
	}
	entries = dump(t, s)
	must(t, s.Close())
	file, err = os.ReadFile(path)
	must(t, err)
	return path, file, entries
}

func dump(t testing.TB, s *Store) string {
	var all strings.Builder
	_, err := s.Scan(t.Context(), buckets, func(op store.Op) error {
		fmt.Fprintf(&all, "%s/%s=%s\n", op.Bucket, op.Key, op.Value)
		return nil
	})
	must(t, err)
	return all.String()
}

// openError returns the error from opening the file. It checks that the error names the file, and that the attempt
// did not change the file.
func openError(t *testing.T, path string) error {
	t.Helper()
	before, err := os.ReadFile(path)
	must(t, err)
	s, refusal := Open(path)
	if refusal == nil {
		must(t, s.Close())
		t.Fatal("the file opened")
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
		t.Error("the file changed")
	}
	if !strings.Contains(refusal.Error(), path) {
		t.Errorf("%q does not name the file", refusal)
	}
	return refusal
}

func TestAFileInUseIsRefused(t *testing.T) {
	path, _, _ := healthyFile(t)
	for name, hold := range map[string]func() (interface{ Close() error }, error){
		"by muster":     func() (interface{ Close() error }, error) { return Open(path) },
		"by other tool": func() (interface{ Close() error }, error) { return bbolt.Open(path, 0o600, nil) },
	} {
		holder, err := hold()
		must(t, err)
		if err := openError(t, path); !errors.Is(err, ErrLocked) {
			t.Errorf("%s: %v, want ErrLocked", name, err)
		}
		must(t, holder.Close())
	}
}

func TestOtherFormatsAreRefused(t *testing.T) {
	tooNew := fmt.Sprint("has format ", store.Format+1)
	for want, edit := range map[string]func(*bbolt.Tx) error{
		tooNew:                   func(tx *bbolt.Tx) error { return writeNumber(tx, "format", store.Format+1) },
		"another program's file": func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte(metaBucket)) },
		"checksum":               func(tx *bbolt.Tx) error { return tx.Bucket([]byte("large")).Delete([]byte("overflow")) },
	} {
		path, _, _ := healthyFile(t)
		db, err := bbolt.Open(path, 0o600, nil)
		must(t, err)
		must(t, errors.Join(db.Update(edit), db.Close()))
		if err := openError(t, path); !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}

func TestDamageIsRefused(t *testing.T) {
	page := os.Getpagesize()
	for name, damage := range map[string]func([]byte) []byte{
		"empty":         func([]byte) []byte { return nil },
		"text":          func([]byte) []byte { return []byte("not a database\n") },
		"zeros":         func(f []byte) []byte { return make([]byte, len(f)) },
		"cut short":     func(f []byte) []byte { return f[:5*page] },
		"first header":  func(f []byte) []byte { f[40]++; return f },
		"second header": func(f []byte) []byte { f[page+40]++; return f },
		"a value":       func(f []byte) []byte { return bytes.ReplaceAll(f, []byte("ooo"), []byte("oOo")) },
		"all but the headers": func(f []byte) []byte {
			return append(f[:2*page], bytes.Repeat([]byte{0xff}, len(f)-2*page)...)
		},
		"a branch that leads to itself": func(f []byte) []byte {
			for id := 2; id < len(f)/page; id++ {
				if p := f[id*page:]; u16(p[8:]) == branchPage {
					binary.NativeEndian.PutUint64(p[pageHeaderSize+8:], uint64(id))
				}
			}
			return f
		},
	} {
		t.Run(name, func(t *testing.T) {
			path, file, _ := healthyFile(t)
			must(t, os.WriteFile(path, damage(file), 0o600))
			if err := openError(t, path); !errors.Is(err, ErrDamaged) {
				t.Errorf("got %v, want ErrDamaged", err)
			}
		})
	}
}

// With any one byte changed, Open must either refuse the file or return every entry intact.
func FuzzOneWrongByte(f *testing.F) {
	_, file, entries := healthyFile(f)
	random, page := rand.New(rand.NewPCG(1, 2)), os.Getpagesize()
	for range 400 { // the seeds change the start of a page, where its header and element list are
		f.Add(uint(random.IntN(24)*page+random.IntN(96)), byte(1+random.IntN(255)))
	}
	f.Fuzz(func(t *testing.T, offset uint, flip byte) {
		damaged := bytes.Clone(file)
		damaged[offset%uint(len(file))] ^= flip
		path := filepath.Join(t.TempDir(), "muster.db")
		must(t, os.WriteFile(path, damaged, 0o600))
		s, err := Open(path)
		if err != nil {
			_ = openError(t, path)
			return
		}
		defer s.Close()
		if dump(t, s) != entries {
			t.Error("the file opened with other entries")
		}
	})
}
