package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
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

// write commits as a daemon does, in its turn.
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

// With turns nobody loses a race, and each process can replay the others' commits.
func TestProcessesTakeTurnsAndFollowEachOther(t *testing.T) {
	member := startEtcd(t)
	follower := open(t, member.URL)
	<-follower.Moved() // from opening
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

// A link is a network path to etcd that a test can break.
type link struct {
	url string
	// down closes each connection at its next bytes. loseReplyTo does so, once, after passing on a request with that text.
	down        atomic.Bool
	loseReplyTo atomic.Pointer[string]
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func newLink(t *testing.T, member *rig.EtcdMember) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	l := &link{url: "http://" + listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", strings.TrimPrefix(member.URL, "http://")); err == nil {
				go l.relay(client, server)
			}
		}
	}()
	return l
}

func (l *link) relay(client, server net.Conn) {
	var deaf atomic.Bool
	go func() {
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			if text := l.loseReplyTo.Load(); text != nil && strings.Contains(string(p), *text) {
				l.loseReplyTo.Store(nil)
				deaf.Store(true)
			}
			return server.Write(p)
		}), client)
		server.Close()
	}()
	_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
		switch {
		case l.down.Load() || deaf.Load() && strings.Contains(string(p), "_head"): // the watch shows that it was applied
			return 0, io.ErrClosedPipe
		case deaf.Load():
			return len(p), nil
		}
		return client.Write(p)
	}), server)
	client.Close()
}

// Otherwise a successful create would be retried, and refused as a duplicate.
func TestACommitWhoseReplyIsLostSucceedsOnce(t *testing.T) {
	l := newLink(t, startEtcd(t))
	s := open(t, l.url)
	commit(t, s, "first")
	l.loseReplyTo.Store(new("unanswered"))
	if head := commit(t, s, "unanswered"); head.Revision != 2 || l.loseReplyTo.Load() != nil {
		t.Errorf("the head is %v, or no reply was lost", head)
	}
}

// followsAgain checks that a store which has reloaded gets later commits without a gap.
func followsAgain(t *testing.T, follower, writer *Store) {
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
	l := newLink(t, member)
	writer, follower := open(t, member.URL), open(t, l.url)
	base := commit(t, writer, "seen")
	_, err := follower.Since(t.Context(), store.Head{})
	must(t, err)

	l.down.Store(true)
	commit(t, writer, "missed")
	commit(t, writer, "missed too")
	at, err := writer.position(t.Context())
	must(t, err)
	_, err = writer.client.Compact(t.Context(), at.revision)
	must(t, err)
	l.down.Store(false)

	must(t, rig.Await(t.Context(), func() error { _, err := follower.Head(t.Context()); return err }))
	if commits, err := follower.Since(t.Context(), base); !errors.Is(err, store.ErrGap) {
		t.Errorf("got %v, %v; want ErrGap", commits, err)
	}
	followsAgain(t, follower, writer)
}

func TestAFullEtcdFailsWritesAndServesReads(t *testing.T) {
	s := open(t, startEtcd(t, "--quota-backend-bytes", fmt.Sprint(2<<20)).URL)
	var written store.Head
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		var head store.Head
		if head, err = write(t.Context(), s, put("k", strings.Repeat("v", 200<<10))); err == nil {
			written = head
		}
	}
	_, again := write(t.Context(), s, put("k", "v"))
	if head, readErr := s.Head(t.Context()); !errors.Is(err, store.ErrFull) || !errors.Is(again, store.ErrFull) || readErr != nil || head != written {
		t.Errorf("writes: %v, then %v; the head is %v (%v), want %v", err, again, head, readErr, written)
	}
}

func TestOpenRefusesWhatItWouldMisread(t *testing.T) {
	member := startEtcd(t)
	client := open(t, member.URL).client
	for key, want := range map[string]string{"/newer/data/_head": "has format 3", "/other/data/x": "another program's"} {
		_, err := client.Put(t.Context(), key, "\x00\x00\x00\x00\x00\x00\x00\x03")
		must(t, err)
		if _, err := Open(t.Context(), Config{Endpoints: []string{member.URL}, Prefix: key[:6]}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Open(t.Context(), Config{Endpoints: []string{"http://" + rig.FreeAddress()}}); err == nil || !strings.Contains(err.Error(), "connection refused") {
		t.Errorf("without etcd: %v", err)
	}
}
