// Package services is the one list of what the daemon serves. Each RPC has a line with its
// REST route, who may call it, and its handler. gRPC, REST and the OpenAPI document all follow from it.
package services

import (
	"log/slog"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/enroll"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/imports"
	"github.com/muster-ccm/muster/server/internal/rpc"
	"github.com/muster-ccm/muster/store"
)

// The access rules.
var (
	viewer      = gate.Rule{Roles: []string{token.Admin, token.Editor, token.Viewer}}
	viewerOrCCM = gate.Rule{Roles: []string{token.Admin, token.Editor, token.Viewer, token.CCM}}
	editor      = gate.Rule{Roles: []string{token.Admin, token.Editor}, Audited: true}
	enroller    = gate.Rule{Roles: []string{token.Admin, token.Editor, token.Enroll}, Audited: true}
	adminRead   = gate.Rule{Roles: []string{token.Admin}}
	admin       = gate.Rule{Roles: []string{token.Admin}, Audited: true}
	adminOpaque = gate.Rule{Roles: []string{token.Admin}, Audited: true, Opaque: true}

	// BootData is the rule of the boot listener.
	BootData = gate.Rule{Roles: []string{token.Admin, token.Boot}, Audited: true}
)

// A Daemon is what the handlers work with.
type Daemon struct {
	Store  store.Store
	Ledger *ledger.Ledger
	Prober *bmc.Prober
	Log    *slog.Logger
	// Address returns the gRPC address that other machines use.
	Address func() string
}

// Methods returns every RPC. After changing a route, run make generate.
func (d Daemon) Methods() []rpc.Method {
	machines := inventory.New(d.Ledger)
	power := &power.Service{Inventory: machines, Prober: d.Prober, Log: d.Log}
	enrolment := enroll.Service{Ledger: d.Ledger}
	importer := imports.Handler{Ledger: d.Ledger, Queue: imports.NewQueue()}
	profiles := profile.Profiles{Ledger: d.Ledger}
	tokens := tokenHandlers{token.Tokens{Ledger: d.Ledger}, machines, d.Address}
	backups := backupHandler{d.Store, make(chan struct{}, 1)}

	return []rpc.Method{
		rpc.Unary("GetInstance", "GET /v1/instances/{ref}", viewer, machines.Get),
		rpc.Unary("ListInstances", "GET /v1/instances", viewer, machines.List),
		rpc.Unary("ListInstanceHistory", "GET /v1/instances/{ref}/history", viewer, machines.History),
		rpc.ServerStream("WatchInstances", "GET /v1/instances:watch", viewerOrCCM, machines.Watch),
		rpc.Unary("ResolveNode", "POST /v1/nodes:resolve body=*", viewerOrCCM, reading(machines, match.Resolve)),

		rpc.Unary("CreateInstance", "POST /v1/instances body=instance", editor, machines.Create),
		rpc.Unary("PutInstance", "PUT /v1/instances/{ref} body=instance", editor, machines.Put),
		rpc.Unary("UpdateInstance", "PATCH /v1/instances/{ref} body=instance", editor, machines.Update),
		rpc.Unary("RetireInstance", "DELETE /v1/instances/{ref}", editor, machines.Retire),
		rpc.Unary("ReinstateInstance", "POST /v1/instances/{ref}:reinstate body=*", editor, machines.Reinstate),
		rpc.Unary("PurgeInstance", "POST /v1/instances/{ref}:purge body=*", editor, machines.Purge),
		rpc.ClientStream("ImportInstances", "POST /v1/instances:import body=*", editor, importer.Import),

		rpc.Unary("EnrollInstance", "POST /v1/instances:enroll body=instance", enroller, onTokensTerms(enrolment)),
		rpc.Unary("ApproveInstance", "POST /v1/instances/{ref}:approve body=*", editor, enrolment.Approve),

		rpc.Unary("CheckPower", "POST /v1/instances/{ref}:checkPower body=*", viewerOrCCM, power.Check),
		rpc.Unary("ReportPower", "POST /v1/instances/{ref}:reportPower body=*", editor, power.Report),

		rpc.Unary("GetBootProfile", "GET /v1/bootProfiles/{ref}", adminRead, profiles.Get),
		rpc.Unary("ListBootProfiles", "GET /v1/bootProfiles", adminRead, profiles.List),
		rpc.Unary("PutBootProfile", "PUT /v1/bootProfiles/{ref} body=profile", adminOpaque, profiles.Put),
		rpc.Unary("DeleteBootProfile", "DELETE /v1/bootProfiles/{ref}", admin, profiles.Delete),

		rpc.Unary("GetToken", "GET /v1/tokens/{ref}", adminRead, tokens.get),
		rpc.Unary("ListTokens", "GET /v1/tokens", adminRead, tokens.list),
		rpc.Unary("CreateToken", "POST /v1/tokens body=token", admin, tokens.create),
		rpc.Unary("RevokeToken", "DELETE /v1/tokens/{ref}", admin, tokens.revoke),

		rpc.ServerStream("StreamBackup", "", admin, backups.stream),
	}
}
