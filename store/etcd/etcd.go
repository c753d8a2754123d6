// Package etcd keeps a store in an etcd cluster, for any number of daemons.
//
// These keys are under the prefix:
//
//	data/_head       format, revision, nonce and the parent's nonce, as big-endian 64-bit numbers
//	data/BUCKET/KEY  the entries
//	turn/LEASE       the queue of daemons that hold or wait for the write lock
//	kept/HASH/PART   the backup from before the last migration, compressed with gzip and cut into parts
//
// A commit is one etcd transaction that compares the head and replaces it. The daemons therefore need no consensus of
// their own. A commit's parent is the head that it replaced. Format 1 does not store the parent.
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

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/muster-ccm/muster/store"
)

const (
	// attemptTimeout is longer than an etcd leader election. A request that takes longer than this was probably sent
	// to a dead member.
	attemptTimeout = 3 * time.Second
	retryPause     = 100 * time.Millisecond
	maxPrefix      = 256
)

// Config says where the store is.
type Config struct {
	// Endpoints are the members' client URLs.
	Endpoints []string
	// Prefix separates this store's keys from other keys in etcd. Empty means /muster/.
	Prefix string
	// TLS is for https endpoints. Nil means the system's roots, and no client certificate.
	TLS *tls.Config
	// Username and Password are for an etcd with authentication. The user needs
	// to read and write the keys under Prefix.
	Username, Password string
}

// Store implements store.Store.
type Store struct {
	client    *clientv3.Client
	data      string        // the prefix of the head and the entries
	kept      string        // the prefix of the kept backup
	format    atomic.Uint64 // the highest format that the head has had since Open
	heads     headReader
	log       commitLog
	writeLock writeLock

	closing context.Context // cancelled by Close
	close   context.CancelFunc
	running sync.WaitGroup
}

var _ store.Store = (*Store)(nil)

// Open connects and checks the format. It writes nothing.
func Open(ctx context.Context, config Config) (*Store, error) {
	prefix := strings.TrimSuffix(cmp.Or(config.Prefix, "/muster"), "/") + "/"
	if len(prefix) > maxPrefix {
		return nil, fmt.Errorf("the etcd prefix is %d bytes long; use at most %d", len(prefix), maxPrefix)
	}
	settings := clientv3.Config{
		Endpoints: config.Endpoints, TLS: config.TLS, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: attemptTimeout,
		// With gRPC's default back-off, a daemon could wait for two minutes after etcd is back.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retryPause, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}), grpc.WithChainUnaryInterceptor(recordCause)},
	}
	monitor := new(memberMonitor)
	monitored := settings
	monitored.DialOptions = append(slices.Clip(monitored.DialOptions), grpc.WithContextDialer(monitor.dial))
	where := fmt.Sprintf("etcd at %s, prefix %s", strings.Join(config.Endpoints, ","), prefix)
	client, err := connect(monitored, config.Username, config.Password)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", where, err)
	}

	s := &Store{client: client, data: prefix + "data/", kept: prefix + "kept/"}
	s.closing, s.close = context.WithCancel(context.Background())
	s.heads.wake, s.log.moved = make(chan struct{}, 1), make(chan struct{}, 1)
	s.writeLock = writeLock{client: client, prefix: prefix + "turn", localLock: make(chan struct{}, 1)}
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
			s.running.Go(func() { monitor.probe(s.closing, settings, endpoint, s.headKey()) })
		}
	}
	return s, nil
}

// checkEmpty is called when there is no head. It fails if there are other keys under the data prefix.
func (s *Store) checkEmpty(ctx context.Context, at position) error {
	resp, err := s.get(ctx, s.data, clientv3.WithPrefix(), clientv3.WithCountOnly(), clientv3.WithRev(at.revision))
	if err == nil && resp.Count > 0 {
		err = errors.New("it has keys but no head, so it is damaged or another program's; use another prefix")
	}
	return err
}

type causeKey struct{}

// recordCause is a gRPC interceptor that saves the real error of a failed call under causeKey. The etcd client
// reports a refused connection or a bad certificate only as "context deadline exceeded".
func recordCause(
	ctx context.Context, method string, req, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, req, reply, conn, options...)
	if cause, ok := ctx.Value(causeKey{}).(*atomic.Pointer[error]); ok && err != nil {
		cause.Store(&err)
	}
	return err
}

// get reads from etcd. It retries once after a timeout, since the first attempt may have gone to a dead member.
func (s *Store) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	var cause atomic.Pointer[error]
	var resp *clientv3.GetResponse
	var err error
	for range 2 {
		withCause := context.WithValue(ctx, causeKey{}, &cause)
		attempt, cancel := context.WithTimeout(clientv3.WithRequireLeader(withCause), attemptTimeout)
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

// decodeEntry converts an etcd key and value to an Op. isEntry is false for the head's key.
func (s *Store) decodeEntry(key, value []byte) (_ store.Op, isEntry bool) {
	bucket, rest, isEntry := strings.Cut(string(key[len(s.data):]), "/")
	return store.Op{Bucket: store.Bucket(bucket), Key: rest, Value: value}, isEntry
}

// Close implements store.Store.
func (s *Store) Close() error {
	s.close()
	s.writeLock.revokeLease()
	err := s.client.Close()
	s.running.Wait()
	return err
}

// waitToRetry sleeps before another attempt. It returns false if ctx ends first.
func waitToRetry(ctx context.Context) bool {
	select {
	case <-time.After(retryPause):
		return true
	case <-ctx.Done():
		return false
	}
}

// connect creates an etcd client. With a username, the client logs in immediately, and again whenever etcd asks it
// to.
func connect(settings clientv3.Config, username, password string) (*clientv3.Client, error) {
	if (username == "") != (password == "") {
		return nil, errors.New("a username and a password go together; give both or neither")
	}
	if username == "" {
		return clientv3.New(settings)
	}

	var cause atomic.Pointer[error]
	settings.Username, settings.Password = username, password
	settings.DialTimeout = 2 * attemptTimeout
	settings.Context = context.WithValue(context.Background(), causeKey{}, &cause)
	client, err := clientv3.New(settings)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errNoAnswer(&cause, err)
	}
	if err != nil {
		return nil, fmt.Errorf("log in as %q: %w", username, err)
	}
	return client, nil
}

// explainAccess adds advice to etcd's authentication and permission errors.
func explainAccess(err error) error {
	switch {
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return fmt.Errorf("%w; this etcd needs a username and a password, or a client certificate", err)
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return fmt.Errorf("%w; grant the user's role readwrite on that prefix", err)
	default:
		return err
	}
}
