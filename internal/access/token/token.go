// Package token keeps the tokens that callers prove themselves with. Only their
// hashes are stored.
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
	// firstAdmin names the token that a daemon's first start makes.
	firstAdmin = "admin"
	// DevActor stands in the history for a change that was made without a token. No token may have that name.
	DevActor = "dev"
	// SeedActor does the same for a daemon's seed.
	SeedActor = "seed"
	// BMCActor does the same for a change of power that a BMC told of.
	BMCActor = "bmc"
	// maxTokens keeps their list within one response.
	maxTokens = 10000
)

// Check returns the token with a hash, if it works as of the snapshot.
func Check(s *ledger.Snapshot, hash Hash) (*musterv1.Token, error) {
	switch token := tableOf(s).byHash[hash]; {
	case token == nil:
		return nil, refusal.New(refusal.Unauthenticated, "the token is not known here: it was revoked, or is another daemon's; ask an administrator for a new one")
	case expired(token):
		return nil, refusal.New(refusal.Unauthenticated, "the token %s expired at %s; ask an administrator for a new one", token.Name, token.ExpireTime.AsTime().Format(time.RFC3339))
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
	ops, err := put(token, secret)
	if err != nil {
		return nil, err
	}
	if req.ValidateOnly {
		ops, secret = nil, ""
	}
	err = t.Ledger.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
		switch all := tableOf(s); {
		case all.named(token.Name) != nil:
			return nil, refusal.OfField(refusal.Taken, "name", "there is a token %s already; choose another name, or revoke it first", token.Name)
		case len(all.byName) >= maxTokens:
			return nil, refusal.New(refusal.WrongState, "there are %d tokens, which is the limit; revoke some", maxTokens)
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
		Region: strings.TrimSpace(in.GetRegion()), Zone: strings.TrimSpace(in.GetZone()), AutoApprove: in.GetAutoApprove(), Instance: in.GetInstance(),
		ExpireTime: in.GetExpireTime(), CreateTime: timestamppb.New(now.Truncate(time.Second)),
	}
	var bad refusal.Fields
	for _, field := range [][2]string{{"name", token.Name}, {"cluster", token.Cluster}, {"region", token.Region}, {"zone", token.Zone}} {
		if len(content.IsLabelValue(field[1])) > 0 || secretPattern.MatchString(field[1]) {
			bad.Add(field[0], "%s is not valid; use at most 63 letters, digits, '-', '_' and '.'", refusal.Quote(field[1]))
		}
	}
	if slices.Contains([]string{DevActor, SeedActor, BMCActor}, token.Name) {
		bad.Add("name", "%s stands for changes made without a token; choose another", token.Name)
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
		bad.Add("cluster", "is blank; name one, or leave it out for a token that reaches all")
	}

	field := "expireTime"
	if in.GetTtl() != nil {
		if field = "ttl"; token.ExpireTime != nil {
			bad.Add(field, "is set beside expireTime; keep one")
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
	if token := t.named(strings.ToLower(ref)); token != nil {
		return token, nil
	}
	return nil, refusal.New(refusal.NotFound, "no token is named %s; list the tokens to see their names", refusal.Quote(ref))
}

// Get returns one token.
func (t Tokens) Get(ctx context.Context, req *musterv1.GetTokenRequest) (*musterv1.Token, error) {
	s, err := t.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	return tableOf(s).lookup(req.Ref)
}

// List returns all tokens, expired ones too.
func (t Tokens) List(ctx context.Context) (*musterv1.ListTokensResponse, error) {
	s, err := t.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	byName := func(a, b *musterv1.Token) int { return strings.Compare(a.Name, b.Name) }
	return &musterv1.ListTokensResponse{Tokens: slices.SortedFunc(maps.Values(tableOf(s).byHash), byName)}, nil
}

// Revoke erases a token.
func (t Tokens) Revoke(ctx context.Context, req *musterv1.RevokeTokenRequest) (*musterv1.Token, error) {
	var token *musterv1.Token
	err := t.Ledger.Write(ctx, func(s *ledger.Snapshot) (_ []store.Op, err error) {
		switch token, err = tableOf(s).lookup(req.Ref); {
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

// EnsureAdmin makes the token called admin if no admin token works, and then returns its secret.
func (t Tokens) EnsureAdmin(ctx context.Context) (string, error) {
	if tableOf(t.Ledger.Latest()).hasAdmin("") {
		return "", nil // without waiting for a turn to write, which a full etcd would refuse
	}
	return t.putAdmin(ctx, false)
}

// ResetAdmin replaces the token called admin, and returns its new secret.
func (t Tokens) ResetAdmin(ctx context.Context) (string, error) { return t.putAdmin(ctx, true) }

func (t Tokens) putAdmin(ctx context.Context, replace bool) (string, error) {
	var secret string
	err := t.Ledger.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
		if secret = ""; !replace && tableOf(s).hasAdmin("") {
			return nil, nil
		}
		secret = newSecret()
		return put(&musterv1.Token{Name: firstAdmin, Role: Admin, CreateTime: timestamppb.New(time.Now().Truncate(time.Second))}, secret)
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}
