package etcd

import (
	"context"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster-ccm/muster/store"
)

// These limit how much history Since can return. A daemon that is further behind reloads the whole store.
const (
	maxLogCommits = 4096
	maxLogBytes   = 32 << 20
)

// A commitLog holds the latest commits, as an etcd watch has reported them.
type commitLog struct {
	moved chan struct{}

	mu       sync.Mutex
	base     store.Head // the parent of commits[0]
	commits  []store.Commit
	bytes    int
	revision int64         // the etcd revision up to which the log is complete
	changed  chan struct{} // closed and replaced when any of the above changes

	// generation is cancelled and replaced when the log restarts. Cancelling it stops the current watch.
	generation    context.Context
	endGeneration context.CancelFunc
}

// restart empties the log, and makes the watch start again from the given position.
func (l *commitLog) restart(at position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.endGeneration != nil {
		l.endGeneration()
	}
	l.generation, l.endGeneration = context.WithCancel(context.Background())
	l.base, l.commits, l.bytes, l.revision = at.head, nil, 0, at.revision
	l.notify()
}

// add appends a commit. It returns false, and appends nothing, if the commit's parent is not the last head in the
// log. That happens after etcd is restored from a snapshot: the watch resumes without an error, but it reports
// commits of a different history.
func (l *commitLog) add(generation context.Context, parent store.Head, commit store.Commit, revision int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if generation != l.generation {
		return true // the log has been restarted, and this watch is ending
	}
	if parent != l.last() {
		return false
	}
	l.commits = append(l.commits, commit)
	l.bytes += store.Size(commit.Ops)
	l.revision = revision
	for len(l.commits) > maxLogCommits || l.bytes > maxLogBytes {
		l.base = l.commits[0].Head
		l.bytes -= store.Size(l.commits[0].Ops)
		l.commits[0] = store.Commit{}
		l.commits = l.commits[1:]
	}
	l.notify()
	return true
}

// last returns the head that the log ends at.
func (l *commitLog) last() store.Head {
	if len(l.commits) == 0 {
		return l.base
	}
	return l.commits[len(l.commits)-1].Head
}

func (l *commitLog) notify() {
	if l.changed != nil {
		close(l.changed)
	}
	l.changed = make(chan struct{})
	select {
	case l.moved <- struct{}{}:
	default:
	}
}

// indexAfter returns the index of the commit that follows head, or -1 if head is not in the log.
func (l *commitLog) indexAfter(head store.Head) int {
	i := int(head.Revision - l.base.Revision)
	if head == l.base || i > 0 && i <= len(l.commits) && l.commits[i-1].Head == head {
		return i
	}
	return -1
}

// Since implements store.Store.
func (s *Store) Since(ctx context.Context, base store.Head) ([]store.Commit, error) {
	at, err := s.position(ctx)
	if err != nil || at.head == base {
		return nil, err
	}
	timeout := time.After(2 * attemptTimeout)
	for waiting := true; waiting; {
		s.log.mu.Lock()
		from, to, changed := s.log.indexAfter(base), s.log.indexAfter(at.head), s.log.changed
		var commits []store.Commit
		if 0 <= from && from < to {
			commits = slices.Clone(s.log.commits[from:to])
		}
		waiting = s.log.revision < at.committed
		s.log.mu.Unlock()

		switch {
		case commits != nil:
			return commits, nil
		case to >= 0:
			return nil, store.ErrGap
		case waiting:
			select {
			case <-changed:
			case <-timeout:
				waiting = false
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	}
	// Either the watch is stuck, or it follows a different history because etcd was restored from a snapshot.
	s.log.restart(at)
	return nil, store.ErrGap
}

// Moved implements store.Store.
func (s *Store) Moved() <-chan struct{} { return s.log.moved }

// follow keeps a watch open until the store is closed.
func (s *Store) follow() {
	for ok := true; ok; ok = waitToRetry(s.closing) {
		s.log.mu.Lock()
		generation, revision := s.log.generation, s.log.revision
		s.log.mu.Unlock()
		resumable := s.watch(generation, revision)
		if !resumable {
			if at, err := s.position(s.closing); err == nil {
				s.log.restart(at)
			}
		}
	}
}

// watch adds the commits after an etcd revision to the log, until the watch ends. It returns true if a new watch can
// continue where this one stopped, and false if the log must be restarted.
func (s *Store) watch(generation context.Context, revision int64) (resumable bool) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(s.closing))
	defer cancel()
	defer context.AfterFunc(generation, cancel)()

	for resp := range s.client.Watch(ctx, s.data, clientv3.WithPrefix(), clientv3.WithRev(revision+1)) {
		if resp.CompactRevision != 0 {
			return false
		}
		// A response holds whole transactions, each with a revision of its own.
		var ops []store.Op
		var head storedHead
		for i, event := range resp.Events {
			if op, isEntry := s.decodeEntry(event.Kv.Key, event.Kv.Value); isEntry {
				ops = append(ops, op)
			} else {
				head, _ = decodeHead(event.Kv.Value) // Store.Head reports the error
			}
			if i+1 < len(resp.Events) && resp.Events[i+1].Kv.ModRevision == event.Kv.ModRevision {
				continue
			}
			parent, isCommit := head.parent()
			if !isCommit {
				return false
			}
			added := s.log.add(generation, parent, store.Commit{Head: head.Head, Ops: ops}, event.Kv.ModRevision)
			if !added {
				return false
			}
			ops, head = nil, storedHead{}
		}
	}
	return true
}
