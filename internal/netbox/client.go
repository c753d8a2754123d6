// Package netbox reads devices and virtual machines from NetBox 3 and 4. It only reads, and calls no URL but those that
// it builds under the one that it is given.
//
// What it returns decides whether a field is cleared or a machine retired. So it would rather fail than return
// a part: it checks that the pages add up, and that NetBox has understood each filter.
package netbox

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/muster-ccm/muster/internal/text/bounded"
)

const requestTimeout = 2 * time.Minute

var answerLimit = bounded.Limit{Bytes: 128 << 20, Advice: "check the URL"}

// An overloadError is a failure that a request for fewer objects may not have.
type overloadError struct{ error }

func (e overloadError) Unwrap() error { return e.error }

// A Client is safe for concurrent use.
type Client struct {
	api   *url.URL
	token string
	http  *http.Client
	// shrinks counts the times that pages were made smaller.
	shrinks atomic.Int32
}

// New takes NetBox's address, with or without /api. If caPEM is empty, the system's authorities are trusted.
func New(address, token string, caPEM []byte) (*Client, error) {
	api, err := url.Parse(strings.TrimSpace(address))
	if err != nil || api.Scheme != "http" && api.Scheme != "https" || api.Host == "" || api.User != nil || api.RawQuery != "" {
		// It is not quoted, because it may have a password in it.
		return nil, errors.New("the URL is not valid; give one such as https://netbox.example.com, without a login or a query")
	}
	api.Path, api.Fragment = strings.TrimSuffix(strings.TrimRight(api.Path, "/"), "/api")+"/api/", ""

	words := strings.Fields(token)
	if len(words) == 2 && (words[0] == "Token" || words[0] == "Bearer") { // NetBox shows a new token with that word
		words = words[1:]
	}
	if len(words) != 1 {
		return nil, errors.New("NetBox's token must be one word; put it in NETBOX_TOKEN, or in the file that --netbox-token-file names")
	}

	transport := http.DefaultTransport.(*http.Transport).Clone()
	if len(caPEM) > 0 {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(caPEM) {
			return nil, errors.New("--netbox-ca-file has no certificate in PEM")
		}
	}
	return &Client{api: api, token: words[0], http: &http.Client{
		Transport: transport, Timeout: requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close ends the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// A statusError is NetBox's own refusal of a request.
type statusError struct {
	code         int
	path, detail string
}

func (e *statusError) Error() string {
	message := fmt.Sprintf("NetBox answers %d for %s: %s", e.code, e.path, e.detail)
	if e.code == http.StatusUnauthorized || e.code == http.StatusForbidden {
		message += "; check the token, and that it may view sites, devices, virtual machines and their interfaces, " +
			"or leave one kind out with --kind"
	}
	return message
}

func hasStatus(err error, code int) bool {
	refused, ok := errors.AsType[*statusError](err)
	return ok && refused.code == code
}

// get decodes the answer for a path under /api/.
func (c *Client) get(ctx context.Context, path string, query url.Values, into any) error {
	target := c.api.JoinPath(path)
	target.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	scheme := "Token "
	if strings.HasPrefix(c.token, "nbt_") {
		scheme = "Bearer "
	}
	req.Header.Set("Authorization", scheme+c.token)
	req.Header.Set("Accept", "application/json")

	resp, err := c.http.Do(req)
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return fmt.Errorf("cannot verify NetBox at %s; give its authority's certificate as --netbox-ca-file", c.api.Host)
	}
	if err != nil {
		err = fmt.Errorf("cannot reach NetBox at %s: %w", c.api.Host, errors.Unwrap(err))
		// gunicorn closes the connection of a worker that takes too long.
		if errors.Is(err, io.EOF) || errors.Is(err, context.DeadlineExceeded) {
			return overloadError{err}
		}
		return err
	}
	defer resp.Body.Close()
	body, err := answerLimit.ReadAll(resp.Body)
	switch {
	case err != nil:
		return overloadError{fmt.Errorf("NetBox's answer for %s: %w", target.Path, err)}
	case resp.StatusCode == http.StatusBadGateway || resp.StatusCode == http.StatusGatewayTimeout:
		return overloadError{fmt.Errorf("the proxy in front of NetBox answers %s for %s", resp.Status, target.Path)}
	case resp.Header.Get("Location") != "":
		return fmt.Errorf("%s redirects to %.200q; give NetBox's own URL, which a token opens without a login page",
			target.Path, resp.Header.Get("Location"))
	case !json.Valid(body): // so a proxy's 404 is never taken for a deleted machine
		return fmt.Errorf("the answer for %s is %s, and not NetBox's JSON; check the URL", target.Path, resp.Status)
	case resp.StatusCode != http.StatusOK:
		detail := strings.ReplaceAll(strings.Join(strings.Fields(string(body)), " "), c.token, "…")
		return &statusError{resp.StatusCode, target.Path, fmt.Sprintf("%.300s", detail)}
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("NetBox's answer for %s is not as expected: %w", target.Path, err)
	}
	return nil
}

const (
	pageSize = 1000
	// Each shrink leaves a quarter of the page, so the smallest has 15 objects.
	maxShrinks = 3
	// maxObjects is as many machines as the daemon takes in one import.
	maxObjects = 200_000
	// listAttempts lets a listing succeed although someone edits NetBox during it.
	listAttempts = 3
)

type page[T any] struct {
	Count   *int `json:"count"`
	Results []T  `json:"results"`
}

type identified interface{ id() int64 }

var errShifted = errors.New("its pages do not add up, so some objects may be missing or repeated; " +
	"if nobody is editing NetBox, check for a cache or proxy in front of it")

// list returns every object of a listing, in order of id.
func list[T identified](ctx context.Context, c *Client, path string, filters url.Values) (all []T, err error) {
	for range listAttempts {
		all, err = listOnce[T](ctx, c, path, filters)
		if !errors.Is(err, errShifted) {
			return all, err
		}
	}
	return nil, fmt.Errorf("NetBox's %s: %w", path, err)
}

// listOnce asks for the objects after the last id, because pages by offset skip and repeat. Each page's
// count is then how many objects remain. The URL of the next page is not followed, since a proxy may have the wrong host in it.
func listOnce[T identified](ctx context.Context, c *Client, path string, filters url.Values) (all []T, _ error) {
	query := url.Values{"ordering": {"id"}}
	maps.Copy(query, filters)
	var last int64
	for total := -1; len(all) != total; {
		var p page[T]
		if err := c.getPage(ctx, path, query, &p); err != nil {
			return nil, err
		}
		switch {
		case p.Count == nil || p.Results == nil:
			return nil, fmt.Errorf("the answer for %s is not a list of NetBox's; check the URL", path)
		case *p.Count > maxObjects:
			return nil, fmt.Errorf("NetBox's %s has %d objects, and the limit is %d; add a --filter", path, *p.Count, maxObjects)
		case total < 0:
			total = *p.Count
		}
		if len(all)+*p.Count != total || len(p.Results) > *p.Count || len(p.Results) == 0 && *p.Count > 0 {
			return nil, errShifted
		}
		for _, object := range p.Results {
			if object.id() <= last {
				return nil, errShifted
			}
			last = object.id()
		}
		all = append(all, p.Results...)
		query.Set("id__gt", strconv.FormatInt(last, 10))
	}
	return all, nil
}

// getPage asks for fewer objects if NetBox cannot deliver that many. Later pages are then as small.
func (c *Client) getPage(ctx context.Context, path string, query url.Values, into any) error {
	for {
		shrinks := c.shrinks.Load()
		query.Set("limit", strconv.Itoa(pageSize>>(2*shrinks)))
		err := c.get(ctx, path, query, into)
		if _, isOverload := errors.AsType[overloadError](err); !isOverload || shrinks == maxShrinks {
			return err
		}
		c.shrinks.Store(shrinks + 1)
	}
}

// count returns how many objects a listing has.
func (c *Client) count(ctx context.Context, path string, filters url.Values) (int, error) {
	query := url.Values{"limit": {"1"}, "brief": {"1"}}
	maps.Copy(query, filters)
	var p page[struct{}]
	if err := c.get(ctx, path, query, &p); err != nil {
		return 0, err
	}
	if p.Count == nil {
		return 0, fmt.Errorf("the answer for %s is not a list of NetBox's; check the URL", path)
	}
	return *p.Count, nil
}
