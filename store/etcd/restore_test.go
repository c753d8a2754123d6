package etcd

import (
	"errors"
	"fmt"
	"os"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/store"
)

// copyEtcd copies a member's data, and returns a function that puts the copy back.
func copyEtcd(t *testing.T, member *rig.EtcdMember) (restore func()) {
	saved := t.TempDir()
	restart := func(between func() error) {
		member.Kill()
		must(t, errors.Join(between(), member.Start(), member.AwaitHealthy(t.Context())))
	}
	restart(func() error { return os.CopyFS(saved, os.DirFS(member.DataDir)) })
	return func() {
		restart(func() error {
			return errors.Join(os.RemoveAll(member.DataDir), os.CopyFS(member.DataDir, os.DirFS(saved)))
		})
	}
}

// After a restore, etcd's revisions repeat. No store may mistake the new history for the lost one.
func TestEtcdRestoredFromACopy(t *testing.T) {
	member := startEtcd(t)
	follower := open(t, member.URL)
	commit(t, follower, "in the copy")
	restore := copyEtcd(t, member)
	lost := commit(t, follower, "lost")
	restore()

	writer := open(t, member.URL)
	head := commit(t, writer, "instead")
	if head.Revision != lost.Revision {
		t.Fatalf("revision %d was not repeated: %v", lost.Revision, head)
	}
	if _, err := follower.Commit(t.Context(), lost, put("k", "on the lost history")); err == nil {
		t.Error("a commit on the lost history succeeded")
	}
	if _, err := follower.Since(t.Context(), lost); !errors.Is(err, store.ErrGap) {
		t.Errorf("got %v, want ErrGap", err)
	}
	checkFollowsAgain(t, follower, writer)
}

// A follower's watch resumes at the revision where it stopped. If the restored etcd
// has passed that revision meanwhile, the next commit that it reports has another parent.
func TestACommitIsNeverAppliedOnAnotherParent(t *testing.T) {
	member := startEtcd(t)
	proxy := newFaultyProxy(t, member)
	writer, follower := open(t, member.URL), open(t, proxy.url)
	// Commit without the write lock. Each commit then uses exactly one etcd revision, so the two histories line up.
	commitOn := func(base store.Head, value string) (head store.Head) {
		must(t, rig.Await(t.Context(), func() (err error) {
			head, err = writer.Commit(t.Context(), base, put("k", value))
			return err
		}))
		return head
	}
	common := commitOn(store.Head{}, "in the copy")
	restore := copyEtcd(t, member)
	lost := commitOn(common, "lost")
	must(t, rig.Await(t.Context(), func() error { _, err := follower.Since(t.Context(), common); return err }))

	proxy.down.Store(true)
	restore()
	commitOn(commitOn(common, "instead"), "after that")
	proxy.down.Store(false)

	must(t, rig.Await(t.Context(), func() error { _, err := follower.Head(t.Context()); return err }))
	must(t, rig.Await(t.Context(), func() error {
		follower.log.mu.Lock()
		defer follower.log.mu.Unlock()
		if follower.log.last() == lost {
			return errors.New("the watch has not resumed")
		}
		return nil
	}))
	if commits, err := follower.Since(t.Context(), lost); !errors.Is(err, store.ErrGap) {
		t.Errorf("got %v, %v; want ErrGap", commits, err)
	}
	checkFollowsAgain(t, follower, writer)
}

// A scan reads all of its pages at one etcd revision. After a restore, that revision holds different data.
func TestAScanNeverMixesTwoHistories(t *testing.T) {
	member := startEtcd(t)
	s := open(t, member.URL)
	commit(t, s, "in the copy")
	restore := copyEtcd(t, member)
	commit(t, s, "lost")
	before, err := s.position(t.Context())
	must(t, err)
	restore()

	for range 3 {
		ops, err := s.readRanges(t.Context(), store.Everything, before.revision)
		if err := s.checkStillAt(t.Context(), before, err); !errors.Is(err, errPositionGone) {
			t.Errorf("got %q, %v", ops, err)
		}
		commit(t, open(t, member.URL), "instead")
	}
}

// A restored snapshot may show a process holding the write lock. That process finished its write long ago, and must
// not block the others.
func TestAWriteLockThatARestoreBringsBackIsReleased(t *testing.T) {
	member := startEtcd(t)
	idle := open(t, member.URL)
	commit(t, idle, "before the restore")
	idle.writeLock.localLock <- struct{}{} // waits until the lock has been released
	lease := idle.writeLock.session.Load().Lease()
	lockKey := fmt.Sprintf("%s/%x", idle.writeLock.prefix, lease)
	_, err := idle.client.Put(t.Context(), lockKey, "", clientv3.WithLease(lease))
	<-idle.writeLock.localLock
	must(t, err)
	commit(t, open(t, member.URL), "after the restore")
}
