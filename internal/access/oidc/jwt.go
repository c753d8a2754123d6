package oidc

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
)

// algorithms are those with a public key.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

var errForeign = refuse("the JWT is not signed by any key of its issuer: it is from another cluster or provider, " +
	"or the keys in the daemon's --oidc file are out of date")

// IsJWT reports whether a bearer token has the shape of one.
func IsJWT(bearer string) bool { return strings.Count(bearer, ".") == 2 }

// CheckJWT returns the pipeline that a bearer JWT stands for.
func (c *Config) CheckJWT(ctx context.Context, raw string, now time.Time) (auth.Caller, error) {
	if caller, found := c.verified.get(raw, now); found {
		return caller, nil
	}
	var claimed jwt.Claims
	parsed, err := jwt.ParseSigned(raw, algorithms)
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&claimed) != nil {
		return auth.Caller{}, refuse("the JWT is malformed, or is not signed with a public key; send it as its issuer gave it")
	}

	err = refuse("this daemon takes no JWT from %s for the audience %s; check both against its --oidc file",
		refusal.Quote(claimed.Issuer), refusal.Quote(strings.Join(claimed.Audience, ", ")))
	for _, issuer := range c.issuers {
		if issuer.Audience == "" || issuer.URL != claimed.Issuer || !claimed.Audience.Contains(issuer.Audience) {
			continue
		}
		var caller auth.Caller
		caller, err = issuer.checkBearer(ctx, raw)
		if err == nil {
			c.verified.put(raw, caller, now)
		}
		if !errors.Is(err, errForeign) {
			return caller, err
		}
	}
	return auth.Caller{}, err
}

func (i *Issuer) checkBearer(ctx context.Context, raw string) (auth.Caller, error) {
	c, end, err := i.verify(ctx, raw)
	if err != nil {
		return auth.Caller{}, err
	}
	id, err := i.identify(c)
	if err != nil {
		return auth.Caller{}, err
	}
	return id.Caller("JWT", end), nil
}

// verify checks a JWT's signature, issuer, audience and times.
func (i *Issuer) verify(ctx context.Context, raw string) (_ claims, end time.Time, _ error) {
	keys, err := i.keysFor(ctx, raw)
	if err != nil {
		return nil, end, err
	}
	config := &gooidc.Config{ClientID: i.audience()}
	for _, algorithm := range algorithms {
		config.SupportedSigningAlgs = append(config.SupportedSigningAlgs, string(algorithm))
	}
	verified, err := gooidc.NewVerifier(i.URL, keys, config).Verify(ctx, raw)
	expired, isExpired := errors.AsType[*gooidc.TokenExpiredError](err)
	switch {
	case isExpired && expired.Expiry.IsZero():
		return nil, end, refuse("the JWT never expires; ask its issuer for one that does")
	case isExpired:
		return nil, end, refuse("the JWT expired at %s; ask its issuer for a new one", expired.Expiry.UTC().Format(time.RFC3339))
	case err != nil:
		return nil, end, refuse("the JWT is not valid: %.300s", strings.TrimPrefix(err.Error(), "oidc: "))
	}
	c, err := claimsOf(verified)
	return c, verified.Expiry, err
}

// keysFor returns keys of which one has signed a JWT. If no known key has, the provider may have a new one.
func (i *Issuer) keysFor(ctx context.Context, raw string) (gooidc.KeySet, error) {
	began := time.Now()
	for p := i.latest.Load(); ; {
		if p != nil {
			_, err := p.keys.VerifySignature(ctx, raw)
			if err == nil {
				return p.keys, nil
			}
			if i.Keys != "" || !p.askedAt.Before(began) { // a fetch that was under way may have missed the key
				return nil, errForeign
			}
		}
		var err error
		if p, err = i.fetch(ctx); err != nil {
			return nil, err
		}
	}
}

const (
	// verifiedLife is how long a JWT is taken without another look at its key.
	verifiedLife = time.Minute
	maxVerified  = 4096
)

// verifiedJWTs saves checking a signature at each call. It holds only JWTs that were admitted, so strangers cannot fill it.
type verifiedJWTs struct {
	mu  sync.RWMutex
	all map[string]*verifiedJWT
}

type verifiedJWT struct {
	caller auth.Caller
	at     time.Time
}

func (v *verifiedJWTs) get(raw string, now time.Time) (auth.Caller, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	found := v.all[raw]
	if found == nil || now.Sub(found.at) >= verifiedLife || !now.Before(found.caller.ExpireTime) {
		return auth.Caller{}, false
	}
	return found.caller, true
}

func (v *verifiedJWTs) put(raw string, caller auth.Caller, now time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.all == nil || len(v.all) >= maxVerified {
		v.all = map[string]*verifiedJWT{}
	}
	v.all[raw] = &verifiedJWT{caller, now}
}
