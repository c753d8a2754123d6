package bmc

import "sync"

type authMethod int

const (
	authUnknown authMethod = iota
	authBasic
	authSession
)

// redfishAuth is the authentication state that the probes of one login share. It is safe for concurrent use.
type redfishAuth struct {
	mu sync.Mutex
	// method is the method that the BMC last accepted. While it is known, probes try no other, because each refusal
	// counts towards a lockout.
	method authMethod
	// unclosed are the sessions that could not be closed. Later probes reuse them, so that the BMC does not run out
	// of sessions.
	unclosed []*session
}

func (a *redfishAuth) knownMethod() authMethod {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.method
}

func (a *redfishAuth) setMethod(method authMethod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.method = method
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
