package oidc

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/refusal"
)

const (
	// requestTimeout is for each request to a provider.
	requestTimeout = 10 * time.Second
	maxAnswerBytes = 1 << 20
)

// An Issuer is one entry of the file.
type Issuer struct {
	issuerSettings
	rules       []rule
	redirectURL string
	client      *http.Client
	log         *slog.Logger

	// latest is nil until the provider has answered once.
	latest   atomic.Pointer[published]
	fetching singleflight.Group
	// Anyone can send a JWT with an unknown key, or a made-up code. These keep that from flooding the provider.
	fetches, exchanges *rate.Limiter
}

// published is what a provider says about itself. With pasted keys, it has only those.
type published struct {
	keys     *gooidc.StaticKeySet
	provider *gooidc.Provider
	askedAt  time.Time

	KeysURL     string   `json:"jwks_uri"`
	Scopes      []string `json:"scopes_supported"`
	AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
}

func newIssuer(s issuerSettings, publicURL string, roots *x509.CertPool, log *slog.Logger) *Issuer {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return &Issuer{
		// Each issuer has a callback of its own, so that one is never sent another's code.
		issuerSettings: s, redirectURL: publicURL + "/ui/sso/" + s.Name + "/callback", log: log,
		client:  &http.Client{Transport: strictTransport{transport}, Timeout: requestTimeout},
		fetches: rate.NewLimiter(rate.Every(2*time.Second), 3), exchanges: rate.NewLimiter(10, 20),
	}
}

// A strictTransport sends nothing without TLS, whatever a provider's document or redirect says, and limits each answer.
type strictTransport struct{ http.RoundTripper }

func (t strictTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme != "https" {
		return nil, errors.New("the provider names an address that is not https")
	}
	resp, err := t.RoundTripper.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxAnswerBytes)
	}
	return resp, err
}

// failed logs why a request to the provider has failed. The error that it returns may be shown to a stranger.
func (i *Issuer) failed(err error) error {
	i.log.Warn("a request to an OpenID provider failed", "issuer", i.Name, "error", token.Redact(fmt.Sprintf("%.500s", err)))
	return i.errUnavailable()
}

func (i *Issuer) errUnavailable() error {
	return refusal.New(refusal.Unavailable,
		"the issuer %s is down, slow or set up wrongly; try again, or see the daemon's log. Tokens still work", i.Name)
}

// known returns what the provider has last published, and asks it only if it has never answered.
func (i *Issuer) known(ctx context.Context) (*published, error) {
	if p := i.latest.Load(); p != nil {
		return p, nil
	}
	return i.fetch(ctx)
}

// fetch asks the provider, once for all who are waiting. They wait for their turn and are not refused, so a flood of
// forged JWTs cannot keep out one that is signed with a new key.
func (i *Issuer) fetch(ctx context.Context) (*published, error) {
	done := i.fetching.DoChan("", func() (any, error) {
		time.Sleep(i.fetches.Reserve().Delay())
		p, err := i.discover(gooidc.ClientContext(context.Background(), i.client))
		if err != nil {
			return nil, i.failed(err)
		}
		i.latest.Store(p)
		return p, nil
	})
	select {
	case result := <-done:
		p, _ := result.Val.(*published)
		return p, result.Err
	case <-ctx.Done():
		return nil, i.errUnavailable()
	}
}

func (i *Issuer) discover(ctx context.Context) (*published, error) {
	askedAt := time.Now()
	provider, err := gooidc.NewProvider(ctx, i.URL)
	if err != nil {
		return nil, err
	}
	p := &published{provider: provider, askedAt: askedAt}
	if err := provider.Claims(p); err != nil {
		return nil, err
	}
	resp, err := i.client.Get(p.KeysURL)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err == nil {
		p.keys, err = parseKeys(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s (%s): %w", p.KeysURL, resp.Status, err)
	}
	return p, nil
}

// parseKeys reads a JWKS. It passes over the keys that are for something else, or of an unknown type.
func parseKeys(data []byte) (*gooidc.StaticKeySet, error) {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(data, &set) != nil {
		return nil, errors.New(`is not JSON like {"keys": […]}`)
	}
	keys := new(gooidc.StaticKeySet)
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if json.Unmarshal(raw, &key) == nil && key.IsPublic() && key.Use != "enc" {
			keys.PublicKeys = append(keys.PublicKeys, key.Key)
		}
	}
	if len(keys.PublicKeys) == 0 {
		return nil, errors.New("has no public key for signatures")
	}
	return keys, nil
}
