package bmc

import (
	"sync"
	"sync/atomic"
)

// An authMethod is a way to log in. It is an int32, so that it fits an atomic.Int32.
type authMethod = int32

const (
	authUnknown authMethod = iota
	authBasic
	authSession
)

// redfishAuth is the authentication state that the probes of one login share. It is safe for concurrent use.
type redfishAuth struct {
	// method is the method that the BMC last accepted. While it is known, probes try no other, because each refusal
	// counts towards a lockout.
	method atomic.Int32

	mu sync.Mutex
	// unclosed are the sessions that could not be closed. Later probes reuse them, so that the BMC does not run out
	// of sessions.
	unclosed []*session
}

func (a *redfishAuth) keepUnclosed(s *session) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unclosed = append(a.unclosed, s)
}

// takeUnclosed removes and returns a session that could not be closed. It returns nil if there is none.
func (a *redfishAuth) takeUnclosed() *session {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.unclosed) == 0 {
		return nil
	}
	s := a.unclosed[0]
	a.unclosed = a.unclosed[1:]
	return s
}
