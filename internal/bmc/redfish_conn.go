package bmc

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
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

// An untrustedError means that the BMC's certificate is not trusted under the credential's TLS settings.
type untrustedError struct{ fingerprint string }

func (e *untrustedError) Error() string {
	return "its certificate is not trusted for this name; set caFile in its credentials, " +
		"or, if this certificate really is the BMC's, add it to their fingerprints: sha256:" + e.fingerprint
}

func (c *credential) tlsConfig(host string) *tls.Config {
	config := &tls.Config{
		ServerName:         host,
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, // VerifyConnection does all the verification
		VerifyConnection:   func(state tls.ConnectionState) error { return c.verify(host, state.PeerCertificates) },
	}
	if c.LegacyCiphers {
		config.MinVersion = tls.VersionTLS10
		for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
	}
	return config
}

// describeHandshake says how to fix a failed handshake. It matches the error's text, because crypto/tls has no types
// for these errors.
func (c *credential) describeHandshake(err error) string {
	text := err.Error()
	switch {
	case strings.Contains(text, "failed to parse certificate"):
		return "its certificate is malformed; give the BMC a new certificate"
	case strings.Contains(text, "keys are insecure"):
		return "its certificate's RSA key is shorter than 1024 bits; give the BMC a new certificate"
	case strings.Contains(text, "certificate required"):
		return "it demands a client certificate, and muster has none; configure the BMC to need only a password"
	case c.LegacyCiphers:
		return "the TLS handshake fails even with legacyCiphers; update the BMC's firmware, or use ipmi://"
	default:
		return "the TLS handshake fails; for an old BMC, set legacyCiphers in its credentials"
	}
}

func (c *credential) verify(host string, chain []*x509.Certificate) error {
	fingerprint := fmt.Sprintf("%x", sha256.Sum256(chain[0].Raw))
	if c.InsecureSkipVerify || slices.Contains(c.Fingerprints, fingerprint) {
		return nil
	}
	options := x509.VerifyOptions{DNSName: host, Roots: c.roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	// If there are fingerprints but no caFile, trust only the fingerprints, and not the system's root CAs.
	onlyFingerprints := c.roots == nil && len(c.Fingerprints) > 0
	if _, err := chain[0].Verify(options); err != nil || onlyFingerprints {
		return &untrustedError{fingerprint}
	}
	return nil
}
