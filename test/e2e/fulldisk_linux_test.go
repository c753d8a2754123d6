package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// On a full disk writes fail clearly, reads and backups go on, and writes resume when there is room.
func TestFullDisk(t *testing.T) {
	if !inNamespaces(t, "cmd/muster") {
		return
	}
	w, disk := bare(t), "/var/lib"
	setUp(t, "mount -t tmpfs -o size=2m none "+disk)
	w.daemon = w.rig.NewDaemon()
	w.daemon.DataDir = filepath.Join(disk, "muster")
	must(t, w.daemon.Start(t.Context()))
	w.register(`{"name": "before"}`)
	w.run("token", "create", "leaver", "--role", "editor")

	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk is not full: %v", err)
	}
	var err error
	written := 1
	for ; written < 1000; written++ { // the file has a few free pages to use up
		if _, err = w.daemon.REST(t.Context(), "POST", "/v1/instances", fmt.Sprintf(`{"name": "n%d"}`, written)); err != nil {
			break
		}
	}
	if message := fmt.Sprint(err); !strings.Contains(message, "507") || !strings.Contains(message, "no space left on device") || !strings.Contains(message, "nothing was written") {
		t.Fatalf("got %v", err)
	}

	intact := func() {
		t.Helper()
		if got := strings.Count(w.run("list"), "Active"); got != written {
			t.Errorf("there are %d records, but %d were acknowledged", got, written)
		}
	}
	intact()
	w.run("backup", filepath.Join(w.rig.Dir, "backup"))
	w.daemon.Kill()
	must(t, w.daemon.Start(t.Context()))
	intact()

	big := fmt.Sprintf(`{"name": "after", "labels": {"a": %q}, "hardware": {"serial": %q}}`, strings.Repeat("a", 63), strings.Repeat("s", 512))
	if _, err := w.daemon.REST(t.Context(), "POST", "/v1/instances", big); err == nil {
		t.Fatal("a write succeeded on a full disk")
	}
	w.run("token", "revoke", "leaver")
	if _, err := w.daemon.REST(t.Context(), "GET", "/readyz", ""); !strings.Contains(fmt.Sprint(err), "is full") {
		t.Errorf("/readyz gives %v", err)
	}
	must(t, os.Remove(filler))
	w.rest("GET", "/readyz", "")
	w.rest("POST", "/v1/instances", big)
	written++
	intact()
}
