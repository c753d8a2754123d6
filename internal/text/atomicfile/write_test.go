//go:build !windows

package atomicfile

import (
	"os"
	"path/filepath"
	"testing"
)

func TestASecretDoesNotInheritTheModeOfTheFileThatItReplaces(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	for _, mode := range []os.FileMode{0o644, 0o600} {
		if err := Write(path, []byte(mode.String()), mode); err != nil {
			t.Fatal(err)
		}
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		data, _ := os.ReadFile(path)
		entries, _ := os.ReadDir(dir)
		if info.Mode() != mode || string(data) != mode.String() || len(entries) != 1 {
			t.Errorf("wrote with %v, and found %v holding %q among %v", mode, info.Mode(), data, entries)
		}
	}
}

func TestAnErrorNamesTheFileAndNotTheTemporaryOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "file")
	err := Write(path, nil, 0o600)
	if want := "write " + path + ": no such file or directory"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
