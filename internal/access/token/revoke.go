package token

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A token's maker is whoever was last given its secret, or has adopted it. A name is enough for that, because no token
// outlives its maker's token: it ends with it, or is adopted. So a name that is used again inherits nothing. An expiry, a
// rotation and a replacement end no other token.

// Revoke deletes a token with all of its secrets, and the tokens that it made.
func (t Tokens) Revoke(ctx context.Context, caller auth.Caller, req *musterv1.RevokeTokenRequest) (*musterv1.Token, error) {
	r, err := t.revoke(ctx, caller, req, func(all *table) (*revocation, error) {
		token, err := all.lookup(caller, req.Ref, manages)
		return &revocation{maker: token.GetName(), root: token}, err
	})
	if err != nil {
		return nil, err
	}
	revoked := proto.CloneOf(r.root)
	revoked.EndedTokens = namesOf(r.ended)
	return revoked, nil
}

// RevokeMade deletes the tokens that somebody made, such as a person who has left.
func (t Tokens) RevokeMade(ctx context.Context, caller auth.Caller, req *musterv1.RevokeMadeTokensRequest,
) (*musterv1.RevokeMadeTokensResponse, error) {
	r, err := t.revoke(ctx, caller, req, func(all *table) (*revocation, error) {
		if len(all.byMaker()[strings.ToLower(req.Maker)]) == 0 {
			return nil, refusal.OfField(refusal.NotFound, "maker",
				"no token was made by %s; list the tokens to see their makers", refusal.Quote(req.Maker))
		}
		return &revocation{maker: req.Maker}, nil
	})
	if err != nil {
		return nil, err
	}
	return &musterv1.RevokeMadeTokensResponse{EndedTokens: namesOf(r.ended)}, nil
}

type revokeRequest interface {
	GetAdopt() []string
	GetCascade() bool
	GetValidateOnly() bool
}

// A revocation is what one request still has to do.
type revocation struct {
	maker string
	// root is the maker's own token, if that ends too.
	root *musterv1.Token
	// ended has each token after its maker.
	ended, adopted []*musterv1.Token
}

func (t Tokens) revoke(ctx context.Context, caller auth.Caller, req revokeRequest, begin func(*table) (*revocation, error),
) (*revocation, error) {
	plan := func(tx *changelog.Tx, isFirst bool) (*revocation, []step, error) {
		all := tableOf(tx.Snapshot)
		r, err := begin(all)
		if err != nil {
			return nil, nil, err
		}
		r.follow(all, req.GetAdopt())
		if isFirst { // afterwards the adopted ones have another maker
			err = r.checkAdopted(req.GetAdopt())
		}
		if err == nil {
			err = r.check(all, caller, req)
		}
		return r, r.steps(tx), err
	}
	return inCommits(store.WithReserve(ctx), t.Ledger, caller, req.GetValidateOnly(), plan)
}

// byMaker returns the tokens of each maker, in order of name. A provider may change the case of a person's name, so the
// keys are in lower case.
func (t *table) byMaker() map[string][]*musterv1.Token {
	made := map[string][]*musterv1.Token{}
	for name := range t.byName.Scan {
		if token := t.findByName(name); token.Maker != "" {
			maker := strings.ToLower(token.Maker)
			made[maker] = append(made[maker], token)
		}
	}
	return made
}

// follow finds what the maker made, at every depth, but not below an adopted token.
func (r *revocation) follow(all *table, adopt []string) {
	made := all.byMaker()
	for makers := []string{r.maker}; len(makers) > 0; makers = makers[1:] {
		for _, token := range made[strings.ToLower(makers[0])] {
			switch {
			case token.Name == r.maker:
			case slices.ContainsFunc(adopt, func(name string) bool { return strings.EqualFold(name, token.Name) }):
				r.adopted = append(r.adopted, token)
			default:
				r.ended, makers = append(r.ended, token), append(makers, token.Name)
			}
		}
	}
}

