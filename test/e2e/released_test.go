package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// releasedCommit is the last release, whose own programs these tests build and run. Earlier ones need only samples.
const releasedCommit = "035c9b6"

func lastRelease(t *testing.T) rig.Release {
	release, err := rig.BuildRelease(releasedCommit)
	must(t, err)
	return release
}

const seededSecret = "muster_AAAAAAAAAAAAAAAAAAAAAAAAAA"

const releasedSeed = "- {name: seeded, addresses: [192.0.2.200]}\n- {name: purged, addresses: [192.0.2.201], notes: old}\n"

// An oldStore is what a released daemon has written, and what it has answered about that.
type oldStore struct {
	seedArgs    []string
	answers     map[string]any // by route
	ca          string
	viewerToken string // a cloud-config
}

// startReleased starts a released daemon, and has it store some of everything.
func (w *world) startReleased(release rig.Release, args ...string) oldStore {
	seedInventory := filepath.Join(w.TempDir(), "seed.yaml")
	must(w, os.WriteFile(seedInventory, []byte(releasedSeed), 0o600))
	seedTokens, err := w.rig.WriteFile("tokens", []byte("tokens: [{name: seeded, role: viewer, secret: "+seededSecret+"}]"))
	must(w, err)
	old := oldStore{seedArgs: []string{"--seed-inventory", seedInventory, "--seed-tokens", seedTokens}}
	w.daemon = w.rig.NewDaemon(append(args, old.seedArgs...)...)
	w.daemon.Program = release.Muster
	must(w, w.daemon.Start(w.Context()))

	for i := range 150 { // more than one of etcd's transactions holds
		w.register(`{"name": "n%d", "addresses": [{"address": "192.0.2.%[1]d"}]}`, i+1)
	}
	w.register(`{"name": "full", "aliases": ["other"], "cluster": "prod", "region": "r", "zone": "z", "rack": "k", "instanceType": "t",
		"hardware": {"systemUuid": "4c4c4544-0042-3510-8054-b4c04f564433", "serial": "S1", "macs": ["00:00:5e:00:53:01"]},
		"labels": {"a": "b"}, "taints": [{"key": "c", "effect": "NoSchedule"}], "providerId": "k3s://full",
		"bmc": {"url": "redfish://192.0.2.250"}, "bootProfile": "worker", "source": "sheet"}`)
	w.rest("POST", "/v1/instances:enroll", `{"name": "enrolled", "hardware": {"serial": "S2"}}`)
	w.rest("PUT", "/v1/bootProfiles/worker", `{"userData": "#cloud-config\n", "networkConfig": "version: 2\n"}`)
	w.run("set", "full", "--zone", "later")
	w.run("power", "full", "--report", "off")
	w.run("retire", "n2")
	_, err = w.muster("name,zone,labels,notes\ngit-1,a,team=db,spare\ngit-2,b,,\n", "import", "-", "--source", "git", "--replace")
	must(w, err)
	w.run("set", "git-1", "--label", "by=hand", "--variable", "disk=sda")
	w.run("maintenance", "start", "git-2", "--reason", "new disk")
	w.run("subnet", "set", "r12", "--cidr", "192.0.2.0/24")
	w.run("pool", "set", "gpu", "--cluster", "prod", "--allocatable", "cpu=64,memory=500Gi")
	w.rest("PUT", "/v1/addressPools/lan", `{"ranges": ["198.51.100.0/28"], "clusters": ["prod"]}`)
	w.run("address", "reserve", "198.51.100.3", "--cluster", "prod", "--note", "control plane")
	// Only the seed's digests keep the next start from undoing these two.
	w.run("retire", "purged")
	w.rest("POST", "/v1/instances/purged:purge", "")
	w.run("token", "revoke", "seeded")
	old.viewerToken, err = w.rig.WriteFile("viewer", []byte(w.run("token", "create", "--role", "viewer", "--cluster", "prod", "-o", "cloud-config")))
	must(w, err)

	old.answers = w.recordsAndChanges()
	for _, route := range []string{
		"/v1/tokens", "/v1/bootProfiles", "/v1/bootProfiles/worker", "/v1/instances/git-1", "/v1/subnets", "/v1/addresses",
	} {
		old.answers[route] = w.getJSON(route)
	}
	for _, token := range old.answers["/v1/tokens"].(map[string]any)["tokens"].([]any) {
		delete(token.(map[string]any), "lastUseTime") // these tests go on using them
	}
	old.ca = w.read(w.daemon.CAFile())
	return old
}

