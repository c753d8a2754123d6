package install_test

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
	"github.com/muster-ccm/muster/store/etcd"
)

// An etcdServer has room for many stores.
type etcdServer struct {
	rig *rig.Rig
	url string
}

func startEtcd(t *testing.T) etcdServer {
	r, err := rig.New()
	fleettest.Must(t, err)
	t.Cleanup(func() { r.Close() })
	members, err := r.StartEtcd(t.Context(), 1, "--unsafe-no-fsync")
	fleettest.Must(t, err)
	return etcdServer{r, members[0].URL}
}

// A site is two replicas on one store in etcd.
type site struct {
	etcdServer
	t        *testing.T
	prefix   string
	replicas [2]*fleettest.Fleet
	// later is how far the replicas' clocks are ahead.
	later time.Duration
}

func (e etcdServer) newSite(t *testing.T) *site {
	s := &site{etcdServer: e, t: t, prefix: "/" + rand.Text()}
	t.Cleanup(s.stop)
	return s
}

func (s *site) openStore() store.Store {
	st, err := etcd.Open(s.t.Context(), etcd.Config{Endpoints: []string{s.url}, Prefix: s.prefix})
	fleettest.Must(s.t, err)
	return st
}

// start starts the replicas that do not run.
func (s *site) start() {
	for i := range s.replicas {
		if s.replicas[i] == nil {
			s.replicas[i] = fleettest.OpenOn(s.t, s.openStore())
		}
		s.replicas[i].Later = s.later
	}
}

func (s *site) stopReplica(i int) {
	if s.replicas[i] != nil {
		s.replicas[i].Close()
		s.replicas[i] = nil
	}
}

func (s *site) stop() {
	s.stopReplica(0)
	s.stopReplica(1)
}

func (s *site) takeBackup() []byte {
	reader, err := backup.Take(s.t.Context(), s.replicas[0].Store, nodes.Bucket)
	fleettest.Must(s.t, err)
	file, err := io.ReadAll(reader)
	fleettest.Must(s.t, err)
	return file
}

// restore runs muster restore, and moves the replicas to its store.
func (s *site) restore(file []byte) {
	s.stop()
	s.prefix = "/" + rand.Text()
	_, _, err := s.rig.NewDaemon().CLI(s.t.Context(), string(file), "restore", "-", "--etcd", s.url, "--etcd-prefix", s.prefix)
	fleettest.Must(s.t, err)
	s.start()
}

// A sample is the directory of what a released daemon has stored.
type sample string

func (name sample) read(t *testing.T, file string) []byte {
	content, err := os.ReadFile(filepath.Join(rig.Root(), "test", "e2e", "testdata", string(name), file))
	fleettest.Must(t, err)
	return content
}

type sampleRecord struct{ ID, Etag, State string }

// records returns what that daemon said of its records.
func (name sample) records(t *testing.T) []sampleRecord {
	var answers struct {
		List struct{ Instances []sampleRecord } `json:"/v1/instances?state=ACTIVE&state=RETIRED&state=PENDING"`
	}
	fleettest.Must(t, json.Unmarshal(name.read(t, "answers.json"), &answers))
	if len(answers.List.Instances) == 0 {
		t.Fatalf("%s has no records", name)
	}
	return answers.List.Instances
}

// migrate fills the site's empty store with a sample, in the sample's format, and migrates it there.
func (s *site) migrate(name sample) {
	ctx, path := s.t.Context(), filepath.Join(s.t.TempDir(), "db")
	fleettest.Must(s.t, os.WriteFile(path, name.read(s.t, "muster.db"), 0o600))
	old, err := bolt.Open(path)
	fleettest.Must(s.t, err)
	var entries []store.Op
	_, scanErr := old.Scan(ctx, store.Everything, func(op store.Op) error {
		entries = append(entries, store.Op{Bucket: op.Bucket, Key: op.Key, Value: bytes.Clone(op.Value)})
		return nil
	})
	format, err := old.Format(ctx)
	fleettest.Must(s.t, errors.Join(scanErr, err, old.Close()))

	head := store.Head{Revision: 1, Nonce: 1}
	numbers := []uint64{format, head.Revision, head.Nonce}
	if format > 1 {
		numbers = append(numbers, 0) // the parent's nonce
	}
	value, _ := binary.Append(nil, binary.BigEndian, numbers)
	client, err := clientv3.NewFromURL(s.url)
	fleettest.Must(s.t, err)
	_, err = client.Put(ctx, s.prefix+"/data/_head", string(value))
	fleettest.Must(s.t, errors.Join(err, client.Close()))

	st := s.openStore()
	defer st.Close()
	for batch := range slices.Chunk(entries, 50) {
		head, err = st.Commit(ctx, head, batch)
		fleettest.Must(s.t, err)
	}
	from, err := tables.Migrations.Store(ctx, st, func(uint64, store.Head, []store.Op) error { return nil })
	if err != nil || from == store.Format {
		s.t.Fatalf("%s was migrated from format %d (%v)", name, from, err)
	}
}

func TestTwoReplicasTogetherGiveTheScriptThreeTimes(t *testing.T) {
	t.Parallel()
	s := startEtcd(t).newSite(t)
	s.start()
	s.replicas[0].PutProfile(profile.Default, installer)
	for _, name := range []string{"n1", "n2", "n3", "n4"} {
		s.replicas[0].Seed("{'name':'" + name + "'}")
		var served atomic.Int32
		var requests sync.WaitGroup
		for i := range 24 {
			requests.Go(func() {
				answer, err := s.replicas[i%2].Installs.Boot(t.Context(), install.Request{Machine: name, File: "ipxe"})
				if err != nil {
					t.Error(err)
				} else if answer.Content != "" {
					served.Add(1)
				}
			})
		}
		requests.Wait()
		if served.Load() != 3 {
			t.Errorf("%s got its script %d times", name, served.Load())
		}
	}
}
