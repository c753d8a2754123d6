package oidc

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/time/rate"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// The tests under test/ use a real provider. The one here signs what no real one would.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, what string, err error, kind refusal.Kind, text string) {
	t.Helper()
	if refused, _ := errors.AsType[*refusal.Error](err); refused == nil || refused.Kind != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("%s:\n got %v\nwant %s", what, err, text)
	}
}

func read(t *testing.T, text string) (*Config, error) {
	path := filepath.Join(t.TempDir(), "oidc.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return readConfig(path, slog.New(slog.DiscardHandler))
}

type object = map[string]any

type provider struct {
	*httptest.Server
	t       *testing.T
	key     atomic.Pointer[ecdsa.PrivateKey]
	idToken atomic.Value
	// refusal is the error of its token endpoint, if it is set.
	refusal atomic.Value
	// fetches counts the requests for its keys, which wait while stall is locked.
	fetches atomic.Int32
	stall   sync.RWMutex
}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

// newProvider returns a provider, and a file in which it has an entry for pipelines and one for people.
func newProvider(t *testing.T) (*provider, *Config) {
	p := &provider{t: t}
	p.key.Store(newKey(t))
	p.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer any = object{"issuer": p.URL, "jwks_uri": p.URL + "/keys", "token_endpoint": p.URL + "/token"}
		switch r.URL.Path {
		case "/keys":
			p.fetches.Add(1)
			p.stall.RLock()
			defer p.stall.RUnlock()
			answer = object{"keys": []any{object{"kty": "future"}, jose.JSONWebKey{Key: p.key.Load().Public()}}}
		case "/token":
			answer = object{"access_token": "a", "refresh_token": "next", "id_token": p.idToken.Load()}
		}
		w.Header().Set("Content-Type", "application/json")
		if code := p.refusal.Load(); code != nil && r.URL.Path == "/token" {
			w.WriteHeader(http.StatusBadRequest)
			answer = object{"error": code}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	t.Cleanup(p.Close)
	config, err := read(t, fmt.Sprintf(`
publicURL: https://muster.example.com
issuers:
  - name: ci
    url: %s
    ca: %q
    audience: muster
    rules:
      - {subject: "repo:acme/*", grants: [viewer]}
      - {subject: "repo:acme/*", claims: {run.id: 12345678901234567890, protected: true}, grants: ["editor:gpu"]}
      - {subject: "repo:acme/shim", grants: ["ccm:a"]}
      - {email: robot@example.com, grants: [backup]}
  - {name: corp, url: "%[1]s", ca: %[2]q, clientID: console, clientSecret: s, rules: [{group: ops, grants: [admin]}]}
`, p.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Certificate().Raw})))
	must(t, err)
	return p, config
}

// signWith returns a good JWT of a pipeline, with some claims changed.
func (p *provider) signWith(key jose.SigningKey, changed object) string {
	all := object{"iss": p.URL, "aud": "muster", "sub": "repo:acme/fleet", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, changed)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	signer, err := jose.NewSigner(key, nil)
	must(p.t, err)
	raw, err := jwt.Signed(signer).Claims(all).Serialize()
	must(p.t, err)
	return raw
}

func (p *provider) sign(changed object) string {
	return p.signWith(jose.SigningKey{Algorithm: jose.ES256, Key: p.key.Load()}, changed)
}

func (p *provider) forge() string {
	return p.signWith(jose.SigningKey{Algorithm: jose.ES256, Key: newKey(p.t)}, nil)
}

