package e2e

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var restoreSeed = flag.Uint64("restore-seed", 1, "decides after how many writes each step of an etcd restore comes")

// A replica is a daemon that reaches etcd through relays, so that it can be cut off.
type replica struct {
	*rig.Daemon
	relays []*rig.Relay
}

func (r replica) setCut(cut bool) {
	for _, relay := range r.relays {
		relay.SetCut(cut)
	}
}

func (w *world) startRelayedReplicas(etcd []*rig.EtcdMember, count int) []replica {
	replicas, args := make([]replica, count), make([][]string, count)
	for i := range replicas {
		for _, member := range etcd {
			relay, err := rig.StartRelay(strings.TrimPrefix(member.URL, "http://"))
			must(w, err)
			w.Cleanup(func() { relay.Close() })
			replicas[i].relays = append(replicas[i].relays, relay)
			args[i] = append(args[i], "--etcd", "http://"+relay.Addr().String())
		}
	}
	for i, daemon := range w.startReplicas(args...) {
		replicas[i].Daemon = daemon
	}
	return replicas
}

// snapshot saves a snapshot of etcd that has every write made before it was called.
func (w *world) snapshot(member *rig.EtcdMember) (file string) {
	c, err := clientv3.New(clientv3.Config{Endpoints: []string{member.URL}, Logger: zap.NewNop()})
	must(w, err)
	defer c.Close()
	_, err = c.Get(w.Context(), "any") // has this member catch up with the leader
	must(w, err)
	stream, err := c.Snapshot(w.Context())
	must(w, err)
	defer stream.Close()
	data, err := io.ReadAll(stream)
	must(w, err)
	file, err = w.rig.WriteFile("snapshot", data)
	must(w, err)
	return file
}

func (w *world) restoreEtcd(etcd []*rig.EtcdMember, snapshot string) {
	for _, member := range etcd {
		member.Kill()
	}
	for _, member := range etcd {
		must(w, member.Restore(snapshot))
		must(w, member.Start())
	}
}

// etcd is restored from a snapshot while one daemon runs, one is paused and one is cut
// off. Its revisions then repeat, and no daemon may build on what the restore has undone.
func TestHighAvailabilityThroughRestoresOfEtcd(t *testing.T) {
	t.Logf("-restore-seed=%d", *restoreSeed)
	random := rand.New(rand.NewPCG(*restoreSeed, 0))
	w := bare(t)
	etcd, err := w.rig.StartEtcd(t.Context(), 3)
	must(t, err)
	replicas := w.startRelayedReplicas(etcd, 3)

	ct := &contest{began: time.Now()}
	afterSomeWrites := func(most int32) {
		t.Helper()
		goal := ct.writes.Load() + 1 + random.Int32N(most)
		w.await(func() error { return unless(ct.writes.Load() >= goal, "the writes have stopped") })
	}
	for round := range replicas {
		running, paused, cutOff := replicas[round], replicas[(round+1)%3], replicas[(round+2)%3]
		ctx, stop := context.WithCancel(t.Context())
		var clients sync.WaitGroup
		t.Cleanup(clients.Wait)
		for who := range 6 { // each stays with one daemon, or all would end up waiting for the paused one
			own := w.connect(replicas[who%3].Daemon)
			clients.Go(func() { ct.compete(ctx, 10*round+who, own) })
		}

		var snapshot string
		afterSomeWrites(30)
		ct.during("snapshot", func() { snapshot = w.snapshot(etcd[random.IntN(3)]) })
		afterSomeWrites(30)
		paused.Signal(syscall.SIGSTOP)
		cutOff.setCut(true)
		ct.during("restore", func() { w.restoreEtcd(etcd, snapshot) })

		// The other two come back before or after etcd has reached the revision that they last saw.
		acknowledged := []string{w.registerThrough(running, round)}
		afterSomeWrites(100)
		paused.Signal(syscall.SIGCONT)
		acknowledged = append(acknowledged, w.registerThrough(paused, round))
		afterSomeWrites(100)
		cutOff.setCut(false)
		acknowledged = append(acknowledged, w.registerThrough(cutOff, round))
		afterSomeWrites(30)
		stop()
		clients.Wait()

		w.awaitAgreement(replicas, acknowledged)
	}
	ct.check(t)
}

// registerThrough returns the name of a new record, once a replica has acknowledged it.
func (w *world) registerThrough(r replica, round int) (name string) {
	name = fmt.Sprintf("after-%d-through-%d", round, r.PID())
	c := w.connect(r.Daemon)
	w.await(func() error {
		_, err := c.PutInstance(w.Context(), &musterv1.PutInstanceRequest{Ref: name, Instance: new(musterv1.Instance)})
		return err
	})
	return name
}

// awaitAgreement compares every replica with a new daemon, which knows only what is in etcd.
// It waits because a write whose client has hung up may still be made.
func (w *world) awaitAgreement(replicas []replica, names []string) {
	fresh := w.rig.NewDaemon(replicas[0].Args...)
	copyFile(w, replicas[0].TokenFile(), fresh.TokenFile())
	must(w, fresh.Start(w.Context()))
	defer fresh.Kill()

	list := func(d *rig.Daemon) string {
		stdout, _, err := d.CLI(w.Context(), "", "list", "--state", "all", "-o", "json")
		must(w, err)
		return stdout
	}
	var stored string
	w.await(func() error {
		stored = list(fresh)
		for i, r := range replicas {
			if list(r.Daemon) != stored {
				return fmt.Errorf("replica %d does not have what is in etcd", i)
			}
		}
		return nil
	})
	for _, name := range names {
		if !strings.Contains(stored, `"`+name+`"`) {
			w.Errorf("%s was acknowledged after the restore, and is gone", name)
		}
	}
}
