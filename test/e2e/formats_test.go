package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// Data that a released muster wrote opens, whole, in every later one. The files
// in testdata/format* are never rewritten; a new format adds a directory.
func TestOldFormatsKeepOpening(t *testing.T) {
	dirs, err := filepath.Glob(filepath.Join(rig.Root(), "test", "e2e", "testdata", "format*"))
	if must(t, err); len(dirs) == 0 {
		t.Fatal("there are no samples")
	}
	for _, dir := range dirs {
		w := withSample(t, dir)
		etcd, err := w.rig.StartEtcd(t.Context(), 1)
		must(t, err)
		backup, token := filepath.Join(dir, "muster.backup"), filepath.Join(dir, "admin.token")

		for _, w := range []*world{w, w.restored(backup, token), w.restored(backup, token, "--etcd", etcd[0].URL)} {
			w.answersAsIn(filepath.Join(dir, "answers.json"))
			w.run("set", "full", "--zone", "later", "--ca-file", filepath.Join(dir, "ca.crt"))
			w.run("add", "later")
		}
	}
}

// withSample starts a daemon on a copy of the database in dir.
func withSample(t *testing.T, dir string) *world {
	w := &world{TB: t, rig: newRig(t)}
	w.daemon = w.rig.NewDaemon()
	for _, file := range []string{"muster.db", "admin.token"} {
		copyFile(t, filepath.Join(dir, file), filepath.Join(w.daemon.DataDir, file))
	}
	must(t, w.daemon.Start(t.Context()))
	return w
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
