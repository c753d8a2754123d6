package bmc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"
)

const (
	usualSessionsPath = "/redfish/v1/SessionService/Sessions"
	tokenHeader       = "X-Auth-Token"
	// sessionGrace is how long opening a session, and then closing it, may each go on after the probe has ended.
	sessionGrace = 5 * time.Second
)

var errNoSessions = errors.New("it no longer offers sessions; the next try is without one")

// A session is a Redfish session that is open on a BMC.
type session struct {
	token string
	path  string // empty if the BMC did not say, and then the session cannot be closed
}

// openSession waits for the BMC's answer even after ctx has ended. The BMC may have opened the session by
// then, and it cannot be closed without the answer.
func openSession(ctx context.Context, conn *redfishConn, sessionsPath string, c *credential) (*session, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	body, err := json.Marshal(map[string]string{"UserName": c.Username, "Password": c.Password})
	if err != nil {
		return nil, err
	}
	extended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(sessionGrace, cancel) })
	defer stop()

	answer, err := conn.send(extended, http.MethodPost, sessionsPath, nil, body)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	switch answer.status {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden: // any of them may mean a wrong password
		return nil, errRefused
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

// sessionPath finds a new session's path in the answer to its login. Some BMCs leave out the Location.
//
// A host in the link is ignored: a BMC behind NAT gives its own idea of its address, and the token must go only to
// the BMC that made it. The path must be that of a session, since it is going to be deleted.
func sessionPath(answer reply) string {
	var body struct {
		Link string `json:"@odata.id"`
		ID   string `json:"Id"`
	}
	_ = answer.decode(&body) // the Location is enough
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

// close works even after ctx has ended. It reports whether the BMC confirmed it.
func (s *session) close(ctx context.Context, conn *redfishConn) bool {
	if s.path == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sessionGrace)
	defer cancel()
	answer, err := conn.send(ctx, http.MethodDelete, s.path, s.header(), nil)
	return err == nil && answer.succeeded()
}
