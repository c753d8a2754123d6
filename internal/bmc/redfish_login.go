package bmc

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
)

// get reads a resource. The first call logs in.
func (l *redfishLink) get(ctx context.Context, path string, into any) (answer reply, err error) {
	if l.loggedIn {
		answer, err = l.sendGet(ctx, path)
	} else {
		answer, err = l.logInAndGet(ctx, path)
	}
	if err != nil {
		return answer, err
	}
	if answer.status == http.StatusUnauthorized && l.loggedIn {
		return answer, errRefusedOnce
	}
	return answer, answer.decode(into)
}

func (l *redfishLink) logInAndGet(ctx context.Context, path string) (reply, error) {
	method := l.auth.method.Load()
	if method == authSession {
		return l.getInSession(ctx, path)
	}
	answer, err := l.sendGet(ctx, path)
	if err != nil || answer.status != http.StatusUnauthorized || method == authBasic || !l.hasTurn {
		return answer, err
	}

	// Either the password is wrong, or the BMC accepts only sessions.
	err = l.logIn(ctx)
	switch {
	case err == nil:
		return l.sendGet(ctx, path)
	case errors.Is(err, errRefused) || errors.Is(err, errNoSessions):
		return reply{}, errRefused
	default:
		// The BMC has refused the password once and never accepted it. Wrap errRefused, so that the prober pauses.
		return reply{}, fmt.Errorf("%w (it may need a session, but %s)",
			errRefused, describeError(err, l.credential))
	}
}

func (l *redfishLink) getInSession(ctx context.Context, path string) (reply, error) {
	l.session = l.auth.takeUnclosed()
	if l.session != nil {
		answer, err := l.sendGet(ctx, path)
		expired := answer.status == http.StatusUnauthorized || answer.status == http.StatusForbidden
		if !expired {
			return answer, err
		}
	}
	if err := l.logIn(ctx); err != nil {
		return reply{}, err
	}
	return l.sendGet(ctx, path)
}

// logIn opens a session.
func (l *redfishLink) logIn(ctx context.Context) (err error) {
	l.session, err = openSession(ctx, l.conn, l.sessionsPath, l.credential)
	switch {
	case err == nil:
		l.markLoggedIn(authSession)
	case errors.Is(err, errNoSessions):
		l.auth.method.Store(authUnknown)
	}
	return err
}

// authentication uses the session if there is one, and otherwise the password.
func (l *redfishLink) authentication() (authMethod, http.Header) {
	if l.session != nil {
		return authSession, l.session.header()
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(l.credential.Username + ":" + l.credential.Password))
	return authBasic, http.Header{"Authorization": {"Basic " + encoded}}
}

func (l *redfishLink) sendGet(ctx context.Context, path string) (reply, error) {
	method, header := l.authentication()
	answer, err := l.conn.send(ctx, http.MethodGet, path, header, nil)
	if answer.succeeded() {
		l.markLoggedIn(method)
	}
	return answer, err
}

func (l *redfishLink) markLoggedIn(method authMethod) {
	l.loggedIn = true
	l.auth.method.Store(method)
}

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
