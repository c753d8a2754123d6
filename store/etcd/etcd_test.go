package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startEtcd runs a real member with etcd's default limits.
func startEtcd(t *testing.T, args ...string) *rig.EtcdMember {
	r, err := rig.New()
	must(t, err)
	t.Cleanup(func() { r.Close() })
	members, err := r.StartEtcd(t.Context(), 1, args...)
	must(t, err)
	return members[0]
}

func open(t *testing.T, url string) *Store {
	s, err := Open(t.Context(), Config{Endpoints: []string{url}})
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func put(key, value string) []store.Op {
	return []store.Op{{Bucket: "b", Key: key, Value: []byte(value)}}
}

// write commits as a daemon does, while holding the write lock.
func write(ctx context.Context, s *Store, ops []store.Op) (store.Head, error) {
	release, err := s.Turn(ctx)
	if err != nil {
		return store.Head{}, err
	}
	defer release()
	head, err := s.Head(ctx)
	if err != nil {
		return head, err
	}
	return s.Commit(ctx, head, ops)
}

func commit(t *testing.T, s *Store, value string) store.Head {
	t.Helper()
	head, err := write(t.Context(), s, put("k", value))
	must(t, err)
	return head
}

func TestConformance(t *testing.T) {
	member := startEtcd(t)
	storetest.Run(t, func(*testing.T) storetest.Opener {
		// The longest prefix leaves the least room under etcd's limits.
		config := Config{Endpoints: []string{member.URL}, Prefix: rand.Text() + strings.Repeat("x", maxPrefix-27)}
		return func() (store.Store, error) { return Open(t.Context(), config) }
	})
}

// With the write lock no commit conflicts, and each process can replay the others' commits.
func TestProcessesTakeTurnsAndFollowEachOther(t *testing.T) {
	member := startEtcd(t)
	follower := open(t, member.URL)
	<-follower.Moved() // Open signals once
	var wg sync.WaitGroup
	for i := range 3 {
		s := open(t, member.URL)
		wg.Go(func() {
			for range 20 {
				if _, err := write(t.Context(), s, put(fmt.Sprint(i), "v")); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	<-follower.Moved()
	if commits, err := follower.Since(t.Context(), store.Head{}); err != nil || len(commits) != 60 {
		t.Errorf("got %d commits (%v), want 60", len(commits), err)
	}
}

// A faultyProxy is a TCP proxy to etcd that a test can break.
type faultyProxy struct {
	url string
	// While down is true, the proxy closes a connection as soon as etcd sends on it.
	down atomic.Bool
	// loseReplyTo makes the proxy forward one request that contains this text, drop the reply, and close the connection.
	loseReplyTo atomic.Pointer[string]
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func newFaultyProxy(t *testing.T, member *rig.EtcdMember) *faultyProxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	proxy := &faultyProxy{url: "http://" + listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", strings.TrimPrefix(member.URL, "http://")); err == nil {
				go proxy.relay(client, server)
			}
		}
	}()
	return proxy
}

func (proxy *faultyProxy) relay(client, server net.Conn) {
	var dropReplies atomic.Bool
	go func() {
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			if text := proxy.loseReplyTo.Load(); text != nil && strings.Contains(string(p), *text) {
				proxy.loseReplyTo.Store(nil)
				dropReplies.Store(true)
			}
			return server.Write(p)
		}), client)
		server.Close()
	}()
	_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
		switch {
		// A watch event for the head shows that etcd has applied the request.
		case proxy.down.Load() || dropReplies.Load() && strings.Contains(string(p), "_head"):
			return 0, io.ErrClosedPipe
		case dropReplies.Load():
			return len(p), nil
		}
		return client.Write(p)
	}), server)
	client.Close()
}

// Otherwise a successful create would be retried, and refused as a duplicate.
func TestACommitWhoseReplyIsLostSucceedsOnce(t *testing.T) {
	proxy := newFaultyProxy(t, startEtcd(t))
	s := open(t, proxy.url)
	commit(t, s, "first")
	proxy.loseReplyTo.Store(new("unanswered"))
	head := commit(t, s, "unanswered")
	if head.Revision != 2 || proxy.loseReplyTo.Load() != nil {
		t.Errorf("the head is %v, or no reply was lost", head)
	}
}

