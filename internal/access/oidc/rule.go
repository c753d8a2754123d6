package oidc

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/strictyaml"
)

type ruleSettings struct {
	Subject string            `yaml:"subject"`
	Email   string            `yaml:"email"`
	Group   string            `yaml:"group"`
	Claims  map[string]string `yaml:"claims"`
	Grants  []string          `yaml:"grants"`
	Scale   bool              `yaml:"scale"`
}

// A rule gives its grants to whoever meets all of its conditions.
type rule struct {
	ruleSettings
	groupsClaim string
	// id changes with anything that changes whom the rule admits, under which name, or to what.
	id string
}

// ownedPrefix matches a subject whose * comes after a kind and its whole owner, as in repo:acme/* or spiffe://domain/team/*.
var ownedPrefix = regexp.MustCompile(`^[^*:/]+(://[^*/]+)?[:/][^*:/]+[:/][^*]*\*$`)

// readRule refuses a rule that does not say whom it admits. A public issuer signs for anyone, with any audience, and
// with claims such as a branch's name that anyone can choose. Only a subject, an address or a group has an owner.
func readRule(bad *refusal.Fields, path string, node *yaml.Node, issuer issuerSettings) rule {
	var s ruleSettings
	strictyaml.Read(bad, path, node, &s)
	if s.Subject+s.Email+s.Group == "" {
		bad.Add(path, "could admit anyone whom the issuer knows; give it a subject, an email or a group")
	}
	// A ServiceAccount's kind has two words, and its owner is a namespace.
	if strings.Contains(s.Subject, "*") && !ownedPrefix.MatchString(strings.TrimPrefix(s.Subject, "system:")) {
		bad.Add(path+".subject", "%s could admit strangers; put one * at the end, after a whole owner, as in repo:acme/*",
			refusal.Quote(s.Subject))
	}
	if strings.Contains(s.Email+s.Group+strings.Join(slices.Collect(maps.Values(s.Claims)), ""), "*") {
		bad.Add(path, "has a * outside its subject, where it is no wildcard; give the whole value")
	}

	grants, err := auth.ParseGrants(s.Grants...)
	switch {
	case err != nil:
		bad.Add(path+".grants", "%v", err)
	case len(grants) == 0:
		bad.Add(path+".grants", "is required; give a list such as [viewer, operator:gpu]")
	case grants.Have(auth.Enroll, auth.Boot):
		bad.Add(path+".grants", "the roles enroll and boot are only for tokens; use muster token create")
	case grants.Have(auth.CCM) && issuer.ClientID != "":
		bad.Add(path+".grants", "the role ccm is for a shim, and this issuer signs in people; use an issuer with an audience")
	case s.Scale && (grants[0].Role != auth.CCM || grants[0].Cluster == ""):
		bad.Add(path+".scale", "goes only with the grant ccm:CLUSTER; remove it")
	}
	s.Grants = grants.Texts()

	meaning := fmt.Appendf(nil, "%q %q %q %t",
		[]string{issuer.Name, issuer.URL, issuer.ClientID, issuer.NameClaim, issuer.GroupsClaim, s.Subject, s.Email, s.Group},
		s.Claims, s.Grants, s.Scale)
	return rule{ruleSettings: s, groupsClaim: issuer.GroupsClaim, id: fmt.Sprintf("%.16x", sha256.Sum256(meaning))}
}

func (r rule) matches(c claims) bool {
	for name, value := range r.Claims {
		if !c.has(name, value) {
			return false
		}
	}
	prefix, isPrefix := strings.CutSuffix(r.Subject, "*")
	hasSubject := r.Subject == "" || c.one("sub") == r.Subject || isPrefix && strings.HasPrefix(c.one("sub"), prefix)
	hasEmail := r.Email == "" || c.one("email") == r.Email
	hasGroup := r.Group == "" || c.has(r.groupsClaim, r.Group)
	return hasSubject && hasEmail && hasGroup
}
