package token

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// In the store:
//
//	tokenuse  name → when it was last used, in RFC 3339
var lastUses = ledger.Map[time.Time]{Bucket: "tokenuse", Decode: func(value []byte) (time.Time, error) {
	return time.Parse(time.RFC3339, string(value))
}}

const (
	// usePrecision is how far the stored time may be behind. A token costs at most one write in this time.
	usePrecision = time.Hour
	// storeInterval is how often a daemon stores the uses that it has seen, and how long it waits for the store.
	storeInterval = 5 * time.Second
	// usesPerCommit is within what any store takes.
	usesPerCommit = 100
)

// outdated reports whether a use at some time is worth storing.
func outdated(s *ledger.Snapshot, name string, at time.Time) bool {
	return at.Sub(lastUses.Get(s, name)) >= usePrecision
}

// Usage records roughly when each token was last used. A request only records its use in memory, so it never waits for
// the store. Usage is safe for concurrent use.
type Usage struct {
	ledger *ledger.Ledger

	// The keys are secrets and not names, because a name may pass to another token before the use is stored.
	mu       sync.Mutex
	unstored map[Hash]time.Time
	streams  map[Hash]int
}

// NewUsage returns a Usage. Run its KeepStored.
func NewUsage(l *ledger.Ledger) *Usage {
	return &Usage{ledger: l, unstored: map[Hash]time.Time{}, streams: map[Hash]int{}}
}

// Record remembers that a secret of the named token is being used now.
func (u *Usage) Record(s *ledger.Snapshot, name string, hash Hash) {
	now := time.Now()
	if !outdated(s, name, now) {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unstored[hash] = now
}

// Hold counts a secret as in use until release is called. A watch may last for months without a new request.
func (u *Usage) Hold(hash Hash) (release func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.streams[hash]++
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.streams[hash]--
		if u.streams[hash] == 0 {
			delete(u.streams, hash)
		}
	}
}

// KeepStored calls Store every few seconds, until ctx ends. After a failure it waits longer, because the store may
// be full. The ledger logs such failures.
func (u *Usage) KeepStored(ctx context.Context) {
	for wait := storeInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		wait = storeInterval
		if u.Store(ctx) != nil {
			wait = time.Minute
		}
	}
}

// Store writes the uses that the store lacks. Usually there are none, and then it does not touch the store.
func (u *Usage) Store(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeInterval)
	defer cancel()
	due := u.due(time.Now())
	for hashes := range slices.Chunk(slices.Collect(maps.Keys(due)), usesPerCommit) {
		err := u.ledger.Write(ctx, func(s *ledger.Snapshot) (ops []store.Op, _ error) {
			for _, hash := range hashes {
				name, needed := needsStoring(s, hash, due[hash]) // another replica may have stored a use meanwhile
				if needed {
					value := due[hash].UTC().Format(time.RFC3339)
					ops = append(ops, store.Op{Bucket: lastUses.Bucket, Key: name, Value: []byte(value)})
				}
			}
			return ops, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// due returns the uses that the store lacks, and forgets the others.
func (u *Usage) due(now time.Time) map[Hash]time.Time {
	s := u.ledger.Latest()
	u.mu.Lock()
	defer u.mu.Unlock()
	for hash := range u.streams {
		u.unstored[hash] = now
	}
	maps.DeleteFunc(u.unstored, func(hash Hash, at time.Time) bool {
		_, ok := needsStoring(s, hash, at)
		return !ok
	})
	return maps.Clone(u.unstored)
}

func needsStoring(s *ledger.Snapshot, hash Hash, at time.Time) (name string, ok bool) {
	token, _ := find(s, hash)
	return token.GetName(), token != nil && outdated(s, token.Name, at)
}

// withLastUse returns copies of tokens with their lastUseTime. It includes the uses that are not stored yet.
func (u *Usage) withLastUse(tokens ...*musterv1.Token) (copies []*musterv1.Token) {
	u.mu.Lock()
	unstored := maps.Clone(u.unstored)
	u.mu.Unlock()
	s := u.ledger.Latest() // read this second, so that it has any use that was stored and forgotten just now
	times := maps.Collect(lastUses.In(s).Scan)
	for hash, at := range unstored {
		token, _ := find(s, hash)
		if token != nil && at.After(times[token.Name]) {
			times[token.Name] = at
		}
	}
	for _, token := range tokens {
		token = proto.CloneOf(token)
		if at, ok := times[token.Name]; ok {
			token.LastUseTime = timestamppb.New(at.Truncate(time.Second))
		}
		copies = append(copies, token)
	}
	return copies
}