// checkFollowsAgain checks that a store which has reloaded gets later commits without a gap.
func checkFollowsAgain(t *testing.T, follower, writer *Store) {
	t.Helper()
	must(t, rig.Await(t.Context(), func() error {
		base, err := follower.Scan(t.Context(), store.Everything, func(store.Op) error { return nil })
		if err != nil {
			return err
		}
		head := commit(t, writer, "later")
		if commits, err := follower.Since(t.Context(), base); len(commits) != 1 || commits[0].Head != head {
			return fmt.Errorf("got %v, %w", commits, err)
		}
		return nil
	}))
}

func TestCompaction(t *testing.T) {
	member := startEtcd(t)
	proxy := newFaultyProxy(t, member)
	writer, follower := open(t, member.URL), open(t, proxy.url)
	base := commit(t, writer, "seen")
	_, err := follower.Since(t.Context(), store.Head{})
	must(t, err)

	proxy.down.Store(true)
	commit(t, writer, "missed")
	commit(t, writer, "missed too")
	at, err := writer.position(t.Context())
	must(t, err)
	_, err = writer.client.Compact(t.Context(), at.revision)
	must(t, err)
	proxy.down.Store(false)

	must(t, rig.Await(t.Context(), func() error { _, err := follower.Head(t.Context()); return err }))
	if commits, err := follower.Since(t.Context(), base); !errors.Is(err, store.ErrGap) {
		t.Errorf("got %v, %v; want ErrGap", commits, err)
	}
	checkFollowsAgain(t, follower, writer)
}

func TestAScanOfALargeStoreVisitsEarlyAndNeverStartsAgain(t *testing.T) {
	s := open(t, startEtcd(t).URL)
	const commits, perCommit = 20, 100
	for i := range commits {
		var ops []store.Op
		for j := range perCommit {
			ops = append(ops, put(fmt.Sprintf("%02d-%02d", i, j), strings.Repeat("v", 10_000))...)
		}
		_, err := write(t.Context(), s, ops)
		must(t, err)
	}
	var keys []string
	_, err := s.Scan(t.Context(), store.Everything, func(op store.Op) error {
		keys = append(keys, op.Key)
		return nil
	})
	if err != nil || len(slices.Compact(keys)) != commits*perCommit || !slices.IsSorted(keys) {
		t.Fatalf("the scan has visited %d keys (%v)", len(keys), err)
	}

	compact := sync.OnceFunc(func() {
		moved, err := s.client.Put(t.Context(), "another program's", "")
		must(t, err)
		_, err = s.client.Compact(t.Context(), moved.Header.Revision)
		must(t, err)
	})
	_, err = s.Scan(t.Context(), store.Everything, func(store.Op) error {
		compact()
		return nil
	})
	if !errors.Is(err, errPositionGone) {
		t.Errorf("a scan that etcd is compacted under gives %v", err)
	}
}

func TestAFullEtcdFailsWritesAndServesReads(t *testing.T) {
	s := open(t, startEtcd(t, "--quota-backend-bytes", fmt.Sprint(2<<20)).URL)
	var written store.Head
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		var head store.Head
		head, err = write(t.Context(), s, put("k", strings.Repeat("v", 200<<10)))
		if err == nil {
			written = head
		}
	}
	_, again := write(t.Context(), s, put("k", "v"))
	head, readErr := s.Head(t.Context())
	if !errors.Is(err, store.ErrFull) || !errors.Is(again, store.ErrFull) || readErr != nil || head != written {
		t.Errorf("writes: %v, then %v; the head is %v (%v), want %v", err, again, head, readErr, written)
	}
}

func TestOpenRefusesWhatItWouldMisread(t *testing.T) {
	member := startEtcd(t)
	client := open(t, member.URL).client
	tooNew := fmt.Sprint("has format ", store.Format+1)
	for key, want := range map[string]string{"/newer/data/_head": tooNew, "/other/data/x": "another program's"} {
		_, err := client.Put(t.Context(), key, encodeNumbers(store.Format+1))
		must(t, err)
		_, err = Open(t.Context(), Config{Endpoints: []string{member.URL}, Prefix: key[:6]})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	_, err := Open(t.Context(), Config{Endpoints: []string{"http://" + rig.FreeAddress()}})
	if err == nil || !strings.Contains(err.Error(), "connection refused") {
		t.Errorf("without etcd: %v", err)
	}
}