const allChanges = "/v1/changes?pageSize=1000"

// recordsAndChanges returns the answers about every record, history and change, by route.
func (w *world) recordsAndChanges() map[string]any {
	answers := map[string]any{}
	for _, list := range []struct{ route, field, routeOfOne string }{
		{"/v1/instances?state=ACTIVE&state=PENDING&state=RETIRED&pageSize=1000", "instances", "/v1/instances/%s/history"},
		{allChanges, "changes", "/v1/changes/%s"},
	} {
		answers[list.route] = w.getJSON(list.route)
		for _, one := range answers[list.route].(map[string]any)[list.field].([]any) {
			route := fmt.Sprintf(list.routeOfOne, one.(map[string]any)["id"])
			answers[route] = w.getJSON(route)
		}
	}
	return answers
}

func (w *world) answersAs(answers map[string]any) {
	w.Helper()
	for route, want := range answers {
		got := w.getJSON(route)
		if route == allChanges { // a restore adds itself to the log, and so does resuming its tokens
			list := got.(map[string]any)
			list["changes"] = slices.DeleteFunc(list["changes"].([]any), func(c any) bool {
				change := c.(map[string]any)
				return change["actor"] == "muster restore" || strings.HasPrefix(change["summary"].(string), "resumed the token")
			})
		}
		if !includes(got, want) {
			w.Errorf("%s:\n got %v\nwant %v", route, got, want)
		}
	}
}

func TestTheSamplesReadAsInTheLastRelease(t *testing.T) {
	for _, sample := range []string{"format1", "format2"} {
		dir := filepath.Join(rig.Root(), "test", "e2e", "testdata", sample)
		old := &world{TB: t, rig: newRig(t)}
		old.daemon = old.rig.NewDaemon()
		old.daemon.Program = lastRelease(t).Muster
		must(t, old.openSample(dir).Close())
		must(t, old.daemon.Start(t.Context()))
		answers := old.recordsAndChanges()
		delete(answers, allChanges) // the release lists no change that is more than 90 days old
		withSample(t, dir).answersAs(answers)
	}
}

func (w *world) getJSON(route string) (answer any) {
	w.Helper()
	must(w, json.Unmarshal([]byte(w.rest("GET", route, "")), &answer))
	return answer
}

func (w *world) read(file string) string {
	w.Helper()
	data, err := os.ReadFile(file)
	must(w, err)
	return string(data)
}

// hasAllOf checks that the world's daemon has lost and changed nothing.
func (w *world) hasAllOf(old oldStore) {
	w.Helper()
	w.answersAs(old.answers)
	if w.read(w.daemon.CAFile()) != old.ca {
		w.Error("the CA has changed")
	}
	// A restore pauses the pools, so their answers differ.
	w.rest("GET", "/v1/machinePools/gpu", "")
	w.rest("GET", "/v1/addressPools/lan", "")
	w.run("get", "full", "--config", old.viewerToken, "--servers", w.daemon.GRPCAddr)
}

// backupBeforeMigration returns the backup that the daemon has saved, and has named in its log.
func (w *world) backupBeforeMigration() string {
	w.Helper()
	files, err := filepath.Glob(filepath.Join(w.daemon.DataDir, "format2-*.backup"))
	must(w, err)
	if len(files) != 1 || !strings.Contains(w.daemon.Log(), files[0]) {
		w.Fatalf("the backups are %q, and the log is:\n%s", files, w.daemon.Log())
	}
	return files[0]
}

