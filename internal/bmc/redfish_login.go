package bmc

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
)

// A redfishClient makes the authenticated requests of one probe. It prefers Basic authentication, because a BMC
// allows only a few sessions, and administrators need them. The caller must call logOut.
type redfishClient struct {
	credential   *credential
	auth         *redfishAuth
	hasTurn      bool
	conn         *redfishConn
	sessionsPath string

	session  *session // nil with Basic authentication
	loggedIn bool     // the BMC has accepted the password or a session during this probe
}

// newRedfishClient reads the service root, which needs no password, to learn where sessions are opened.
func newRedfishClient(ctx context.Context, conn *redfishConn, r request) (*redfishClient, error) {
	answer, err := conn.send(ctx, http.MethodGet, "/redfish/v1/", nil, nil)
	if err != nil {
		return nil, err
	}
	var root struct {
		Links struct{ Sessions redfishRef }
	}
	_ = answer.decode(&root) // if the root cannot be read, use the usual path for sessions

	client := &redfishClient{
		conn: conn, credential: r.credential, auth: r.auth, hasTurn: r.hasTurn, sessionsPath: usualSessionsPath,
	}
	linked, onThisBMC := conn.resolveLink(answer.path, root.Links.Sessions.link)
	if onThisBMC && strings.EqualFold(path.Base(linked), "Sessions") {
		client.sessionsPath = linked
	}
	return client, nil
}

// get reads a resource. The first call logs in.
func (c *redfishClient) get(ctx context.Context, path string, into any) (answer reply, err error) {
	if c.loggedIn {
		answer, err = c.sendGet(ctx, path)
	} else {
		answer, err = c.logInAndGet(ctx, path)
	}
	if err != nil {
		return answer, err
	}
	if answer.status == http.StatusUnauthorized && c.loggedIn {
		return answer, errRefusedOnce
	}
	return answer, answer.decode(into)
}

func (c *redfishClient) logInAndGet(ctx context.Context, path string) (reply, error) {
	method := c.auth.knownMethod()
	if method == authSession {
		return c.getInSession(ctx, path)
	}
	answer, err := c.sendGet(ctx, path)
	if err != nil || answer.status != http.StatusUnauthorized || method == authBasic || !c.hasTurn {
		return answer, err
	}

	// Either the password is wrong, or the BMC accepts only sessions.
	err = c.logIn(ctx)
	switch {
	case err == nil:
		return c.sendGet(ctx, path)
	case errors.Is(err, errRefused) || errors.Is(err, errNoSessions):
		return reply{}, errRefused
	default:
		// The BMC has refused the password once and never accepted it. Wrap errRefused, so that the prober pauses.
		return reply{}, fmt.Errorf("%w (it may need a session, but %s)",
			errRefused, describeError(err, c.credential))
	}
}

func (c *redfishClient) getInSession(ctx context.Context, path string) (reply, error) {
	c.session = c.auth.takeUnclosed()
	if c.session != nil {
		answer, err := c.sendGet(ctx, path)
		expired := answer.status == http.StatusUnauthorized || answer.status == http.StatusForbidden
		if !expired {
			return answer, err
		}
	}
	if err := c.logIn(ctx); err != nil {
		return reply{}, err
	}
	return c.sendGet(ctx, path)
}

// logIn opens a session.
func (c *redfishClient) logIn(ctx context.Context) (err error) {
	c.session, err = openSession(ctx, c.conn, c.sessionsPath, c.credential)
	switch {
	case err == nil:
		c.markLoggedIn(authSession)
	case errors.Is(err, errNoSessions):
		c.auth.setMethod(authUnknown)
	}
	return err
}

// authentication uses the session if there is one, and otherwise the password.
func (c *redfishClient) authentication() (authMethod, http.Header) {
	if c.session != nil {
		return authSession, c.session.header()
	}
	return authBasic, basicHeader(c.credential)
}

func (c *redfishClient) sendGet(ctx context.Context, path string) (reply, error) {
	method, header := c.authentication()
	answer, err := c.conn.send(ctx, http.MethodGet, path, header, nil)
	if answer.succeeded() {
		c.markLoggedIn(method)
	}
	return answer, err
}

func basicHeader(c *credential) http.Header {
	encoded := base64.StdEncoding.EncodeToString([]byte(c.Username + ":" + c.Password))
	return http.Header{"Authorization": {"Basic " + encoded}}
}

func (c *redfishClient) markLoggedIn(method authMethod) {
	c.loggedIn = true
	c.auth.setMethod(method)
}

// logOut closes the session, if there is one, even after ctx has ended.
func (c *redfishClient) logOut(ctx context.Context) {
	if c.session == nil {
		return
	}
	closed := c.session.close(ctx, c.conn)
	if !closed {
		c.auth.keepUnclosed(c.session)
	}
}
