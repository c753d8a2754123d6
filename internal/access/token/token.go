// Package token manages the bearer tokens that callers authenticate with. Only the hashes of their secrets are
// stored.
package token

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const (
	// adminTokenName is the name of the token that a daemon creates when it first starts.
	adminTokenName = "admin"
	// DevActor is the actor that the history shows for a change made without a token. No token may have this name.
	DevActor = "dev"
	// SeedActor is the actor for a change made by a daemon's seed. No token may have this name.
	SeedActor = "seed"
	// BMCActor is the actor for a change of power state that a BMC reported. No token may have this name.
	BMCActor = "bmc"
	// maxTokens keeps the list of tokens small enough for one response.
	maxTokens = 10000
)

// Check returns the token whose secret has this hash. It fails if the snapshot has no such token, or the token has
// expired.
func Check(s *ledger.Snapshot, hash Hash) (*musterv1.Token, error) {
	token := tableOf(s).byHash[hash]
	switch {
	case token == nil:
		return nil, refusal.New(refusal.Unauthenticated, "the token is not known here: "+
			"it was revoked, or belongs to another daemon; ask an administrator for a new one")
	case expired(token):
		return nil, refusal.New(refusal.Unauthenticated, "the token %s expired at %s; ask an administrator for a new one",
			token.Name, token.ExpireTime.AsTime().Format(time.RFC3339))
	default:
		return token, nil
	}
}

// Tokens changes and lists the tokens in a ledger that was opened with Schema.
type Tokens struct{ Ledger *ledger.Ledger }

// Create makes a token, and returns it with its secret.
func (t Tokens) Create(ctx context.Context, req *musterv1.CreateTokenRequest) (*musterv1.Token, error) {
	token, err := normalize(req.Token, time.Now())
	if err != nil {
		return nil, err
	}
	secret := newSecret()
	ops, err := putOps(token, secret)
	if err != nil {
		return nil, err
	}
	if req.ValidateOnly {
		ops, secret = nil, ""
	}
	err = t.Ledger.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
		all := tableOf(s)
		switch {
		case all.findByName(token.Name) != nil:
			return nil, refusal.OfField(refusal.Taken, "name",
				"there is a token %s already; choose another name, or revoke it first", token.Name)
		case len(all.byName) >= maxTokens:
			return nil, refusal.New(refusal.WrongState,
				"there are %d tokens, which is the limit; revoke some", maxTokens)
		}
		return ops, nil
	})
	if err != nil {
		return nil, err
	}
	token.Secret = secret
	return token, nil
}

func normalize(in *musterv1.Token, now time.Time) (*musterv1.Token, error) {
	fold := func(s string) string { return strings.ToLower(strings.TrimSpace(s)) }
	token := &musterv1.Token{
		Name: fold(in.GetName()), Role: fold(in.GetRole()), Cluster: fold(in.GetCluster()),
		Region: strings.TrimSpace(in.GetRegion()), Zone: strings.TrimSpace(in.GetZone()),
		AutoApprove: in.GetAutoApprove(), Instance: in.GetInstance(),
		ExpireTime: in.GetExpireTime(), CreateTime: timestamppb.New(now.Truncate(time.Second)),
	}
	var bad refusal.Fields
	for _, field := range []struct{ path, value string }{
		{"name", token.Name}, {"cluster", token.Cluster}, {"region", token.Region}, {"zone", token.Zone},
	} {
		if len(content.IsLabelValue(field.value)) > 0 || secretPattern.MatchString(field.value) {
			bad.Add(field.path,
				"%s is not valid; use at most 63 letters, digits, '-', '_' and '.'", refusal.Quote(field.value))
		}
	}
	if slices.Contains([]string{DevActor, SeedActor, BMCActor}, token.Name) {
		bad.Add("name", "%s is reserved for changes made without a token; choose another name", token.Name)
	}
	if !slices.Contains(Roles, token.Role) {
		bad.Add("role", "%s is not a role; %s", refusal.Quote(token.Role), refusal.Suggest(token.Role, Roles))
	}
	if token.Role == Admin && token.Cluster != "" {
		bad.Add("cluster", "cannot confine an admin, who can make any token; use the role editor")
	}
	if token.Role != Enroll && (token.Region+token.Zone != "" || token.AutoApprove) {
		bad.Add("role", "must be enroll, for a token with a region, zone or autoApprove")
	}
	if token.Role != Boot && token.Instance != "" {
		bad.Add("role", "must be boot, for a token with an instance")
	}
	if token.Cluster == "" && in.GetCluster() != "" {
		bad.Add("cluster", "is blank; name a cluster, or leave it out for a token that works in all clusters")
	}

	field := "expireTime"
	if in.GetTtl() != nil {
		field = "ttl"
		if token.ExpireTime != nil {
			bad.Add(field, "cannot be set together with expireTime; remove one of them")
		}
		token.ExpireTime = timestamppb.New(now.Add(in.Ttl.AsDuration()))
	}
	if token.ExpireTime != nil && (!token.ExpireTime.IsValid() || !token.ExpireTime.AsTime().After(now)) {
		bad.Add(field, "must end in the future; leave it out for a token that never expires")
	}

	if token.Name == "" {
		stem := strings.TrimSuffix(token.Role+"-"+token.Cluster[:min(len(token.Cluster), 16)], "-")
		token.Name = stem + "-" + strings.ToLower(rand.Text()[:6])
	}
	return token, bad.Err(refusal.Invalid)
}