// takeMigrationBackup moves the backup from etcd into a file.
func (w *world) takeMigrationBackup(etcdArgs []string) string {
	w.Helper()
	flags := strings.Join(etcdArgs, " ")
	w.shell("muster migration-backup save before.backup " + flags)
	w.shell("muster migration-backup delete " + flags)
	if _, err := w.tryShell("muster migration-backup save before.backup " + flags); !strings.Contains(fmt.Sprint(err), "has no backup") {
		w.Errorf("after deleting the backup: %v", err)
	}
	return filepath.Join(w.rig.Dir, "before.backup")
}

func TestAReleasedStoreOpensWholeAndThereIsAWayBack(t *testing.T) {
	release := lastRelease(t)
	for _, kind := range []string{"bbolt", "etcd"} {
		t.Run(kind, func(t *testing.T) {
			w := &world{TB: t, rig: newRig(t)}
			storeArgs := func(string) []string { return nil }
			if kind == "etcd" {
				etcd, err := w.rig.StartEtcd(t.Context(), 1)
				must(t, err)
				storeArgs = func(prefix string) []string { return []string{"--etcd", etcd[0].URL, "--etcd-prefix", prefix} }
			}
			old := w.startReleased(release, storeArgs("/muster")...)
			must(t, w.daemon.Stop())

			w.daemon.Program = ""
			must(t, w.daemon.Start(t.Context()))
			w.hasAllOf(old)
			w.run("add", "after-the-upgrade")
			w.run("undo", w.getJSON("/v1/changes?machine=full").(map[string]any)["changes"].([]any)[1].(map[string]any)["id"].(string))
			if zone := w.getJSON("/v1/instances/full").(map[string]any)["zone"]; zone != "z" {
				t.Errorf("the undo of an old change has left the zone %v", zone)
			}
			backup := w.backupBeforeMigration()
			must(t, w.daemon.Stop())

			w.daemon.Program = release.Muster
			if err := w.daemon.Start(t.Context()); !strings.Contains(fmt.Sprint(err), "format") {
				t.Errorf("the released daemon, on the migrated store: %v", err)
			}
			if kind == "etcd" { // a pod's files end with it
				must(t, os.Remove(backup))
				backup = w.takeMigrationBackup(storeArgs("/muster"))
			}
			back := &world{TB: t, rig: w.rig, daemon: w.rig.NewDaemon(append(storeArgs("/muster/back"), old.seedArgs...)...)}
			back.daemon.Program = release.Muster
			back.run(append([]string{"restore", backup}, storeArgs("/muster/back")...)...)
			copyFile(t, w.daemon.TokenFile(), back.daemon.TokenFile())
			must(t, back.daemon.Start(t.Context()))
			back.hasAllOf(old)
		})
	}
}

func TestAfterAnUpgradeASeedRegistersOnlyNewAndChangedRows(t *testing.T) {
	w := &world{TB: t, rig: newRig(t)}
	old := w.startReleased(lastRelease(t))
	w.daemon.Program = ""
	namesWith := func(seed string) string {
		must(t, w.daemon.Stop())
		must(t, os.WriteFile(old.seedArgs[1], []byte(seed), 0o600))
		must(t, w.daemon.Start(t.Context()))
		return w.run("list", "-o", "name")
	}
	for _, start := range []string{"first", "second"} {
		if names := namesWith(releasedSeed + "- {name: added}\n"); strings.Contains(names, "purged") || !strings.Contains(names, "added") {
			t.Errorf("after the %s start, there are:\n%s", start, names)
		}
	}
	if names := namesWith("- {name: purged, zone: other}\n"); !strings.Contains(names, "purged") {
		t.Errorf("a changed row was not registered:\n%s", names)
	}
}

