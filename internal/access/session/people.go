package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/access/oidc"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const (
	// unconfirmedLife is how long a person's session lasts after the provider has last confirmed it.
	unconfirmedLife = time.Hour
	// maxPerPerson bounds what one person can store. Beyond it, their oldest session ends.
	maxPerPerson = 20
	// secretSuffix tells a session's secret from a token's. It begins like one, so that it is redacted like one.
	secretSuffix = ".session"
)

// The clients that a person signs in to.
const consoleClient, cliClient = "console", "cli"

var people = ledger.Map[*person]{Bucket: PeopleBucket, Decode: func(value []byte) (*person, error) {
	p := new(person)
	return p, json.Unmarshal(value, p)
}}

// A person is one session of somebody whom a provider has signed in. One that is in a snapshot must not be changed.
type person struct {
	oidc.SignIn
	// Key is the hash of the session's secret, in hex.
	Key       string    `json:"key"`
	Client    string    `json:"client"`
	Address   string    `json:"address"`
	Start     time.Time `json:"start"`
	Confirmed time.Time `json:"confirmed"`
	NextCheck time.Time `json:"nextCheck"`
	// Challenge is set while this is no session yet, but a code that muster login may redeem. Key is then the code's hash.
	Challenge string `json:"challenge,omitempty"`
}

func (p *person) id() string { return p.Key[:12] }

func (p *person) isCode() bool { return p.Challenge != "" }

func (p *person) end() time.Time {
	if p.isCode() {
		return p.Start.Add(codeLife)
	}
	return p.Start.Add(min(Life, p.Confirmed.Sub(p.Start)+unconfirmedLife))
}

// latestEnd is when the session ends if the provider confirms it each time that it can be asked.
func (p *person) latestEnd() time.Time {
	if p.RefreshToken == "" {
		return p.end()
	}
	return p.Start.Add(Life)
}

func (p *person) caller() auth.Caller { return p.Caller("session "+p.id(), p.latestEnd()) }

// Credential names the session that had a secret, as its caller did.
func Credential(secret token.Hash) string { return "session " + hex.EncodeToString(secret[:6]) }

// actor returns the person for the change log, as they make a request from an address.
func (p *person) actor(address string) auth.Caller {
	caller := p.caller()
	caller.Address = address
	return caller
}

func (p *person) message() *musterv1.Session {
	return &musterv1.Session{
		Id: p.id(), Person: p.Name, Grants: p.Grants.Texts(), Client: p.Client, Address: p.Address,
		CreateTime: timestamppb.New(p.Start), ExpireTime: timestamppb.New(p.end()),
	}
}

func (p *person) put(tx *changelog.Tx) error {
	value, err := json.Marshal(p)
	tx.Write(store.Op{Bucket: PeopleBucket, Key: p.Key, Value: value})
	return err
}

// add stores a new session or code, and makes room for it.
func (p *person) add(tx *changelog.Tx) error {
	siblings := slices.DeleteFunc(sorted(tx.Snapshot), func(other *person) bool {
		return other.Name != p.Name || other.isCode() != p.isCode()
	})
	if len(siblings) >= maxPerPerson {
		siblings[0].remove(tx, "ended")
	}
	p.log(tx, "created",
		&musterv1.FieldChange{Field: "grants", NewValue: p.Grants.String()},
		&musterv1.FieldChange{Field: "client", NewValue: p.Client},
		&musterv1.FieldChange{Field: "address", NewValue: p.Address},
		&musterv1.FieldChange{Field: "expireTime", NewValue: p.latestEnd().UTC().Format(time.RFC3339)})
	return p.put(tx)
}

func (p *person) remove(tx *changelog.Tx, action string) {
	tx.Write(store.Op{Bucket: PeopleBucket, Key: p.Key})
	p.log(tx, action, &musterv1.FieldChange{Field: "grants", OldValue: p.Grants.String()})
}

// withdraw removes a session against its person's will. The log still names them if they go on using it.
func (p *person) withdraw(tx *changelog.Tx, action string) error {
	var secret token.Hash
	err := secret.UnmarshalText([]byte(p.Key))
	token.RememberRevoked(tx, secret, p.Name)
	p.remove(tx, action)
	return err
}

func (p *person) log(tx *changelog.Tx, action string, changes ...*musterv1.FieldChange) {
	if !p.isCode() {
		tx.Log(&musterv1.ChangeItem{Kind: "session", Action: action, Name: p.Name, Id: p.id(), Changes: changes})
	}
}

// sorted returns every session and code, by person, and the oldest first.
func sorted(s *ledger.Snapshot) []*person {
	all := people.In(s).Values()
	slices.SortFunc(all, func(a, b *person) int { return cmp.Or(strings.Compare(a.Name, b.Name), a.Start.Compare(b.Start)) })
	return all
}

func personOf(s *ledger.Snapshot, secret token.Hash) *person {
	return people.Get(s, hex.EncodeToString(secret[:]))
}

func newSecret() string { return "muster_" + rand.Text() + secretSuffix }

// IsSecret reports whether a bearer token has the shape of a person's session.
func IsSecret(bearer string) bool { return strings.HasSuffix(bearer, secretSuffix) }

// IsPerson reports whether a secret is that of a person's session.
func IsPerson(s *ledger.Snapshot, secret token.Hash) bool { return personOf(s, secret) != nil }

var errEnded = refusal.New(refusal.Unauthenticated, "the session has ended, or was revoked; run muster login")

// CheckPerson returns the person whose session has a secret, if it still works.
func CheckPerson(s *ledger.Snapshot, config *oidc.Config, secret token.Hash, now time.Time) (auth.Caller, error) {
	p := personOf(s, secret)
	if err := p.check(config, now); err != nil {
		return auth.Caller{}, err
	}
	return p.caller(), nil
}

func (p *person) check(config *oidc.Config, now time.Time) error {
	switch {
	case p == nil || p.isCode() || !now.Before(p.end()):
		return errEnded
	case !config.StillAdmits(&p.Identity):
		return refusal.New(refusal.Unauthenticated, "a rule that admitted %s has changed; run muster login", p.Name)
	}
	return nil
}

// List returns the people's sessions that still work.
func (s Sessions) List(ctx context.Context, _ auth.Caller, _ *musterv1.ListSessionsRequest) (*musterv1.SessionList, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	list := new(musterv1.SessionList)
	for _, p := range sorted(snapshot) {
		if p.check(s.OIDC.Config(), s.Now()) == nil {
			list.Sessions = append(list.Sessions, p.message())
		}
	}
	return list, nil
}

// Revoke ends one session, or all of a person's sessions and codes.
func (s Sessions) Revoke(ctx context.Context, caller auth.Caller, req *musterv1.RevokeSessionsRequest) (*musterv1.SessionList, error) {
	return changelog.Apply(store.WithReserve(ctx), s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.SessionList, error) {
		list := new(musterv1.SessionList)
		for _, p := range sorted(tx.Snapshot) {
			if p.id() == req.Ref || strings.EqualFold(p.Name, req.Ref) {
				if err := p.withdraw(tx, "revoked"); err != nil {
					return nil, err
				}
				list.Sessions = append(list.Sessions, p.message())
			}
		}
		if len(list.Sessions) == 0 {
			return nil, refusal.New(refusal.NotFound,
				"no session has the id or the person %s; list the sessions to see both", refusal.Quote(req.Ref))
		}
		return list, nil
	})
}