func TestAJWTGetsTheGrantsOfEveryRuleThatItMeets(t *testing.T) {
	p, config := newProvider(t)
	run := object{"id": json.Number("12345678901234567890")}
	for want, changed := range map[string]object{
		"ci:repo:acme/fleet viewer":             {"run": run, "protected": false},
		"ci:repo:acme/fleet editor:gpu, viewer": {"run": run, "protected": true},
		"ci:admin backup":                       {"sub": "admin", "email": "robot@example.com", "email_verified": true},
	} {
		caller, err := config.CheckJWT(t.Context(), p.sign(changed), time.Now())
		if got := fmt.Sprint(caller.Name, " ", caller.Grants); err != nil || got != want {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
}

func TestABadJWTIsRefusedWithItsCause(t *testing.T) {
	p, config := newProvider(t)
	config.issuers[0].fetches.SetLimit(rate.Inf)
	good, other := strings.Split(p.sign(nil), "."), strings.Split(p.sign(object{"sub": "repo:acme/other"}), ".")
	none := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))
	for what, c := range map[string]struct{ jwt, want string }{
		"garbage":                {"a.b.c", "malformed"},
		"unsigned":               {none + "." + good[1] + ".", "not signed with a public key"},
		"without its signature":  {good[0] + "." + good[1] + ".", "not signed"},
		"with a shared secret":   {p.signWith(jose.SigningKey{Algorithm: jose.HS256, Key: make([]byte, 32)}, nil), "not signed with a public key"},
		"altered":                {good[0] + "." + other[1] + "." + good[2], "not signed by any key of its issuer"},
		"forged":                 {p.forge(), "not signed by any key of its issuer"},
		"expired":                {p.sign(object{"exp": 1e9}), "expired at 2001-09-09T01:46:40Z"},
		"without an end":         {p.sign(object{"exp": nil}), "never expires"},
		"from the future":        {p.sign(object{"nbf": time.Now().Add(time.Hour).Unix()}), "not before"},
		"of another issuer":      {p.sign(object{"iss": "https://example.com"}), `no JWT from "https://example.com"`},
		"for another audience":   {p.sign(object{"aud": "vault"}), `for the audience "vault"`},
		"for no audience":        {p.sign(object{"aud": nil}), `for the audience ""`},
		"a person's ID token":    {p.sign(object{"aud": "console", "groups": "ops"}), `for the audience "console"`},
		"of a look-alike owner":  {p.sign(object{"sub": "repo:acme-evil/fleet"}), "no rule gives ci:repo:acme-evil/fleet access"},
		"with an unverified one": {p.sign(object{"sub": "x", "email": "robot@example.com"}), "no rule"},
		"without a subject":      {p.sign(object{"sub": nil}), "does not give the claims"},
		"with a line break":      {p.sign(object{"sub": "repo:acme/a\nb"}), "cannot be a name"},
		"with a very long name":  {p.sign(object{"sub": "repo:acme/" + strings.Repeat("a", 300)}), "cannot be a name"},
		"a shim with more":       {p.sign(object{"sub": "repo:acme/shim"}), "do not go together"},
	} {
		_, err := config.CheckJWT(t.Context(), c.jwt, time.Now())
		expectError(t, what, err, refusal.Unauthenticated, c.want)
	}
	if len(config.verified.all) > 0 {
		t.Errorf("%d refused JWTs are remembered", len(config.verified.all))
	}
}

func TestAVerifiedJWTIsRememberedOnlyWhileItAndItsKeyLast(t *testing.T) {
	p, config := newProvider(t)
	now := time.Now()
	old := p.sign(nil)
	caller, err := config.CheckJWT(t.Context(), old, now)
	must(t, err)
	config.verified.put("brief", caller, caller.ExpireTime.Add(-time.Second))
	if _, found := config.verified.get("brief", caller.ExpireTime); found {
		t.Error("a JWT is remembered after its end")
	}

	p.key.Store(newKey(t))
	_, err = config.CheckJWT(t.Context(), p.sign(nil), now)
	must(t, err)
	_, err = config.CheckJWT(t.Context(), old, now)
	must(t, err)
	_, err = config.CheckJWT(t.Context(), old, now.Add(verifiedLife))
	expectError(t, "a withdrawn key", err, refusal.Unauthenticated, "not signed by any key")
}

func TestForgedJWTsDoNotFloodTheProviderOrDelayGoodOnes(t *testing.T) {
	p, config := newProvider(t)
	config.issuers[0].fetches.SetLimit(rate.Every(time.Hour))
	for range config.issuers[0].fetches.Burst() {
		_, err := config.CheckJWT(t.Context(), p.forge(), time.Now())
		expectError(t, "forged", err, refusal.Unauthenticated, "not signed by any key")
	}
	before := p.fetches.Load()
	for range 20 {
		impatient, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		_, err := config.CheckJWT(impatient, p.forge(), time.Now())
		cancel()
		expectError(t, "forged", err, refusal.Unavailable, "try again")
	}
	_, err := config.CheckJWT(t.Context(), p.sign(nil), time.Now())
	if err != nil || p.fetches.Load() != before {
		t.Errorf("the provider was asked %d more times, and a good JWT gets %v", p.fetches.Load()-before, err)
	}
}

func TestAProviderThatIsSlowDownOrUntrustedLetsNobodyIn(t *testing.T) {
	for what, breakIt := range map[string]func(*provider, *Issuer){
		"down": func(p *provider, _ *Issuer) { p.Close() },
		"slow": func(p *provider, i *Issuer) {
			i.client.Timeout = 50 * time.Millisecond
			p.stall.Lock()
			t.Cleanup(p.stall.Unlock)
		},
		"with an unknown CA": func(_ *provider, i *Issuer) { i.client = newIssuer(i.issuerSettings, "", nil, i.log).client },
	} {
		p, config := newProvider(t)
		breakIt(p, config.issuers[0])
		_, err := config.CheckJWT(t.Context(), p.sign(nil), time.Now())
		expectError(t, what, err, refusal.Unavailable, "the issuer ci is down, slow or set up wrongly")
	}
}

