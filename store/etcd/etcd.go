// Package etcd keeps a store in an etcd cluster, for any number of daemons.
//
// These keys are under the prefix:
//
//	data/_head       format, revision, nonce and the parent's nonce, as big-endian 64-bit numbers
//	data/BUCKET/KEY  the entries
//	turn/LEASE       the queue of those who want to commit
//
// A commit is one transaction that compares the head and replaces it, so etcd's
// consensus is the only one involved. The parent is the head that the commit
// replaced; format 1 does not name it.
package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/muster-ccm/muster/store"
)

const (
	// attemptTimeout outlasts an election. A request that takes longer has probably gone to a dead member.
	attemptTimeout = 3 * time.Second
	retryPause     = 100 * time.Millisecond
	maxPrefix      = 256
)

// Config says where the store is.
type Config struct {
	// Endpoints are the members' client URLs.
	Endpoints []string
	// Prefix keeps this store apart from others in the cluster. Empty means /muster/.
	Prefix string
	// TLS is for https endpoints. Nil means the system's roots, and no client certificate.
	TLS *tls.Config
	// Username and Password are for an etcd with authentication. The user needs
	// to read and write the keys under Prefix.
	Username, Password string
}

// Store implements store.Store.
type Store struct {
	client *clientv3.Client
	data   string        // the prefix of the head and the entries
	format atomic.Uint64 // the highest that the head has had since Open
	heads  headReader
	log    commitLog
	turns  turns

	closing context.Context
	close   context.CancelFunc
	running sync.WaitGroup
}

var _ interface {
	store.Store
	store.Upgrader
} = (*Store)(nil)

// Open connects and checks the format. It writes nothing.
func Open(ctx context.Context, config Config) (*Store, error) {
	prefix := strings.TrimSuffix(cmp.Or(config.Prefix, "/muster"), "/") + "/"
	if len(prefix) > maxPrefix {
		return nil, fmt.Errorf("the prefix is over %d bytes long", maxPrefix)
	}
	settings := clientv3.Config{
		Endpoints: config.Endpoints, TLS: config.TLS, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: attemptTimeout,
		// gRPC's own back-off would keep a daemon waiting for two minutes after etcd is back.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retryPause, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}), grpc.WithChainUnaryInterceptor(keepCause)},
	}
	members, own := new(members), settings
	own.DialOptions = append(slices.Clip(own.DialOptions), grpc.WithContextDialer(members.dial))
	where := fmt.Sprintf("etcd at %s, prefix %s", strings.Join(config.Endpoints, ","), prefix)
	client, err := connect(own, config.Username, config.Password)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", where, err)
	}

	s := &Store{client: client, data: prefix + "data/"}
	s.closing, s.close = context.WithCancel(context.Background())
	s.heads.wake, s.log.moved = make(chan struct{}, 1), make(chan struct{}, 1)
	s.turns = turns{client: client, prefix: prefix + "turn", free: make(chan struct{}, 1)}
	s.running.Go(s.readHeads)

	at, err := s.position(ctx)
	if err == nil && at.head == (store.Head{}) {
		err = s.checkEmpty(ctx, at)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", where, explainAccess(err)), s.Close())
	}
	s.log.restart(at)
	s.running.Go(s.follow)
	if len(config.Endpoints) > 1 {
		for _, endpoint := range config.Endpoints {
			s.running.Go(func() { members.probe(s.closing, settings, endpoint, s.headKey()) })
		}
	}
	return s, nil
}

func (s *Store) checkEmpty(ctx context.Context, at position) error {
	resp, err := s.get(ctx, s.data, clientv3.WithPrefix(), clientv3.WithCountOnly(), clientv3.WithRev(at.revision))
	if err == nil && resp.Count > 0 {
		err = errors.New("it has keys but no head, so it is damaged or another program's; use another prefix")
	}
	return err
}

type causeKey struct{}

// keepCause notes why a call failed. etcd's client reduces a refused connection
// or a bad certificate to "context deadline exceeded".
func keepCause(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, req, reply, conn, options...)
	if cause, ok := ctx.Value(causeKey{}).(*atomic.Pointer[error]); ok && err != nil {
		cause.Store(&err)
	}
	return err
}

// get reads, and tries once more if the first member is silent.
func (s *Store) get(ctx context.Context, key string, options ...clientv3.OpOption) (resp *clientv3.GetResponse, err error) {
	var cause atomic.Pointer[error]
	for range 2 {
		attempt, cancel := context.WithTimeout(clientv3.WithRequireLeader(context.WithValue(ctx, causeKey{}, &cause)), attemptTimeout)
		resp, err = s.client.Get(attempt, key, options...)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return resp, err
		}
	}
	return nil, errNoAnswer(&cause, err)
}

func errNoAnswer(cause *atomic.Pointer[error], timeout error) error {
	return fmt.Errorf("etcd does not answer: %w", *cmp.Or(cause.Load(), &timeout))
}

func (s *Store) key(bucket store.Bucket, key string) string {
	return s.data + string(bucket) + "/" + key
}

// op reads an entry back. The head is none.
func (s *Store) op(key, value []byte) (_ store.Op, isEntry bool) {
	bucket, rest, isEntry := strings.Cut(string(key[len(s.data):]), "/")
	return store.Op{Bucket: store.Bucket(bucket), Key: rest, Value: value}, isEntry
}

// Close implements store.Store.
func (s *Store) Close() error {
	s.close()
	s.turns.resign()
	err := s.client.Close()
	s.running.Wait()
	return err
}

// pause waits before another attempt, and reports whether one is still wanted.
func pause(ctx context.Context) bool {
	select {
	case <-time.After(retryPause):
		return true
	case <-ctx.Done():
		return false
	}
}