func TestAReleasedBackupOpensWhole(t *testing.T) {
	release := lastRelease(t)
	w := &world{TB: t, rig: newRig(t)}
	old := w.startReleased(release)
	w.run("backup", "backup")
	etcd, err := w.rig.StartEtcd(t.Context(), 1)
	must(t, err)
	for _, args := range [][]string{nil, {"--etcd", etcd[0].URL}} {
		restored := w.restored("backup", w.daemon.TokenFile(), args...)
		must(t, restored.daemon.Stop())
		restored.daemon.Args = append(args, old.seedArgs...)
		must(t, restored.daemon.Start(t.Context()))
		restored.hasAllOf(old)
		if last := restored.run("history", "--limit", "2"); !strings.Contains(last, "restored the backup backup") {
			t.Errorf("the log ends with:\n%s", last)
		}
	}
}

func TestAReleasedDaemonWritesNothingOnAMigratedEtcd(t *testing.T) {
	release := lastRelease(t)
	w := &world{TB: t, rig: newRig(t)}
	etcd, err := w.rig.StartEtcd(t.Context(), 1)
	must(t, err)
	old := w.startReleased(release, "--etcd", etcd[0].URL)
	released := w.daemon

	// It is being written to while the new daemon migrates.
	acknowledged := make(chan []string)
	go func() {
		var names []string
		for {
			name := fmt.Sprint("meanwhile-", len(names))
			if _, err := released.REST(t.Context(), "PUT", "/v1/instances/"+name, "{}"); err != nil {
				acknowledged <- names
				return
			}
			names = append(names, name)
		}
	}()
	w.daemon = w.rig.NewDaemon("--etcd", etcd[0].URL)
	copyFile(t, released.TokenFile(), w.daemon.TokenFile())
	must(t, w.daemon.Start(t.Context()))
	backup := w.read(w.takeMigrationBackup([]string{"--etcd", etcd[0].URL}))
	if backup != w.read(w.backupBeforeMigration()) {
		t.Error("the backup in etcd differs from the file")
	}
	for _, name := range <-acknowledged {
		w.rest("GET", "/v1/instances/"+name, "")
		if !strings.Contains(backup, name) {
			t.Errorf("the backup lacks %s", name)
		}
	}
	w.run("get", "full", "--config", old.viewerToken, "--servers", w.daemon.GRPCAddr)

	w.run("add", "after-the-upgrade")
	must(t, w.daemon.Stop()) // or it might store a token's last use meanwhile
	before := w.etcdData(etcd[0])
	for _, request := range [][3]string{
		{"PUT", "/v1/instances/late", "{}"}, {"DELETE", "/v1/instances/n1"}, {"POST", "/v1/tokens", `{"role": "admin"}`},
		{"DELETE", "/v1/bootProfiles/worker"}, {"GET", "/v1/instances/n1"}, {"GET", "/readyz"},
	} {
		if _, err := released.REST(t.Context(), request[0], request[1], request[2]); !strings.Contains(fmt.Sprint(err), "503") {
			t.Errorf("%s got %v", request, err)
		}
	}
	if w.etcdData(etcd[0]) != before {
		t.Error("the released daemon has written to etcd")
	}
}

// etcdData describes etcd's keys and their revisions, other than those with which daemons take turns.
func (w *world) etcdData(member *rig.EtcdMember) string {
	c, err := clientv3.New(clientv3.Config{Endpoints: []string{member.URL}, Logger: zap.NewNop()})
	must(w, err)
	defer c.Close()
	all, err := c.Get(w.Context(), "/", clientv3.WithPrefix())
	must(w, err)
	var keys strings.Builder
	for _, kv := range all.Kvs {
		if kv.Lease == 0 {
			fmt.Fprintf(&keys, "%q %d\n", kv.Key, kv.ModRevision)
		}
	}
	return keys.String()
}
