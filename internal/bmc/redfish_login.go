package bmc

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"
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

const (
	usualSessionsPath = "/redfish/v1/SessionService/Sessions"
	tokenHeader       = "X-Auth-Token"
	// sessionGrace is how long a request to open or close a session may continue after the probe has ended.
	sessionGrace = 5 * time.Second
)

var errNoSessions = errors.New("it no longer offers sessions; the next try is without one")

// A session is a Redfish session that is open on a BMC.
type session struct {
	token string
	path  string // empty if the BMC did not say, and then the session cannot be closed
}

// openSession logs in. It waits for the BMC's answer for up to sessionGrace after ctx has ended. The BMC may already
// have opened the session, and muster cannot close it without the answer.
func openSession(ctx context.Context, conn *redfishConn, sessionsPath string, c *credential) (*session, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	body, _ := json.Marshal(map[string]string{"UserName": c.Username, "Password": c.Password}) // only strings
	extended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(sessionGrace, cancel) })
	defer stop()

	answer, err := conn.send(extended, http.MethodPost, sessionsPath, nil, body)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	switch answer.status {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden:
		return nil, errRefused // any of these may mean a wrong password
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return nil, errNoSessions
	}
	if !answer.succeeded() {
		return nil, answer.failure()
	}
	token := answer.header.Get(tokenHeader)
	if token == "" {
		return nil, fmt.Errorf("%w (it answers a login without a session token)", errRefused)
	}
	return &session{token: token, path: sessionPath(answer)}, nil
}

// sessionPath finds a new session's path in the answer to its login. It also looks in the body, because some BMCs
// leave out the Location header.
//
// A host in the link is ignored. A BMC behind NAT reports its internal address, and the token must be sent only to
// the BMC that issued it. The path must look like a session's path, because muster will send DELETE to it.
func sessionPath(answer reply) string {
	var body struct {
		Link string `json:"@odata.id"`
		ID   string `json:"Id"`
	}
	_ = answer.decode(&body) // the body is optional if there is a Location header
	for _, link := range []string{answer.header.Get("Location"), body.Link, path.Join(answer.path, body.ID)} {
		target, err := url.Parse(link)
		if err != nil || !path.IsAbs(target.Path) {
			continue
		}
		parent := path.Dir(path.Clean(target.Path))
		if strings.EqualFold(path.Base(parent), "Sessions") {
			return target.EscapedPath()
		}
	}
	return ""
}

func (s *session) header() http.Header { return http.Header{tokenHeader: {s.token}} }

// close ends the session, if there is one, even after ctx has ended. Unless the BMC confirms that, the session is
// kept for a later probe.
func (l *redfishLink) close(ctx context.Context) {
	defer l.conn.close()
	if l.session == nil {
		return
	}
	if l.session.path != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sessionGrace)
		defer cancel()
		answer, err := l.conn.send(ctx, http.MethodDelete, l.session.path, l.session.header(), nil)
		if err == nil && answer.succeeded() {
			return
		}
	}
	l.auth.keepUnclosed(l.session)
}
