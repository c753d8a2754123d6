package rig

import (
	"io"
	"net"
	"sync"
)

// A Relay forwards TCP connections to one address. SetCut simulates a network outage.
type Relay struct {
	net.Listener

	mu          sync.Mutex
	cut         bool
	connections []net.Conn
}

// StartRelay starts forwarding to an address. Close the relay to stop it.
func StartRelay(to string) (*Relay, error) { return StartRelayOn("127.0.0.1", to) }

// StartRelayOn is for a test that has a network namespace of its own, and listens on an IP there.
func StartRelayOn(ip, to string) (*Relay, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	if err != nil {
		return nil, err
	}
	r := &Relay{Listener: listener}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.forward(client, to)
		}
	}()
	return r, nil
}

func (r *Relay) forward(client net.Conn, to string) {
	defer client.Close()
	server, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer server.Close()

	r.mu.Lock()
	cut := r.cut
	r.connections = append(r.connections, client)
	r.mu.Unlock()
	if cut {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// SetCut closes every open connection. While cut is true, the relay also closes each new connection.
func (r *Relay) SetCut(cut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, connection := range r.connections {
		connection.Close()
	}
	r.cut, r.connections = cut, nil
}
