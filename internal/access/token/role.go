package token

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// GrantsOf returns a token's grants.
func GrantsOf(t *musterv1.Token) auth.Grants {
	if t.Role != "" {
		return auth.Grants{{Role: t.Role, Cluster: t.Cluster}}
	}
	grants := make(auth.Grants, len(t.Grants))
	for i, text := range t.Grants {
		grants[i].Role, grants[i].Cluster, _ = strings.Cut(text, ":")
	}
	return grants
}

// IsAdmin reports whether a token has the role admin.
func IsAdmin(t *musterv1.Token) bool { return GrantsOf(t).Have(auth.Admin) }

// CallerOf returns whoever calls with a token, confined to the clusters in which it has any role.
func CallerOf(t *musterv1.Token) auth.Caller {
	caller, _ := auth.Caller{Name: t.Name, Grants: GrantsOf(t)}.As(auth.Roles...)
	caller.MayScale = t.Scale || caller.Grants.Have(auth.Admin)
	if t.ExpireTime != nil {
		caller.ExpireTime = t.ExpireTime.AsTime()
	}
	return caller
}

// manages reports whether a caller may make and revoke a token. A provisioner has only the tokens that machines use.
func manages(caller auth.Caller, t *musterv1.Token) bool {
	isForMachines := t.Role == auth.Boot || t.Role == auth.Enroll
	return caller.Grants.Have(auth.Admin) || isForMachines && caller.Grants.HaveIn(t.Cluster, auth.Provisioner)
}

// sees reports whether a caller may read a token.
func sees(caller auth.Caller, t *musterv1.Token) bool {
	return caller.Grants.Have(auth.Auditor) || manages(caller, t)
}

// limitTo keeps a token that a provisioner makes within that provisioner's own cluster, and within its token's lifetime.
// A session or a JWT ends too soon for that.
func limitTo(caller auth.Caller, t *musterv1.Token) (err error) {
	if caller.Grants.Have(auth.Admin) {
		return nil
	}
	if t.Cluster, err = caller.Scope(t.Cluster); err != nil {
		return err
	}
	t.Grants = GrantsOf(t).Texts()
	switch {
	case !manages(caller, t):
		return refusal.OfField(refusal.Forbidden, "role", "a provisioner makes only boot and enroll tokens; ask an admin")
	case caller.ExpireTime.IsZero() || caller.Issuer != "":
	case t.ExpireTime == nil:
		t.ExpireTime = timestamppb.New(caller.ExpireTime)
	case t.ExpireTime.AsTime().After(caller.ExpireTime):
		return refusal.OfField(refusal.Forbidden, "ttl", "%s ends at %s, and makes none that lasts longer; shorten it, or leave it out",
			caller.Describe(), caller.ExpireTime.Format(time.RFC3339))
	}
	return nil
}
