package oidc

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/strictyaml"
)

type fileSettings struct {
	PublicURL    string        `yaml:"publicURL"`
	RecheckEvery time.Duration `yaml:"recheckEvery"`
	Issuers      []yaml.Node   `yaml:"issuers"`
}

type issuerSettings struct {
	Name             string      `yaml:"name"`
	URL              string      `yaml:"url"`
	CA               string      `yaml:"ca"`
	CAFile           string      `yaml:"caFile"`
	ClientID         string      `yaml:"clientID"`
	ClientSecret     string      `yaml:"clientSecret"`
	ClientSecretFile string      `yaml:"clientSecretFile"`
	Scopes           []string    `yaml:"scopes"`
	Audience         string      `yaml:"audience"`
	Keys             string      `yaml:"keys"`
	KeysFile         string      `yaml:"keysFile"`
	NameClaim        string      `yaml:"nameClaim"`
	GroupsClaim      string      `yaml:"groupsClaim"`
	Rules            []yaml.Node `yaml:"rules"`
}

// A reader builds a Config, and collects every problem of its file.
type reader struct {
	*Config
	dir string
	log *slog.Logger
	bad refusal.Fields
}

func readConfig(path string, log *slog.Logger) (*Config, error) {
	data, err := bounded.Settings.ReadFile(path)
	if err != nil {
		return nil, err
	}
	root, err := strictyaml.Document(data)
	if err != nil {
		return nil, err
	}
	r := reader{dir: filepath.Dir(path), log: log}
	settings := fileSettings{RecheckEvery: 5 * time.Minute}
	strictyaml.Read(&r.bad, "", root, &settings)
	r.Config = &Config{
		PublicURL: strings.TrimSuffix(settings.PublicURL, "/"), RecheckEvery: settings.RecheckEvery,
		sources: []string{string(data)}, ruleIDs: map[string]bool{},
	}
	for i, node := range settings.Issuers {
		r.addIssuer(fmt.Sprintf("issuers[%d]", i), &node)
	}

	public, isHTTPS := parseHTTPS(r.PublicURL)
	isNeeded := r.PublicURL != "" || len(r.ForPeople()) > 0
	if isNeeded && (!isHTTPS || public.Path != "") {
		r.bad.Add("publicURL", "%s is not valid; say where browsers reach the daemon, like https://muster.example.com:7441",
			refusal.Quote(r.PublicURL))
	}
	if r.RecheckEvery < time.Second || r.RecheckEvery > 30*time.Minute {
		r.bad.Add("recheckEvery", "%v is not valid; use 1s to 30m", r.RecheckEvery)
	}
	return r.Config, r.bad.Err(refusal.Invalid)
}

func parseHTTPS(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && u.Scheme == "https" && u.Host != "" && u.User == nil && !strings.ContainsAny(text, "?#")
}

func (r *reader) addIssuer(path string, node *yaml.Node) {
	s := issuerSettings{GroupsClaim: "groups"}
	strictyaml.Read(&r.bad, path, node, &s)
	s.CA = r.valueOrFile(path+".ca", s.CA, s.CAFile)
	s.ClientSecret = r.valueOrFile(path+".clientSecret", s.ClientSecret, s.ClientSecretFile)
	s.Keys = r.valueOrFile(path+".keys", s.Keys, s.KeysFile)
	if s.ClientID != "" {
		s.NameClaim = cmp.Or(s.NameClaim, "email")
	}
	s.NameClaim = cmp.Or(s.NameClaim, "sub")
	r.checkIssuer(path, s)

	var roots *x509.CertPool // nil means the system's
	if s.CA != "" {
		roots = x509.NewCertPool()
		isAdded := roots.AppendCertsFromPEM([]byte(s.CA))
		if !isAdded {
			r.bad.Add(path+".ca", "holds no PEM certificate; give that of the provider's CA")
		}
	}
	issuer := newIssuer(s, r.PublicURL, roots, r.log)
	if s.Keys != "" {
		keys, err := parseKeys([]byte(s.Keys))
		if err != nil {
			r.bad.Add(path+".keys", "%v; paste the issuer's JWKS, as from kubectl get --raw /openid/v1/jwks", err)
		}
		issuer.latest.Store(&published{keys: keys})
	}
	for i, node := range s.Rules {
		rule := readRule(&r.bad, fmt.Sprintf("%s.rules[%d]", path, i), &node, s)
		issuer.rules, r.ruleIDs[rule.id] = append(issuer.rules, rule), true
	}
	r.issuers = append(r.issuers, issuer)
}

func (r *reader) checkIssuer(path string, s issuerSettings) {
	if len(content.IsDNS1123Label(s.Name)) > 0 {
		r.bad.Add(path+".name", "%s is not valid; use lower-case letters, digits and '-', such as corp", refusal.Quote(s.Name))
	}
	if _, isHTTPS := parseHTTPS(s.URL); !isHTTPS {
		r.bad.Add(path+".url", "%s is not valid; give the https URL that the issuer's JWTs have as iss", refusal.Quote(s.URL))
	}
	switch {
	case (s.ClientID == "") == (s.Audience == ""):
		r.bad.Add(path, "needs either clientID, for people, or audience, for pipelines; for both, list the issuer twice")
	case s.ClientID != "" && s.Keys != "":
		r.bad.Add(path+".keys", "is only for pipelines, since signing in needs the provider itself; remove it")
	case s.ClientID != "" && s.ClientSecret == "": // with one, a refresh token from the store is of no use by itself
		r.bad.Add(path+".clientSecret", "is required; register the daemon as a confidential client, and give its secret")
	case s.ClientID == "" && (s.ClientSecret != "" || len(s.Scopes) > 0):
		r.bad.Add(path, "has clientSecret or scopes, which go only with clientID; remove them")
	}
	for _, other := range r.issuers {
		// Clusters often have the same URL, and then only their keys tell them apart.
		haveOwnKeys := s.Keys != "" && other.Keys != "" && s.Keys != other.Keys
		switch {
		case other.Name == s.Name:
			r.bad.Add(path+".name", "%s is given twice; choose another, since it keeps their people apart", refusal.Quote(s.Name))
		case other.URL == s.URL && other.audience() == s.audience() && !haveOwnKeys:
			r.bad.Add(path, "would take the same JWTs as the issuer %s; give it another audience", other.Name)
		}
	}
}

// audience is what the issuer's JWTs must have as aud.
func (s issuerSettings) audience() string { return cmp.Or(s.ClientID, s.Audience) }

// valueOrFile returns a setting that has a second form, whose key ends in File.
func (r *reader) valueOrFile(path, value, file string) string {
	if file == "" {
		return strings.TrimSpace(value)
	}
	if !filepath.IsAbs(file) {
		file = filepath.Join(r.dir, file)
	}
	data, err := bounded.Settings.ReadFile(file)
	text := strings.TrimSpace(string(data))
	switch {
	case value != "":
		r.bad.Add(path, "is given both here and as a file; keep one")
	case err != nil:
		r.bad.Add(path+"File", "%v", err)
	case text == "":
		r.bad.Add(path+"File", "%s is empty", file)
	}
	r.sources = append(r.sources, text)
	return text
}