func (r *revocation) checkAdopted(adopt []string) error {
	adopted := namesOf(r.adopted)
	for _, name := range adopt {
		if !slices.Contains(adopted, strings.ToLower(name)) {
			return refusal.OfField(refusal.Invalid, "adopt", "%s is not a token that would end; leave it out", refusal.Quote(name))
		}
	}
	return nil
}

// gone returns all that the revocation deletes, with each token after its maker.
func (r *revocation) gone() []*musterv1.Token {
	if r.root == nil {
		return r.ended
	}
	return slices.Concat([]*musterv1.Token{r.root}, r.ended)
}

func (r *revocation) check(all *table, caller auth.Caller, req revokeRequest) error {
	gone := r.gone()
	admins := namesOf(slices.DeleteFunc(slices.Clone(gone), func(t *musterv1.Token) bool { return !isWorkingAdmin(t) }))
	locksOut := len(admins) > 0 && !all.hasAdmin(admins...)
	switch {
	case len(r.ended)+len(r.adopted) > 0 && !caller.Grants.Have(auth.Admin):
		return refusal.New(refusal.Forbidden, "%s has made other tokens, so only an admin can revoke it", r.maker)
	case locksOut && slices.Equal(admins, []string{r.maker}):
		return refusal.New(refusal.WrongState, "%s is the last admin token; create another first, and adopt that one", r.maker)
	case req.GetValidateOnly() && len(r.ended) > 0 && !req.GetCascade(): // whoever chooses what to adopt needs the list
		return nil
	case locksOut:
		return refusal.New(refusal.WrongState, "that would end the last admin token; adopt %s", admins[len(admins)-1])
	case len(r.ended) > 0 && !req.GetCascade():
		return refusal.New(refusal.WrongState, "nothing was revoked, because that would end %s that %s made: %s; "+
			"adopt those that must go on working, and confirm with cascade",
			words.Count(len(r.ended), "token"), r.maker, words.FirstN(describe(r.ended)))
	}
	return nil
}

// steps deletes each token before its maker, so that an interrupted revocation can be repeated.
func (r *revocation) steps(tx *changelog.Tx) (steps []step) {
	gone := r.gone()
	for _, old := range r.adopted {
		steps = append(steps, func() error {
			next := proto.CloneOf(old)
			next.Maker = tableOf(tx.Snapshot).nextMaker(tx.Caller, old, r.root.GetMaker())
			if slices.Contains(namesOf(gone), next.Maker) { // the caller ends now, but whoever made it stays responsible
				next.Maker = r.root.GetMaker()
			}
			return update(tx, "adopted", old, next)
		})
	}
	for _, token := range slices.Backward(gone) {
		steps = append(steps, func() error {
			forget(tx, token.Name)
			tx.Write(store.Op{Bucket: bucket, Key: token.Name})
			logChange(tx, "revoked", token, nil)
			return nil
		})
	}
	return steps
}

// nextMaker returns the caller that takes a token over. It returns the fallback if the caller is that token, or comes from
// it at any depth, because no revocation would reach a circle of makers.
func (t *table) nextMaker(caller auth.Caller, token *musterv1.Token, fallback string) string {
	name := makerOf(caller)
	for depth := 0; name != "" && name != token.Name && depth < maxTokens; depth++ {
		name = t.findByName(name).GetMaker()
	}
	if name == token.Name {
		return fallback
	}
	return makerOf(caller)
}

// makerOf is empty for a caller that nobody can revoke, such as that of a daemon without tokens.
func makerOf(caller auth.Caller) string {
	if caller.Credential == "" {
		return ""
	}
	return caller.Name
}

func namesOf(tokens []*musterv1.Token) (names []string) {
	for _, token := range tokens {
		names = append(names, token.Name)
	}
	return names
}

// describe puts the shims' tokens first, because a message has room for only a few.
func describe(tokens []*musterv1.Token) []string {
	var shims, others []string
	for _, token := range tokens {
		if token.Role == auth.CCM {
			shims = append(shims, token.Name+" (a shim's)")
		} else {
			others = append(others, fmt.Sprintf("%s (%s)", token.Name, GrantsOf(token)))
		}
	}
	return append(shims, others...)
}
