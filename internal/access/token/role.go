package token

import (
	"github.com/muster-ccm/muster/internal/api/auth"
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
