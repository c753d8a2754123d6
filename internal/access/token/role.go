package token

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// These are the roles that a token can have. The server decides which methods each role may call.
const (
	Admin       = "admin"
	Operator    = "operator"
	Provisioner = "provisioner"
	Editor      = "editor"
	Viewer      = "viewer"
	CCM         = "ccm"
	Enroll      = "enroll"
	Boot        = "boot"
)

// Roles lists every role.
var Roles = []string{Admin, Operator, Provisioner, Editor, Viewer, CCM, Enroll, Boot}

// CallerOf returns whoever calls with a token.
func CallerOf(t *musterv1.Token) auth.Caller {
	caller := auth.Caller{
		Name: t.Name, Role: t.Role, Cluster: t.Cluster,
		MayOperate: t.Role == Admin || t.Role == Operator, MayScale: t.Role == Admin || t.Scale,
	}
	if t.ExpireTime != nil {
		caller.ExpireTime = t.ExpireTime.AsTime()
	}
	return caller
}

// manages reports whether a caller may see and revoke a token. A provisioner has only the tokens that machines use.
func manages(caller auth.Caller, t *musterv1.Token) bool {
	return caller.Role != Provisioner || (t.Role == Boot || t.Role == Enroll) && (caller.Cluster == "" || t.Cluster == caller.Cluster)
}

// limitTo keeps a token that a provisioner makes within that provisioner's own cluster and lifetime.
func limitTo(caller auth.Caller, t *musterv1.Token) (err error) {
	if caller.Role != Provisioner {
		return nil
	}
	if t.Cluster, err = caller.Scope(t.Cluster); err != nil {
		return err
	}
	switch {
	case !manages(caller, t):
		return refusal.OfField(refusal.Forbidden, "role", "a provisioner makes only boot and enroll tokens; use an admin token")
	case caller.ExpireTime.IsZero():
	case t.ExpireTime == nil:
		t.ExpireTime = timestamppb.New(caller.ExpireTime)
	case t.ExpireTime.AsTime().After(caller.ExpireTime):
		return refusal.OfField(refusal.Forbidden, "ttl", "the token %s ends at %s, and makes none that lasts longer; shorten it, or leave it out",
			caller.Name, caller.ExpireTime.Format(time.RFC3339))
	}
	return nil
}
