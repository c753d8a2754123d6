package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// connect returns an administrator's client of some daemons, with the first one's CA and token.
func (w *world) connect(daemons ...*rig.Daemon) *client.Client { return w.connectAs("", daemons...) }

func (w *world) connectAs(secret string, daemons ...*rig.Daemon) *client.Client {
	w.Helper()
	config := client.Config{CAFile: w.daemon.CAFile(), Token: secret}
	if secret == "" {
		config.TokenFile = w.daemon.TokenFile()
	}
	for _, d := range daemons {
		config.Servers = append(config.Servers, d.GRPCAddr)
	}
	c, err := client.New(config)
	must(w, err)
	w.Cleanup(func() { c.Close() })
	return c
}

// Every acknowledged write is there after kill -9, and the file is sound.
func TestKillDuringWrites(t *testing.T) {
	t.Parallel()
	const rounds, writers = 20, 16
	w := withDaemon(t)
	var acknowledged sync.Map // name → the last zone that was acknowledged; later ones sort after it
	for round := range rounds {
		c := w.connect(w.daemon)
		var count atomic.Int32
		var wg sync.WaitGroup
		killAt := 20 + rand.Int32N(200)
		for writer := range writers {
			wg.Go(func() {
				for i := 0; ; i++ { // a create, then two updates, and so on
					name, zone := fmt.Sprintf("r%d-w%d-n%d", round, writer, i/3), fmt.Sprint("z", i%3)
					if _, err := c.PutInstance(t.Context(), &musterv1.PutInstanceRequest{Ref: name, Instance: &musterv1.Instance{Zone: zone}}); err != nil {
						return
					}
					acknowledged.Store(name, zone)
					if count.Add(1) == killAt {
						w.daemon.Kill()
					}
				}
			})
		}
		wg.Wait()
		c.Close()
		if count.Load() < killAt {
			t.Fatalf("round %d: the writes failed before the kill", round)
		}

		db, err := bbolt.Open(filepath.Join(w.daemon.DataDir, "muster.db"), 0, &bbolt.Options{ReadOnly: true})
		must(t, err)
		must(t, db.View(func(tx *bbolt.Tx) error {
			for problem := range tx.Check() {
				t.Errorf("round %d: %v", round, problem)
			}
			return nil
		}))
		must(t, db.Close())

		must(t, w.daemon.Start(t.Context()))
		stored := map[string]string{}
		c = w.connect(w.daemon)
		for in, err := range c.Instances(t.Context(), nil) {
			must(t, err)
			stored[in.Name] = in.Zone
		}
		c.Close()
		for name, zone := range acknowledged.Range {
			if got := stored[name.(string)]; got < zone.(string) {
				t.Fatalf("round %d: %s is in zone %q, though %s was acknowledged", round, name, got, zone)
			}
		}
		if round == rounds-1 {
			t.Logf("%d records survived %d kills", len(stored), rounds)
		}
	}
}

// contents returns all that the API shows: records in every state, their history, and tokens without their last use.
func (w *world) contents() string {
	w.Helper()
	all := w.run("list", "--state", "all", "-o", "json") + w.run("token", "list", "-o", "json")
	all = regexp.MustCompile(`"lastUseTime": .*`).ReplaceAllString(all, "")
	for _, id := range regexp.MustCompile(`"id": "(.*)"`).FindAllStringSubmatch(all, -1) {
		all += w.rest("GET", "/v1/instances/"+id[1]+"/history", "")
	}
	return all
}

// restored returns a world whose daemon, with those flags, has started from a backup.
func (w *world) restored(backup, adminToken string, args ...string) *world {
	w.Helper()
	next := &world{TB: w.TB, rig: w.rig, daemon: w.rig.NewDaemon(args...)}
	next.run(append([]string{"restore", backup}, args...)...)
	copyFile(w, adminToken, next.daemon.TokenFile())
	must(w, next.daemon.Start(w.Context()))
	next.run("token", "resume", "--all")
	return next
}

func copyFile(t testing.TB, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	must(t, err)
	must(t, os.MkdirAll(filepath.Dir(to), 0o700))
	must(t, os.WriteFile(to, data, 0o600))
}

// A backup moves everything from bbolt to etcd and back, and the same clients go on working.
func TestBackupAndRestoreBetweenStores(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	for i := range 150 { // more than one of etcd's transactions holds
		w.register(`{"name": "n%d", "labels": {"i": "%[1]d"}, "addresses": [{"address": "192.0.2.%[1]d"}]}`, i+1)
	}
	w.run("set", "n1", "n2", "--zone", "a")
	w.run("retire", "n2")
	w.run("power", "n3", "--report", "off")
	viewer, err := w.rig.WriteFile("viewer", []byte(w.run("token", "create", "--role", "viewer", "-o", "cloud-config")))
	must(t, err)
	want := w.contents()
	etcd, err := w.rig.StartEtcd(t.Context(), 1)
	must(t, err)

	for _, args := range [][]string{{"--etcd", etcd[0].URL, "--etcd-prefix", "/fleet"}, nil} {
		backup := filepath.Join(t.TempDir(), "backup")
		w.run("backup", backup)
		w = w.restored(backup, w.daemon.TokenFile(), args...)
		if got := w.contents(); got != want {
			t.Errorf("restored with %q:\n%s\nwant:\n%s", args, got, want)
		}
		w.run("get", "n1", "--config", viewer, "--servers", w.daemon.GRPCAddr)
	}
}

// The timer's service makes a backup that restores, and thins out the earlier ones however old they are.
func TestBackupUnit(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	unit, err := os.ReadFile(filepath.Join(rig.Root(), "deploy", "systemd", "muster-backup.service"))
	must(t, err)
	dir := t.TempDir()
	for day := range 28 {
		must(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("muster-200102%02dT000000Z.backup", day+1)), nil, 0o600))
	}

	args := regexp.MustCompile(`(?m)^ExecStart=/usr/bin/muster (.*)$`).FindStringSubmatch(string(unit))[1]
	w.run(strings.Fields(strings.ReplaceAll(args, "${STATE_DIRECTORY}", dir))...)
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	if len(files) != 24 {
		t.Fatalf("the directory holds %v", files)
	}
	w.run("restore", "--dry-run", files[23])
}
