// Package services is the one list of what the daemon serves. Each RPC has a line with its
// REST route, who may call it, and its handler. gRPC, REST and the OpenAPI document all follow from it.
package services

import (
	"log/slog"
	"time"

	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/changes"
	"github.com/muster-ccm/muster/internal/fleet/enroll"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/search"
	"github.com/muster-ccm/muster/internal/fleet/source"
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
	ccm         = gate.Rule{Roles: []string{token.Admin, token.CCM}}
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
	Usage   *token.Usage
	// SuppliedCertificate returns the certificates of --tls-cert in PEM, or "".
	SuppliedCertificate func() string
	// AfterRotation and AfterCAChange are called before the caller gets its answer.
	AfterRotation func(token.Rotated)
	AfterCAChange func()
}

// Methods returns every RPC. After changing a route, run make generate.
func (d Daemon) Methods() []rpc.Method {
	l := d.Ledger
	machines := inventory.New(l)
	finder := search.Service{Ledger: l, Now: time.Now}
	fleet := nodes.NewService(l, time.Now)
	changeLog := changes.Service{Ledger: l, Now: time.Now}
	sources := source.Service{Ledger: l}
	power := &power.Service{Inventory: machines, Prober: d.Prober, Log: d.Log}
	enrolment := enroll.Service{Ledger: l}
	importer := imports.Handler{Ledger: l, Queue: imports.NewQueue()}
	profiles := profile.Profiles{Ledger: l}
	tokens := token.Tokens{Ledger: l, Usage: d.Usage}
	authorities := pki.Authorities{Ledger: l}
	credentials := credentialHandlers{d, tokens, authorities, machines}
	backups := backupHandler{d.Store, l, d.Log, make(chan struct{}, 1)}

	return []rpc.Method{
		rpc.Unary("GetInstance", "GET /v1/instances/{ref}", viewer, withNode(l, machines.Get)),
		rpc.Unary("ListInstances", "GET /v1/instances", viewer, finder.List),
		rpc.Unary("ListInstanceHistory", "GET /v1/instances/{ref}/history", viewer, machines.History),
		rpc.ServerStream("WatchInstances", "GET /v1/instances:watch", viewerOrCCM, machines.Watch),
		rpc.Unary("ResolveNode", "POST /v1/nodes:resolve body=*", viewerOrCCM, reading(machines, match.Resolve)),

		rpc.Unary("CreateInstance", "POST /v1/instances body=instance", editor, withNode(l, machines.Create)),
		rpc.Unary("PutInstance", "PUT /v1/instances/{ref} body=instance", editor, withNode(l, machines.Put)),
		rpc.Unary("UpdateInstance", "PATCH /v1/instances/{ref} body=instance", editor, withNode(l, machines.Update)),
		rpc.Unary("RetireInstance", "DELETE /v1/instances/{ref}", editor, withNode(l, machines.Retire)),
		rpc.Unary("ReinstateInstance", "POST /v1/instances/{ref}:reinstate body=*", editor, withNode(l, machines.Reinstate)),
		rpc.Unary("PurgeInstance", "POST /v1/instances/{ref}:purge body=*", editor, machines.Purge),
		rpc.ClientStream("ImportInstances", "POST /v1/instances:import body=*", editor, importer.Import),

		rpc.Unary("MoveInstance", "POST /v1/instances/{ref}:move body=*", editor, withNode(l, changeLog.Move)),
		rpc.Unary("ConfirmInstance", "POST /v1/instances/{ref}:confirm body=*", editor, withNode(l, changeLog.Confirm)),
		rpc.Unary("ListChanges", "GET /v1/changes", viewer, changeLog.List),
		rpc.Unary("GetChange", "GET /v1/changes/{ref}", viewer, changeLog.Get),
		rpc.Unary("UndoChange", "POST /v1/changes/{ref}:undo body=*", editor, changeLog.Undo),

		rpc.Unary("ListClusters", "GET /v1/clusters", viewer, fleet.ListClusters),
		rpc.Unary("ForgetCluster", "POST /v1/clusters:forget body=*", admin, fleet.ForgetCluster),
		rpc.Unary("ListNodes", "GET /v1/nodes", viewer, fleet.List),
		rpc.Unary("ReportNodes", "POST /v1/nodes:report body=*", ccm, fleet.Report),
		rpc.Unary("ListSources", "GET /v1/sources", viewer, sources.List),
		rpc.Unary("GetVersion", "GET /v1/version", viewerOrCCM, getVersion),

		rpc.Unary("EnrollInstance", "POST /v1/instances:enroll body=instance", enroller, enrollWithTokenSettings(enrolment)),
		rpc.Unary("ApproveInstance", "POST /v1/instances/{ref}:approve body=*", editor, withNode(l, enrolment.Approve)),

		rpc.Unary("CheckPower", "POST /v1/instances/{ref}:checkPower body=*", viewerOrCCM, power.Check),
		rpc.Unary("ReportPower", "POST /v1/instances/{ref}:reportPower body=*", editor, withNode(l, power.Report)),

		rpc.Unary("GetBootProfile", "GET /v1/bootProfiles/{ref}", adminRead, profiles.Get),
		rpc.Unary("ListBootProfiles", "GET /v1/bootProfiles", adminRead, profiles.List),
		rpc.Unary("PutBootProfile", "PUT /v1/bootProfiles/{ref} body=profile", adminOpaque, profiles.Put),
		rpc.Unary("DeleteBootProfile", "DELETE /v1/bootProfiles/{ref}", admin, profiles.Delete),

		rpc.Unary("GetToken", "GET /v1/tokens/{ref}", adminRead, tokens.Get),
		rpc.Unary("ListTokens", "GET /v1/tokens", adminRead, tokens.List),
		rpc.Unary("CreateToken", "POST /v1/tokens body=token", admin, credentials.createToken),
		rpc.Unary("RevokeToken", "DELETE /v1/tokens/{ref}", admin, tokens.Revoke),
		rpc.Unary("RotateToken", "POST /v1/tokens/{ref}:rotate body=*", admin, credentials.rotateToken),

		rpc.Unary("ListAuthorities", "GET /v1/authorities", adminRead, credentials.listAuthorities),
		rpc.Unary("AddAuthority", "POST /v1/authorities:add body=*", admin, changingCA(d, authorities.Add)),
		rpc.Unary("PromoteAuthority", "POST /v1/authorities:promote body=*", admin, changingCA(d, authorities.Promote)),
		rpc.Unary("DropAuthority", "POST /v1/authorities:drop body=*", admin, changingCA(d, authorities.Drop)),

		rpc.ServerStream("StreamBackup", "", admin, backups.stream),
	}
}
