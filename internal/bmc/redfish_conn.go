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
	"net/http/httptrace"
	"net/url"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

const maxReplyBytes = 1 << 20

// A redfishConn sends HTTP requests to one BMC. It never contacts another host, even if a reply links to one. It uses
// no proxy, follows no redirects, and limits the size of each reply. It reuses its connection, because a BMC's TLS
// handshake is slow.
type redfishConn struct {
	address   address
	client    *http.Client
	stopDials context.CancelFunc
}

func newRedfishConn(a address, c *credential) *redfishConn {
	// Dials do not use the probe's context. Closing the session after the probe has ended may need a new connection.
	dials, stopDials := context.WithCancel(context.Background())
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return c.hosts.dial(dials, "tcp", a)
		},
		TLSClientConfig:        c.tlsConfig(a.host),
		TLSHandshakeTimeout:    probeTimeout, // a handshake continues after its request's context has ended
		MaxResponseHeaderBytes: 64 << 10,
	}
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
	bodyErr error // the error from reading the body, if any

	// servedPath is path, with a final slash if the BMC asked for one.
	servedPath string
	// conn carried the reply. lastOnConn is set if the BMC said that it closes conn now.
	conn       net.Conn
	lastOnConn bool
}

// send makes a request. An HTTP error status is not an error here: send fails only if the BMC does not answer. path
// starts with a slash, and may have a query. body is JSON, or nil.
func (c *redfishConn) send(ctx context.Context, method, path string, header http.Header, body []byte) (reply, error) {
	answer, err := c.sendOnce(ctx, method, path, header, body)
	bare, _, _ := strings.Cut(path, "?")
	// iLO 4 redirects a path that has no trailing slash. Add the slash instead of following the redirect.
	if err == nil && answer.redirects() && !strings.HasSuffix(bare, "/") {
		answer, err = c.sendOnce(ctx, method, bare+"/"+path[len(bare):], header, body)
	}
	answer.path = path
	return answer, err
}

func (c *redfishConn) sendOnce(ctx context.Context, method, path string, header http.Header, body []byte) (reply, error) {
	origin := url.URL{Scheme: c.address.scheme, Host: net.JoinHostPort(c.address.host, c.address.port)}
	var conn net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { conn = got.Conn }})
	req, err := http.NewRequestWithContext(ctx, method, origin.String()+path, bytes.NewReader(body))
	if err != nil {
		return reply{}, fmt.Errorf("%s is not a valid path", refusal.Quote(path))
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Accept", "application/json")
	req.Header.Set("Accept-Encoding", "identity") // a web server that compresses a reply also alters its ETag
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	answer := reply{status: resp.StatusCode, header: resp.Header, servedPath: path, conn: conn, lastOnConn: resp.Close}
	answer.body, answer.bodyErr = io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	return answer, nil
}

// A redfishRef is an object that links to another resource. Its link is empty if the BMC sent something else.
type redfishRef struct{ link string }

func (r *redfishRef) UnmarshalJSON(data []byte) error {
	var object struct {
		ID   string `json:"@odata.id"`
		Href string // from BMCs that are older than Redfish 1.0
	}
	_ = json.Unmarshal(data, &object) // one malformed link must not hide the rest of the reply
	r.link = cmp.Or(object.ID, object.Href)
	return nil
}

// resolveLink returns the path and query of a link. from is the path of the reply that contained the link.
// resolveLink returns false if the link points to another host, or is not valid.
func (c *redfishConn) resolveLink(from, link string) (string, bool) {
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
	onThisBMC := strings.EqualFold(target.Hostname(), c.address.host) && port == c.address.port
	return base.ResolveReference(target).RequestURI(), onThisBMC
}

func (r reply) succeeded() bool { return r.status/100 == 2 }
func (r reply) redirects() bool { return r.status/100 == 3 }

// decode unmarshals the JSON body, or returns an error that says why the request failed.
func (r reply) decode(into any) error {
	if !r.succeeded() {
		return r.failure()
	}
	if err := json.NewDecoder(bytes.NewReader(r.body)).Decode(into); err == nil {
		return nil
	}
	if _, fromNetwork := errors.AsType[net.Error](r.bodyErr); fromNetwork {
		return r.bodyErr
	}
	return fmt.Errorf("its answer for %s is not Redfish", refusal.Quote(r.path))
}

// failure returns the error for an unsuccessful status. It leaves out the body, which could repeat the request's
// headers, including the password.
func (r reply) failure() error {
	switch {
	case r.status == http.StatusUnauthorized:
		return errRefused
	case r.status == http.StatusForbidden:
		return errForbidden
	case r.redirects():
		return errors.New("it answers with a redirect, which is never followed; " +
			"give its own address and protocol in bmc.url")
	default:
		return fmt.Errorf("it answers %d %s for %s", r.status, http.StatusText(r.status), refusal.Quote(r.path))
	}
}
