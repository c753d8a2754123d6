package bmc

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/stmcginnis/gofish/common"
)

// A redfishClient is one probe's login at a BMC. It prefers Basic authentication, because a BMC has few
// sessions, and administrators need them. Its user must call logOut.
type redfishClient struct {
	conn         *redfishConn
	credential   *credential
	auth         *redfishAuth
	sessionsPath string

	session  *session // nil with Basic authentication
	loggedIn bool     // the BMC has accepted the password or a session during this probe
}

// newRedfishClient reads the service root, which needs no password, to learn where sessions are opened.
func newRedfishClient(ctx context.Context, conn *redfishConn, c *credential, auth *redfishAuth) (*redfishClient, error) {
	answer, err := conn.send(ctx, http.MethodGet, common.DefaultServiceRoot, nil, nil)
	if err != nil {
		return nil, err
	}
	var root struct {
		Links struct{ Sessions common.Link }
	}
	_ = answer.decode(&root) // a BMC that hides its root still has sessions at the usual path

	client := &redfishClient{conn: conn, credential: c, auth: auth, sessionsPath: usualSessionsPath}
	linked, own := conn.ownPath(answer.path, root.Links.Sessions.String())
	if own && strings.EqualFold(path.Base(linked), "Sessions") {
		client.sessionsPath = linked
	}
	return client, nil
}

// get reads a resource. The first call logs in.
func (c *redfishClient) get(ctx context.Context, path string, into any) error {
	var answer reply
	var err error
	if c.loggedIn {
		answer, err = c.sendGet(ctx, path)
	} else {
		answer, err = c.logInAndGet(ctx, path)
	}
	if err != nil {
		return err
	}
	if answer.status == http.StatusUnauthorized && c.loggedIn {
		return errRefusedOnce
	}
	return answer.decode(into)
}

func (c *redfishClient) logInAndGet(ctx context.Context, path string) (reply, error) {
	method := c.auth.knownMethod()
	if method == authSession {
		return c.getInSession(ctx, path)
	}
	answer, err := c.sendGet(ctx, path)
	if err != nil || answer.status != http.StatusUnauthorized || method == authBasic {
		return answer, err
	}

	// Either the password is wrong, or the BMC takes only sessions.
	trial, first := c.auth.joinTrial()
	if !first {
		return c.getAfterTrial(ctx, trial, path)
	}
	err = c.logIn(ctx)
	close(trial)
	switch {
	case err == nil:
		return c.sendGet(ctx, path)
	case errors.Is(err, errRefused) || errors.Is(err, errNoSessions):
		return reply{}, errRefused
	default:
		// The password has been refused once and never accepted, so this must pause the asking too.
		return reply{}, fmt.Errorf("%w (it may need a session, but %s)", errRefused, describe(err, c.credential))
	}
}

// getAfterTrial sends the password again only if another probe has opened a session with it.
func (c *redfishClient) getAfterTrial(ctx context.Context, trial <-chan struct{}, path string) (reply, error) {
	select {
	case <-trial:
	case <-ctx.Done():
	}
	if c.auth.knownMethod() != authSession {
		return reply{}, errRefused
	}
	return c.getInSession(ctx, path)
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
		c.accepted(authSession)
	case errors.Is(err, errNoSessions):
		c.auth.setMethod(authUnknown)
	}
	return err
}

// sendGet uses the session if there is one, and else the password.
func (c *redfishClient) sendGet(ctx context.Context, path string) (reply, error) {
	method, header := authBasic, basicHeader(c.credential)
	if c.session != nil {
		method, header = authSession, c.session.header()
	}
	answer, err := c.conn.send(ctx, http.MethodGet, path, header, nil)
	if answer.succeeded() {
		c.accepted(method)
	}
	return answer, err
}

func basicHeader(c *credential) http.Header {
	return http.Header{"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(c.Username+":"+c.Password))}}
}

func (c *redfishClient) accepted(method authMethod) {
	c.loggedIn = true
	c.auth.setMethod(method)
}

// logOut closes the session, if there is one, even after ctx has ended.
func (c *redfishClient) logOut(ctx context.Context) {
	if c.session != nil && !c.session.close(ctx, c.conn) {
		c.auth.keepUnclosed(c.session)
	}
}