func (t *table) lookup(ref string) (*musterv1.Token, error) {
	if token := t.findByName(strings.ToLower(ref)); token != nil {
		return token, nil
	}
	return nil, refusal.New(refusal.NotFound,
		"no token is named %s; list the tokens to see their names", refusal.Quote(ref))
}

// Get returns one token.
func (t Tokens) Get(ctx context.Context, req *musterv1.GetTokenRequest) (*musterv1.Token, error) {
	s, err := t.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	return tableOf(s).lookup(req.Ref)
}

// List returns all tokens, including expired ones.
func (t Tokens) List(ctx context.Context) (*musterv1.ListTokensResponse, error) {
	s, err := t.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	byName := func(a, b *musterv1.Token) int { return strings.Compare(a.Name, b.Name) }
	return &musterv1.ListTokensResponse{Tokens: slices.SortedFunc(maps.Values(tableOf(s).byHash), byName)}, nil
}

// Revoke deletes a token. It refuses to delete the last unexpired admin token.
func (t Tokens) Revoke(ctx context.Context, req *musterv1.RevokeTokenRequest) (*musterv1.Token, error) {
	var token *musterv1.Token
	err := t.Ledger.Write(ctx, func(s *ledger.Snapshot) (_ []store.Op, err error) {
		token, err = tableOf(s).lookup(req.Ref)
		switch {
		case err != nil:
			return nil, err
		case token.Role == Admin && !expired(token) && !tableOf(s).hasAdmin(token.Name):
			return nil, refusal.New(refusal.WrongState, "%s is the last admin token; create another first", token.Name)
		case req.ValidateOnly:
			return nil, nil
		}
		return []store.Op{{Bucket: bucket, Key: token.Name}}, nil
	})
	if err != nil {
		return nil, err
	}
	return token, nil
}

// EnsureAdmin creates the token named admin if there is no unexpired admin token. It returns the new secret, or "" if
// it created nothing.
func (t Tokens) EnsureAdmin(ctx context.Context) (string, error) {
	if tableOf(t.Ledger.Latest()).hasAdmin("") {
		return "", nil // return before taking the write lock, which a full etcd would refuse
	}
	return t.putAdmin(ctx, false)
}

// ResetAdmin replaces the token called admin, and returns its new secret.
func (t Tokens) ResetAdmin(ctx context.Context) (string, error) { return t.putAdmin(ctx, true) }

func (t Tokens) putAdmin(ctx context.Context, replace bool) (string, error) {
	var secret string
	err := t.Ledger.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
		secret = "" // this plan may run more than once
		if !replace && tableOf(s).hasAdmin("") {
			return nil, nil
		}
		secret = newSecret()
		created := timestamppb.New(time.Now().Truncate(time.Second))
		return putOps(&musterv1.Token{Name: adminTokenName, Role: Admin, CreateTime: created}, secret)
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}