func TestASignInNeedsItsStateItsNonceAndAVerifiedAddress(t *testing.T) {
	p, config := newProvider(t)
	corp := config.Find("corp")
	attempt, _, err := corp.Begin(t.Context())
	must(t, err)
	finish := func(answer string, changed object) (SignIn, error) {
		all := object{"aud": "console", "nonce": attempt.Nonce, "email": "a@example.com", "email_verified": true, "groups": []string{"ops"}}
		maps.Copy(all, changed)
		p.idToken.Store(p.sign(all))
		query, _ := url.ParseQuery(answer)
		return corp.Finish(t.Context(), attempt, query)
	}
	good := "code=c&state=" + attempt.State
	if in, err := finish(good, nil); err != nil || in.Name != "corp:a@example.com" {
		t.Errorf("got %v, %v", in, err)
	}
	for _, c := range []struct {
		answer  string
		changed object
		want    string
	}{
		{"code=c&state=other", nil, "began in another browser"},
		{good + "&error=access_denied", nil, "access_denied"},
		{good, object{"nonce": "other"}, "for this very sign-in"},
		{good, object{"nonce": nil}, "for this very sign-in"},
		{good, object{"aud": "muster"}, "expected audience"},
		{good, object{"email_verified": false}, "no verified email address"},
		{good, object{"groups": "operators"}, "no rule"},
	} {
		_, err := finish(c.answer, c.changed)
		expectError(t, fmt.Sprint(c), err, refusal.Unauthenticated, c.want)
	}
}

func TestABadIDTokenNeitherConfirmsNorEndsASession(t *testing.T) {
	p, config := newProvider(t)
	p.idToken.Store(p.forge())
	next, err := config.Find("corp").Recheck(t.Context(), SignIn{RefreshToken: "old"})
	expectError(t, "forged", err, refusal.Unavailable, "the issuer corp")
	if next.RefreshToken != "next" {
		t.Errorf("the refresh token is %q", next.RefreshToken)
	}
}

func TestOnlyARefusalOfThePersonEndsASession(t *testing.T) {
	p, config := newProvider(t)
	for code, want := range map[string]refusal.Kind{
		"invalid_grant": refusal.Unauthenticated, "invalid_request": refusal.Unauthenticated, "access_denied": refusal.Unauthenticated,
		"invalid_client": refusal.Unavailable, "server_error": refusal.Unavailable,
	} {
		p.refusal.Store(code)
		_, err := config.Find("corp").Recheck(t.Context(), SignIn{RefreshToken: "old"})
		expectError(t, code, err, want, "the issuer corp")
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	const issuer = "{name: a, url: 'https://example.com', audience: muster"
	rule := func(text string) string { return "issuers: [" + issuer + ", rules: [{" + text + "}]}]" }
	subject := func(text string) string { return rule("grants: [viewer], subject: '" + text + "'") }
	for text, want := range map[string]string{
		rule("grants: [viewer]"):                                 "rules[0]: could admit anyone",
		rule("grants: [viewer], claims: {ref: refs/heads/main}"): "could admit anyone",
		rule("grants: [viewer], subject: ''"):                    "could admit anyone",
		rule("grants: [viewer], email: '*@gmail.com'"):           "no wildcard",
		subject("*"):                                              "could admit strangers",
		subject("repo:*"):                                         "could admit strangers",
		subject("repo:acme*"):                                     "could admit strangers",
		subject("system:serviceaccount:*"):                        "could admit strangers",
		subject("system:serviceaccount:ci*"):                      "could admit strangers",
		subject("project_path:*/fleet:*"):                         "could admit strangers",
		subject("https://example.com/*"):                          "could admit strangers",
		rule("subject: s, group: , grants: [admin]"):              "has no value",
		rule("subject: s, claim: {a: b}"):                         `did you mean "claims"`,
		rule("subject: s"):                                        "grants: is required",
		rule("subject: s, grants: [root]"):                        "is not a role",
		rule("subject: s, grants: [boot]"):                        "only for tokens",
		rule("subject: s, grants: [ccm], scale: true"):            "goes only with the grant ccm:CLUSTER",
		"issuers: [{name: 'a:b', url: 'https://a', audience: a}]": "name: \"a:b\" is not valid",
		"issuers: [{name: a, url: 'http://a', audience: a}]":      "give the https URL",
		"issuers: [{name: a, url: 'https://a'}]":                  "needs either clientID",
		"issuers: [{name: a, url: 'https://a', clientID: a}]":     "publicURL",
		"issuers: [{name: a, url: 'https://a', clientID: b}]":     "clientSecret: is required",
		"issuers: [" + issuer + "}, " + issuer + "}]":             "is given twice",
		"issuers: [" + issuer + ", keys: '{}'}]":                  "has no public key",
		"issuers: [" + issuer + ", ca: x}]":                       "holds no PEM",
		"issuers: [" + issuer + ", caFile: missing}]":             "caFile",
		"recheckEvery: 2h":                                        "use 1s to 30m",
		"issuers: [" + issuer + "}, {name: b, url: 'https://example.com', clientID: muster}]": "the same JWTs as the issuer a",
	} {
		_, err := read(t, text)
		expectError(t, text, err, refusal.Invalid, want)
	}
	for _, good := range []string{"repo:acme/*", "repo:acme/fleet:ref:refs/tags/v*", "system:serviceaccount:ci:*", "spiffe://example.com/ci/*"} {
		_, err := read(t, subject(good))
		must(t, err)
	}
}
