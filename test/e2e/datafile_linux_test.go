package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// The daemon acknowledges no write that a restart would lose, and its records can still be rescued.
func TestADatabaseThatGoesAwayUnderTheDaemon(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(t *testing.T, database string){
		"deleted": func(t *testing.T, database string) { must(t, os.RemoveAll(filepath.Dir(database))) },
		"replaced": func(t *testing.T, database string) {
			copyFile(t, database, database+".copy")
			must(t, os.Rename(database+".copy", database))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := withDaemon(t)
			w.register(`{"name": "before"}`)
			config, err := w.rig.WriteFile("config", []byte(w.run("token", "create", "--role", "admin", "-o", "cloud-config")))
			must(t, err)
			token := filepath.Join(t.TempDir(), "admin.token")
			copyFile(t, w.daemon.TokenFile(), token)
			remove(t, filepath.Join(w.daemon.DataDir, "muster.db"))

			client := []string{"--config", config, "--servers", w.daemon.GRPCAddr}
			if output, err := w.muster("", append(client, "add", "after")...); err == nil || !strings.Contains(output, "muster.db") {
				t.Errorf("a write got %v: %s", err, output)
			}
			if _, err := w.daemon.REST(t.Context(), "GET", "/readyz", ""); !strings.Contains(fmt.Sprint(err), "503") || !strings.Contains(err.Error(), name) {
				t.Errorf("/readyz: %v", err)
			}
			w.await(func() error { return unless(strings.Contains(w.daemon.Log(), name), "the log does not say why") })

			w.run(append(client, "backup", "rescued")...)
			w.restored("rescued", token).run("get", "before")
		})
	}
}

func TestRunningOutOfFileDescriptorsIsLogged(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	const limit = 40
	must(t, unix.Prlimit(w.daemon.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	var connections []net.Conn
	for range limit {
		connection, err := net.Dial("tcp", w.daemon.GRPCAddr)
		must(t, err)
		connections = append(connections, connection)
	}
	w.await(func() error {
		log := w.daemon.Log()
		return unless(strings.Contains(log, "cannot accept connections") && strings.Contains(log, "accept4: too many open files"), "nothing is logged")
	})
	for _, connection := range connections {
		must(t, connection.Close())
	}
	w.await(func() error { _, err := w.muster("", "list"); return err })
}
