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

// members cuts the connection to a member that has gone silent while others
// answer. One that lost power closes nothing, and gRPC's pings take over ten
// seconds to notice; meanwhile it would be sent its share of every daemon's calls.
type members struct {
	conns      sync.Map // host:port → the client's latest net.Conn to it
	lastAnswer atomic.Pointer[time.Time]
}

func (m *members) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		m.conns.Store(address, conn)
	}
	return conn, err
}

// probe asks one member, which needs no quorum for it, until ctx ends.
func (m *members) probe(ctx context.Context, config clientv3.Config, endpoint, key string) {
	config.Endpoints = []string{endpoint}
	client, err := clientv3.New(config)
	if err != nil {
		return // the store's own client was made from the same settings
	}
	defer client.Close()
	address := endpoint
	if u, err := url.Parse(endpoint); err == nil && u.Host != "" {
		address = u.Host
	}

	// Only a member that has just fallen silent is cut off. It then stays out by
	// itself, since a new connection to it does not become ready.
	for answered := true; ctx.Err() == nil; {
		began := time.Now()
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		_, err := client.Get(attempt, key, clientv3.WithSerializable(), clientv3.WithCountOnly())
		cancel()
		switch last := m.lastAnswer.Load(); {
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
