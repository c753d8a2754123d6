package bmc

import "sync"

type authMethod int

const (
	authUnknown authMethod = iota
	authBasic
	authSession
)

// redfishAuth is what the probes of one login remember between them. It is safe for concurrent use.
type redfishAuth struct {
	mu sync.Mutex
	// method is the one that the BMC last accepted. No other is tried, since each refusal counts towards a lockout.
	method authMethod
	// trial is made when a probe tries a session because Basic authentication was refused, and is closed when the
	// BMC has answered. Other probes go by that answer, so that they add no failed logins of their own.
	trial chan struct{}
	// unclosed are the sessions that could not be closed. Later probes use them up, rather than fill the BMC with more.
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

// joinTrial returns the trial. The first caller must try a session, and then close the channel.
func (a *redfishAuth) joinTrial() (trial chan struct{}, first bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	first = a.trial == nil
	if first {
		a.trial = make(chan struct{})
	}
	return a.trial, first
}

// allowTrial forgets the last trial.
func (a *redfishAuth) allowTrial() {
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

// takeUnclosed returns nil if there is no such session.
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
