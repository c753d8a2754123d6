package bmc

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

const maxReplyBytes = 1 << 20

// A redfishConn sends HTTP requests to one BMC, and to nowhere else, whatever a reply links to. It uses no
// proxy, follows no redirect, and bounds each reply. It keeps its connection, since a BMC's handshake is slow.
type redfishConn struct {
	address   address
	client    *http.Client
	stopDials context.CancelFunc
}

func newRedfishConn(a address, c *credential) *redfishConn {
	// Dials do not end with the probe, since closing its session may need a new connection.
	dials, stopDials := context.WithCancel(context.Background())
	transport := &http.Transport{
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return c.hosts.dial(dials, "tcp", a) },
		TLSClientConfig:        c.tlsConfig(a.host),
		TLSHandshakeTimeout:    probeTimeout, // a handshake outlives its request's context
		MaxResponseHeaderBytes: 64 << 10,
	}
	transport.TLSClientConfig.ServerName = a.host
	return &redfishConn{address: a, stopDials: stopDials, client: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (c *redfishConn) close() {
	c.stopDials()
	c.client.CloseIdleConnections()
}

// A reply is a BMC's answer, whatever its status.
type reply struct {
	path    string
	status  int
	header  http.Header
	body    []byte
	bodyErr error // why the body is cut short
}

// send fails only if there is no answer. path starts with a slash, and may have a query. A body is JSON.
func (c *redfishConn) send(ctx context.Context, method, path string, header http.Header, body []byte) (reply, error) {
	answer, err := c.sendOnce(ctx, method, path, header, body)
	bare, _, _ := strings.Cut(path, "?")
	if err == nil && answer.redirects() && !strings.HasSuffix(bare, "/") { // as iLO 4 does, for want of the slash
		answer, err = c.sendOnce(ctx, method, bare+"/"+path[len(bare):], header, body)
	}
	answer.path = path
	return answer, err
}

func (c *redfishConn) sendOnce(ctx context.Context, method, path string, header http.Header, body []byte) (reply, error) {
	origin := url.URL{Scheme: c.address.scheme, Host: net.JoinHostPort(c.address.host, c.address.port)}
	req, err := http.NewRequestWithContext(ctx, method, origin.String()+path, bytes.NewReader(body))
	if err != nil {
		return reply{}, fmt.Errorf("%s is not a valid path", refusal.Quote(path))
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Accept", "application/json")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	answer := reply{status: resp.StatusCode, header: resp.Header}
	answer.body, answer.bodyErr = io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	return answer, nil
}

// ownPath returns the path and query of a link in the reply for the path from.
// It returns false if the link leads to another host, or is no link at all.
func (c *redfishConn) ownPath(from, link string) (string, bool) {
	base, baseErr := url.Parse(from)
	target, err := url.Parse(link)
	if err != nil || baseErr != nil {
		return "", false
	}
	if target.Host == "" {
		relative := strings.HasPrefix(link, "/") || strings.HasPrefix(link, "?")
		return base.ResolveReference(target).RequestURI(), relative
	}
	port := cmp.Or(target.Port(), defaultPorts[cmp.Or(target.Scheme, c.address.scheme)])
	own := strings.EqualFold(target.Hostname(), c.address.host) && port == c.address.port
	return base.ResolveReference(target).RequestURI(), own
}

func (r reply) succeeded() bool { return r.status/100 == 2 }
func (r reply) redirects() bool { return r.status/100 == 3 }

// decode reads the body, or says why the request failed.
func (r reply) decode(into any) error {
	if !r.succeeded() {
		return r.failure()
	}
	if json.NewDecoder(bytes.NewReader(r.body)).Decode(into) == nil {
		return nil
	}
	if _, fromNetwork := errors.AsType[net.Error](r.bodyErr); fromNetwork {
		return r.bodyErr
	}
	return fmt.Errorf("its answer for %s is not Redfish", refusal.Quote(r.path))
}

// failure leaves out the body, which could repeat the request's headers.
func (r reply) failure() error {
	switch {
	case r.status == http.StatusUnauthorized:
		return errRefused
	case r.status == http.StatusForbidden:
		return errForbidden
	case r.redirects():
		return errors.New("it answers with a redirect, which is never followed; give its own address and protocol in bmc.url")
	default:
		return &statusError{status: r.status, path: r.path}
	}
}

type statusError struct {
	status int
	path   string
}

func (e *statusError) Error() string {
	return fmt.Sprintf("it answers %d %s for %s", e.status, http.StatusText(e.status), refusal.Quote(e.path))
}

func hasStatus(err error, statuses ...int) bool {
	failure, ok := errors.AsType[*statusError](err)
	return ok && slices.Contains(statuses, failure.status)
}
