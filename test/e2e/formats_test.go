package e2e

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
	"github.com/muster-ccm/muster/store/etcd"
)

// Data that a released muster wrote opens, whole, in every later one. The files
// in testdata/format* are never rewritten; a release with a new format adds a directory.
func TestOldFormatsKeepOpening(t *testing.T) {
	dirs, err := filepath.Glob(filepath.Join(rig.Root(), "test", "e2e", "testdata", "format*"))
	if must(t, err); len(dirs) == 0 {
		t.Fatal("there are no samples")
	}
	for _, dir := range dirs {
		w := withSample(t, dir)
		members, err := w.rig.StartEtcd(t.Context(), 1)
		must(t, err)
		backup, token := filepath.Join(dir, "muster.backup"), filepath.Join(dir, "admin.token")

		for _, w := range []*world{
			w, w.withSampleOnEtcd(dir, members[0]), w.restored(backup, token), w.restored(backup, token, "--etcd", members[0].URL),
		} {
			w.answersAsIn(filepath.Join(dir, "answers.json"))
			w.run("set", "full", "--zone", "later", "--ca-file", filepath.Join(dir, "ca.crt"))
			w.run("add", "later")
		}
	}
}

// The seed's digests in these stores are of no row that this muster reads. Format 1 may also lack a row's digest.
func TestAnUnchangedSeedRegistersNoPurgedMachineInAnOldStore(t *testing.T) {
	for sample, digests := range map[string][]string{"format1": {"# comment", "gone-1"}, "format2": {"gone-1", "gone-2"}} {
		w := &world{TB: t, rig: newRig(t)}
		w.daemon = w.rig.NewDaemon("--seed-inventory", filepath.Join(w.rig.Dir, "seed.csv"))
		var ops []store.Op
		for _, name := range digests {
			ops = append(ops, store.Op{Bucket: "seeds", Key: "instance/" + name, Value: make([]byte, 32)})
		}
		st := w.openSample(filepath.Join(rig.Root(), "test", "e2e", "testdata", sample))
		head, err := st.Head(t.Context())
		must(t, err)
		_, err = st.Commit(t.Context(), head, ops)
		must(t, errors.Join(err, st.Close()))

		for _, added := range []string{"", "", "added\n"} {
			w.writeFile("seed.csv", "name\n# comment\ngone-1\ngone-2\n"+added)
			must(t, w.daemon.Start(t.Context()))
			if names := w.run("list", "-o", "name"); strings.Contains(names, "gone") || !strings.Contains(names, added) {
				t.Errorf("%s has:\n%s", sample, names)
			}
			must(t, w.daemon.Stop())
		}
	}
}

// openSample copies the database in dir to the daemon's directory, and opens it. It keeps its format.
func (w *world) openSample(dir string) *bolt.Store {
	for _, file := range []string{"muster.db", "admin.token"} {
		copyFile(w, filepath.Join(dir, file), filepath.Join(w.daemon.DataDir, file))
	}
	st, err := bolt.Open(filepath.Join(w.daemon.DataDir, "muster.db"))
	must(w, err)
	return st
}

// withSample starts a daemon on a copy of the database in dir.
func withSample(t *testing.T, dir string) *world {
	w := &world{TB: t, rig: newRig(t)}
	w.daemon = w.rig.NewDaemon()
	must(t, w.openSample(dir).Close())
	must(t, w.daemon.Start(t.Context()))
	return w
}

// withSampleOnEtcd starts another daemon, on an etcd store that has the entries and the format of the database in dir.
func (w *world) withSampleOnEtcd(dir string, member *rig.EtcdMember) *world {
	const prefix = "/sample"
	ctx := w.Context()
	next := &world{TB: w.TB, rig: w.rig, daemon: w.rig.NewDaemon("--etcd", member.URL, "--etcd-prefix", prefix)}
	sample := next.openSample(dir)
	var entries []store.Op
	_, err := sample.Scan(ctx, store.Everything, func(op store.Op) error {
		entries = append(entries, store.Op{Bucket: op.Bucket, Key: op.Key, Value: bytes.Clone(op.Value)})
		return nil
	})
	must(w, err)
	format, err := sample.Format(ctx)
	must(w, errors.Join(err, sample.Close(), os.Remove(filepath.Join(next.daemon.DataDir, "muster.db"))))

	head := store.Head{Revision: 1, Nonce: 1}
	numbers := []uint64{format, head.Revision, head.Nonce}
	if format > 1 {
		numbers = append(numbers, 0) // the parent's nonce
	}
	value, err := binary.Append(nil, binary.BigEndian, numbers)
	must(w, err)
	client, err := clientv3.NewFromURL(member.URL)
	must(w, err)
	_, err = client.Put(ctx, prefix+"/data/_head", string(value))
	must(w, errors.Join(err, client.Close()))

	st, err := etcd.Open(ctx, etcd.Config{Endpoints: []string{member.URL}, Prefix: prefix})
	must(w, err)
	for batch := range slices.Chunk(entries, 50) {
		head, err = st.Commit(ctx, head, batch)
		must(w, err)
	}
	must(w, errors.Join(st.Close(), next.daemon.Start(ctx)))
	migration := fmt.Sprintf("from=%d to=%d", format, store.Format)
	if strings.Contains(next.daemon.Log(), migration) != (format < store.Format) {
		w.Errorf("only an earlier format should be migrated (%s), but the log is:\n%s", migration, next.daemon.Log())
	}
	return next
}

// answersAsIn checks the answers that a file gives for some GET routes.
func (w *world) answersAsIn(file string) {
	data, err := os.ReadFile(file)
	must(w, err)
	var answers map[string]any
	must(w, json.Unmarshal(data, &answers))
	for route, want := range answers {
		var got any
		must(w, json.Unmarshal([]byte(w.rest("GET", route, "")), &got))
		if !includes(got, want) {
			w.Errorf("%s with %q:\n got %v\nwant %v", route, w.daemon.Args, got, want)
		}
	}
}

// includes is equality, except that objects may have gained fields.
func includes(got, want any) bool {
	ok := true
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for key := range want {
			ok = ok && includes(object[key], want[key])
		}
	case []any:
		list, _ := got.([]any)
		ok = len(list) == len(want)
		for i := range want {
			ok = ok && includes(list[i], want[i])
		}
	default:
		ok = got == want
	}
	return ok
}
