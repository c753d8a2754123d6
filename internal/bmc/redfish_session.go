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
