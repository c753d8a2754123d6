package etcd

import (
	"context"
	"slices"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster-ccm/muster/store"
)

// How much of the recent past Since can tell. A reader further behind reloads.
const (
	keptCommits = 4096
	keptBytes   = 32 << 20
)

// A commitLog is the latest commits, as one watch on etcd has reported them.
type commitLog struct {
	moved chan struct{}

	mu       sync.Mutex
	base     store.Head // what the first commit follows
	commits  []store.Commit
	bytes    int
	revision int64         // etcd's, up to which the log is complete
	grew     chan struct{} // closed when any of the above changes

	// run lasts for as long as the log continues from base. The watch belongs to it.
	run    context.Context
	endRun context.CancelFunc
}

// restart forgets the past, and has the watch go on from a position.
func (l *commitLog) restart(at position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.endRun != nil {
		l.endRun()
	}
	l.run, l.endRun = context.WithCancel(context.Background())
	l.base, l.commits, l.bytes, l.revision = at.head, nil, 0, at.revision
	l.notify()
}

// add appends a commit, and reports whether it follows the one before. After etcd
// is restored from a snapshot, a watch resumes as if nothing had happened, with
// commits of another history.
func (l *commitLog) add(run context.Context, parent store.Head, commit store.Commit, revision int64) (follows bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if run != l.run {
		return true // the log has been restarted, and this watch is ending
	}
	if parent != l.last() {
		return false
	}
	l.commits, l.bytes, l.revision = append(l.commits, commit), l.bytes+store.Size(commit.Ops), revision
	for len(l.commits) > keptCommits || l.bytes > keptBytes {
		l.base, l.bytes = l.commits[0].Head, l.bytes-store.Size(l.commits[0].Ops)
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
	if l.grew != nil {
		close(l.grew)
	}
	l.grew = make(chan struct{})
	select {
	case l.moved <- struct{}{}:
	default:
	}
}

// after returns the index of the commit that follows a head, or -1 if the log does not pass through it.
func (l *commitLog) after(head store.Head) int {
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
	silent := time.After(2 * attemptTimeout)
	for waiting := true; waiting; {
		s.log.mu.Lock()
		from, to, grew := s.log.after(base), s.log.after(at.head), s.log.grew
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
			case <-grew:
			case <-silent:
				waiting = false
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	}
	// The watch is stuck, or follows another history: etcd was restored from a snapshot.
	s.log.restart(at)
	return nil, store.ErrGap
}

// Moved implements store.Store.
func (s *Store) Moved() <-chan struct{} { return s.log.moved }

// follow keeps a watch open until the store is closed.
func (s *Store) follow() {
	for ok := true; ok; ok = pause(s.closing) {
		s.log.mu.Lock()
		run, revision := s.log.run, s.log.revision
		s.log.mu.Unlock()
		if resumable := s.watch(run, revision); !resumable {
			if at, err := s.position(s.closing); err == nil {
				s.log.restart(at)
			}
		}
	}
}

// watch adds the commits after a revision to the log, and reports whether another watch can take over.
func (s *Store) watch(run context.Context, revision int64) (resumable bool) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(s.closing))
	defer cancel()
	defer context.AfterFunc(run, cancel)()

	for resp := range s.client.Watch(ctx, s.data, clientv3.WithPrefix(), clientv3.WithRev(revision+1)) {
		if resp.CompactRevision != 0 {
			return false
		}
		// A response holds whole transactions, each with a revision of its own.
		var ops []store.Op
		var head storedHead
		for i, event := range resp.Events {
			if op, isEntry := s.op(event.Kv.Key, event.Kv.Value); isEntry {
				ops = append(ops, op)
			} else {
				head, _ = decodeHead(event.Kv.Value) // Head reports what is wrong with it
			}
			if i+1 < len(resp.Events) && resp.Events[i+1].Kv.ModRevision == event.Kv.ModRevision {
				continue
			}
			parent, isCommit := head.parent()
			if !isCommit || !s.log.add(run, parent, store.Commit{Head: head.Head, Ops: ops}, event.Kv.ModRevision) {
				return false
			}
			ops, head = nil, storedHead{}
		}
	}
	return true
}
