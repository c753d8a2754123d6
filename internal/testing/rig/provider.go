package rig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"k8s.io/client-go/util/cert"
)

//go:embed provider.mjs
var providerScript []byte

// A Provider is npm's oidc-provider, with a private CA. It knows alice, who is in the group ops, and bob, who is in none.
type Provider struct {
	*Process
	URL string
	// OIDCFile is for the daemon's --oidc. The group ops gets operator:gpu and viewer, the group staff viewer, and the
	// pipeline editor.
	OIDCFile string

	ca   []byte
	http *http.Client
}

const oidcFile = `publicURL: %s
recheckEvery: 1s
issuers:
  - name: corp
    url: %[2]s
    caFile: %[3]s
    clientID: muster
    clientSecret: secret
    rules:
      - {group: ops, grants: ["operator:gpu", viewer]}
      - {group: staff, grants: [viewer]}
  - name: ci
    url: %[2]s
    caFile: %[3]s
    audience: pipelines
    rules:
      - {subject: pipeline, grants: [editor]}
`

// StartProvider starts a provider for the daemon that browsers reach at publicURL, and waits until it answers.
func (r *Rig) StartProvider(ctx context.Context, publicURL string) (*Provider, error) {
	library := filepath.Join(Root(), ".cache/tools/oidc-provider/node_modules/oidc-provider/lib/index.js")
	node, errNode := exec.LookPath("node")
	if _, err := os.Stat(library); err != nil || errNode != nil {
		return nil, fmt.Errorf("node or oidc-provider %w; make test-programs fetches the provider with npm", ErrMissing)
	}
	ca, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return nil, err
	}
	p := &Provider{URL: "https://" + FreeAddress(), ca: ca}
	p.http = p.Browser()
	dir, err := os.MkdirTemp(r.Dir, "provider-")
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.WriteFile(path, content, 0o600))
		return path
	}
	script, caFile, keyFile := write("provider.mjs", providerScript), write("tls.crt", ca), write("tls.key", key)
	p.OIDCFile = write("oidc.yaml", fmt.Appendf(nil, oidcFile, publicURL, p.URL, caFile))
	if err != nil {
		return nil, err
	}
	p.Process, err = r.Start(node, script, library, p.URL, caFile, keyFile, publicURL+"/ui/sso/corp/callback")
	if err != nil {
		return nil, err
	}
	if err := p.Await(ctx, func() error { return p.SetGroups(ctx, "alice", "ops") }); err != nil {
		return nil, err
	}
	return p, p.SetGroups(ctx, "bob", "")
}

// SetGroups puts NAME@example.com into one group.
func (p *Provider) SetGroups(ctx context.Context, name, group string) error {
	claims := fmt.Sprintf(`{"email": "%s@example.com", "email_verified": true, "groups": [%q]}`, name, group)
	_, err := Fetch(ctx, p.http, http.MethodPost, p.URL+"/test/person?name="+name, claims)
	return err
}

// ReplaceKey makes the provider sign with a key that it has never published.
func (p *Provider) ReplaceKey(ctx context.Context) error {
	_, err := Fetch(ctx, p.http, http.MethodPost, p.URL+"/test/key", "")
	return err
}

// PipelineJWT returns a new JWT of the subject pipeline.
func (p *Provider) PipelineJWT(ctx context.Context) (string, error) {
	config := clientcredentials.Config{
		ClientID: "pipeline", ClientSecret: "secret", TokenURL: p.URL + "/token",
		EndpointParams: url.Values{"resource": {"urn:muster"}},
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, p.http))
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}

// Browser returns a client with cookies of its own, which trusts the provider and some running daemons.
func (p *Provider) Browser(daemons ...*Daemon) *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.ca)
	for _, d := range daemons {
		ca, _ := os.ReadFile(d.CAFile()) // without it, the first request says what is wrong
		roots.AppendCertsFromPEM(ca)
	}
	jar, _ := cookiejar.New(nil) // it never fails
	return &http.Client{Jar: jar, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

// SignIn opens a link that begins a sign-in, chooses a person, and returns the page at which the browser ends.
func (p *Provider) SignIn(ctx context.Context, browser *http.Client, link, name string) (page string, _ error) {
	for range 2 {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
		if err != nil {
			return "", err
		}
		resp, err := browser.Do(req)
		if err != nil {
			return "", err
		}
		body, err := io.ReadAll(resp.Body)
		if err := errors.Join(err, resp.Body.Close()); err != nil {
			return "", err
		}
		page, link = html.UnescapeString(string(body)), resp.Request.URL.String()+"?as="+name
		if !strings.HasPrefix(link, p.URL+"/interaction/") {
			break
		}
	}
	return page, nil
}

var loginCode = regexp.MustCompile(`id="code">(\w+)<`)

// LoginCode signs a person in for muster login, and returns the code that the page shows.
func (p *Provider) LoginCode(ctx context.Context, d *Daemon, challenge, name string) (string, error) {
	page, err := p.SignIn(ctx, p.Browser(d), d.URL()+"/ui/sso/corp?challenge="+challenge, name)
	if found := loginCode.FindStringSubmatch(page); found != nil {
		return found[1], nil
	}
	return "", errors.Join(err, fmt.Errorf("the page has no code: %s", page))
}
