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
	// A trial is one probe's attempt to open a session after the BMC has refused Basic authentication. The channel is
	// created when the attempt starts, and closed when the BMC has answered. Other probes wait for that result, so
	// that they cause no more failed logins.
	trial chan struct{}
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

// joinTrial returns the current trial, and starts one if there is none. If first is true, the caller must try to open
// a session, and then close the channel.
func (a *redfishAuth) joinTrial() (trial chan struct{}, first bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	first = a.trial == nil
	if first {
		a.trial = make(chan struct{})
	}
	return a.trial, first
}

// resetTrial forgets the last trial, so that another one can start.
func (a *redfishAuth) resetTrial() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.trial = nil
}

// basicRefused reports whether Basic authentication has been refused, and no session has been accepted since.
func (a *redfishAuth) basicRefused() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.trial != nil && a.method == authUnknown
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
