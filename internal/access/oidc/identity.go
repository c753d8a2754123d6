package oidc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
)

const maxNameBytes = 256

// An Identity is a person or a pipeline that some rule admits.
type Identity struct {
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	// Name is ISSUER:NAME. No token's name and no issuer's name has a colon, so it is nobody else's.
	Name   string      `json:"name"`
	Grants auth.Grants `json:"grants"`
	Scale  bool        `json:"-"`
	// Rules has the ids of the rules that matched.
	Rules []string `json:"rules"`
}

// Caller returns the identity as it calls with a credential.
func (id *Identity) Caller(credential string, end time.Time) auth.Caller {
	caller, _ := auth.Caller{
		Name: id.Name, Issuer: id.Issuer, Grants: id.Grants, MayScale: id.Scale || id.Grants.Have(auth.Admin),
		Credential: credential, ExpireTime: end,
	}.As(auth.Roles...)
	return caller
}

// identify applies the issuer's rules to claims that it has vouched for.
func (i *Issuer) identify(c claims) (Identity, error) {
	name := c.one(i.NameClaim)
	switch {
	case name == "" && i.NameClaim == "email":
		return Identity{}, refuse("the issuer %s gives no verified email address; verify yours, or have nameClaim set to another claim", i.Name)
	case name == "" || c.one("sub") == "":
		return Identity{}, refuse("the issuer %s does not give the claims sub and %s; check its nameClaim", i.Name, i.NameClaim)
	case len(name) > maxNameBytes || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return Identity{}, refuse("%s cannot be a name; it must be at most %d bytes of visible text", refusal.Quote(name), maxNameBytes)
	}

	id := Identity{Issuer: i.Name, Subject: c.one("sub"), Name: i.Name + ":" + name}
	var granted []string
	for _, r := range i.rules {
		if r.matches(c) {
			granted, id.Rules = append(granted, r.Grants...), append(id.Rules, r.id)
			id.Scale = id.Scale || r.Scale
		}
	}
	if len(granted) == 0 {
		return Identity{}, refuse("no rule gives %s access; ask an administrator to add one to the daemon's --oidc file", id.Name)
	}
	var err error
	id.Grants, err = auth.ParseGrants(granted...)
	if err != nil {
		return Identity{}, refuse("the rules that match %s do not go together: %v", id.Name, err)
	}
	return id, nil
}

func refuse(format string, args ...any) error {
	return refusal.New(refusal.Unauthenticated, format, args...)
}

// claims has each claim's values as text. A claim within another has a name such as realm_access.roles.
type claims map[string][]string

// claimsOf reads an ID token or a UserInfo. It drops an email address that the same source does not call verified.
func claimsOf(source interface{ Claims(into any) error }) (claims, error) {
	var raw json.RawMessage
	if err := source.Claims(&raw); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber() // so that a large id keeps its digits
	var all map[string]any
	err := decoder.Decode(&all)
	c := claims{}
	for name, value := range all {
		c.add(name, value)
	}
	if c.one("email_verified") != "true" {
		delete(c, "email")
	}
	return c, err
}

func (c claims) add(name string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, inner := range value {
			c.add(name+"."+key, inner)
		}
	case []any:
		for _, item := range value {
			c.add(name, item)
		}
	default:
		c[name] = append(c[name], fmt.Sprint(value))
	}
}

func (c claims) has(name, value string) bool { return slices.Contains(c[name], value) }

// one returns "" unless the claim has exactly one value.
func (c claims) one(name string) string {
	if len(c[name]) != 1 {
		return ""
	}
	return c[name][0]
}
