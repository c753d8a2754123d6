package etcd

import (
	"context"
	"errors"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	probeInterval = 500 * time.Millisecond
	probeTimeout  = time.Second
)

// A memberMonitor closes the connection to an etcd member that has stopped answering while other members still
// answer. A member that lost power does not close its connections, and gRPC's keepalive takes over ten seconds to
// notice. During that time, every daemon would keep sending a share of its calls to the dead member.
type memberMonitor struct {
	conns      sync.Map                  // host:port → the client's latest net.Conn to it
	lastAnswer atomic.Pointer[time.Time] // when any member last answered a probe
}

func (m *memberMonitor) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		m.conns.Store(address, conn)
	}
	return conn, err
}

// probe polls one member until ctx ends. It uses a serializable read, which the member can answer without a quorum.
func (m *memberMonitor) probe(ctx context.Context, config clientv3.Config, endpoint, key string) {
	config.Endpoints = []string{endpoint}
	client, err := clientv3.New(config)
	if err != nil {
		return // not expected: the store's own client was created from the same settings
	}
	defer client.Close()
	address := endpoint
	if u, err := url.Parse(endpoint); err == nil && u.Host != "" {
		address = u.Host
	}

	// Close the connection only once, when the member stops answering. After that gRPC avoids the member by itself,
	// because a new connection to it does not become ready.
	for answered := true; ctx.Err() == nil; {
		began := time.Now()
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		_, err := client.Get(attempt, key, clientv3.WithSerializable(), clientv3.WithCountOnly())
		cancel()
		last := m.lastAnswer.Load()
		switch {
		case !errors.Is(err, context.DeadlineExceeded):
			answered = true
			m.lastAnswer.Store(new(time.Now()))
		case answered && last != nil && last.After(began):
			answered = false
			if conn, ok := m.conns.Load(address); ok {
				conn.(net.Conn).Close()
			}
		}
		select {
		case <-time.After(probeInterval):
		case <-ctx.Done():
		}
	}
}
