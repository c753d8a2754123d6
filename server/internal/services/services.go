// Package services is the one list of what the daemon serves. Each RPC has a line with its
// REST route, who may call it, and its handler. gRPC, REST and the OpenAPI document all follow from it.
package services

import (
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-ccm/muster/internal/access/oidc"
	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/changes"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/enroll"
	"github.com/muster-ccm/muster/internal/fleet/identify"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/roll"
	"github.com/muster-ccm/muster/internal/fleet/search"
	"github.com/muster-ccm/muster/internal/fleet/source"
	"github.com/muster-ccm/muster/internal/fleet/status"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/server/internal/discovery"
	"github.com/muster-ccm/muster/server/internal/imports"
	"github.com/muster-ccm/muster/server/internal/rpc"
	"github.com/muster-ccm/muster/store"
)

// A Daemon is what the handlers work with.
type Daemon struct {
	Store    store.Store
	Ledger   *ledger.Ledger
	Prober   *bmc.Prober
	Power    *power.Service
	Installs *install.Service
	Log      *slog.Logger
	// Address returns the gRPC address that other machines use.
	Address func() string
	Usage   *token.Usage
	OIDC    *oidc.File
	// SuppliedCertificate returns the certificates of --tls-cert in PEM, or "".
	SuppliedCertificate func() string
	// AfterRotation and AfterCAChange are called before the caller gets its answer.
	AfterRotation func(token.Rotated)
	AfterCAChange func()
	// ConsolePort is where the console is served, or 0 if it is turned off.
	ConsolePort int
	// BootID is that of the machine on which the daemon runs.
	BootID string
}

// Search returns what lists records.
func (d Daemon) Search() search.Service {
	return search.Service{Ledger: d.Ledger, Now: time.Now, Pools: d.Pools()}
}

// Status returns what knows what needs attention.
func (d Daemon) Status() status.Service {
	return status.Service{Ledger: d.Ledger, Now: time.Now, Pools: d.Pools(), Prober: d.Prober}
}

// Sessions returns who is signed in.
func (d Daemon) Sessions() session.Sessions {
	return session.Sessions{Ledger: d.Ledger, Now: time.Now, OIDC: d.OIDC, Log: d.Log}
}

func (d Daemon) tokens() token.Tokens { return token.Tokens{Ledger: d.Ledger, Usage: d.Usage} }

// Pools returns the machine pools.
func (d Daemon) Pools() pool.Service {
	return pool.Service{Ledger: d.Ledger, Prober: d.Prober, Log: d.Log, Now: time.Now, BootID: d.BootID}
}

// Methods returns every RPC. After changing a route, run make generate.
func (d Daemon) Methods() []rpc.Method {
	l := d.Ledger
	machines := inventory.New(l)
	pools, finder, tokens := d.Pools(), d.Search(), d.tokens()
	addresses := address.Service{Ledger: l, Now: time.Now}
	fleet := nodes.NewService(l, time.Now)
	fleet.Follow = d.Installs.FollowNodes
	edits := edit.Service{Ledger: l, Now: time.Now, Search: finder}
	changeLog := changes.Service{Ledger: l, Now: time.Now, Edits: edits}
	sources := source.Service{Ledger: l}
	power := d.Power
	rolls := roll.Service{Ledger: l, Now: time.Now, Edits: edits, Power: power}
	enrolment := enroll.Service{Edits: edits}
	importer := imports.Handler{Edits: edits, Queue: imports.NewQueue(), Previews: imports.NewQueue()}
	profiles := profile.Profiles{Ledger: l}
	subnets := subnet.Subnets{Ledger: l, AreNeededBy: profile.NeedsSubnets, Usage: address.SubnetUsage}
	authorities := pki.Authorities{Ledger: l}
	backups := backupHandler{d, semaphore.NewWeighted(1)}

	return []rpc.Method{
		rpc.Unary("GetInstance", "GET /v1/instances/{ref}", viewer, withStatus(pools, machines.Get)),
		rpc.Unary("ListInstances", "GET /v1/instances", viewer, finder.List),
		rpc.Unary("ListInstanceHistory", "GET /v1/instances/{ref}/history", viewer, machines.History),
		rpc.ServerStream("WatchInstances", "GET /v1/instances:watch", viewerOrCCM, machines.Watch),
		rpc.Unary("ResolveNode", "POST /v1/nodes:resolve body=*", viewerOrCCM, withIndex(machines, match.Resolve)),

		rpc.Unary("CreateInstance", "POST /v1/instances body=instance", editor, withStatus(pools, edits.Create)),
		rpc.Unary("PutInstance", "PUT /v1/instances/{ref} body=instance", editor, withStatus(pools, edits.Put)),
		rpc.Unary("UpdateInstance", "PATCH /v1/instances/{ref} body=instance", editor, withStatus(pools, edits.Update)),
		rpc.Unary("RetireInstance", "DELETE /v1/instances/{ref}", editor, withStatus(pools, edits.Retire)),
		rpc.Unary("ReinstateInstance", "POST /v1/instances/{ref}:reinstate body=*", editor, withStatus(pools, edits.Reinstate)),
		rpc.Unary("PurgeInstance", "POST /v1/instances/{ref}:purge body=*", editor, edits.Purge),
		rpc.Unary("EditInstances", "POST /v1/instances:edit body=*", editorOrPreview, edits.Edit),
		rpc.ClientStream("ImportInstances", "POST /v1/instances:import body=*", editor, importer.Import),
		rpc.ClientStream("Apply", "POST /v1/resources:apply body=*", deployerOrPreview, importer.Apply),

		rpc.Unary("MoveInstance", "POST /v1/instances/{ref}:move body=*", editor, withStatus(pools, edits.Move)),
		rpc.Unary("ConfirmInstance", "POST /v1/instances/{ref}:confirm body=*", editor, withStatus(pools, edits.Confirm)),
		rpc.Unary("ListChanges", "GET /v1/changes", viewer, changeLog.List),
		rpc.Unary("GetChange", "GET /v1/changes/{ref}", viewer, changeLog.Get),
		rpc.Unary("ListAccess", "GET /v1/access", auditor, changeLog.ListAccess),
		rpc.Unary("UndoChange", "POST /v1/changes/{ref}:undo body=*", editor, changeLog.Undo),

		rpc.Unary("GetStatus", "GET /v1/status", viewer, d.Status().Get),
		rpc.Unary("ListClusters", "GET /v1/clusters", viewer, d.Status().ListClusters),
		rpc.Unary("ForgetCluster", "POST /v1/clusters:forget body=*", admin, fleet.ForgetCluster),
		rpc.Unary("ListNodes", "GET /v1/nodes", viewer, fleet.List),
		rpc.Unary("ReportNodes", "POST /v1/nodes:report body=*", ccm, fleet.Report),
		rpc.Unary("ListSources", "GET /v1/sources", viewer, sources.List),
		rpc.Unary("ListPrometheusTargets", "GET /v1/discovery/prometheus answer=groups", viewer, discovery.Prometheus{Search: finder}.List),
		rpc.Unary("GetVersion", "GET /v1/version", anyToken, getVersion),

		rpc.Unary("EnrollInstance", "POST /v1/instances:enroll body=instance", enroller, enrollWithTokenSettings(enrolment)),
		rpc.Unary("ApproveInstance", "POST /v1/instances/{ref}:approve body=*", editor, withStatus(pools, edits.Approve)),

		rpc.Unary("CheckPower", "POST /v1/instances/{ref}:checkPower body=*", viewerOrCCM, power.Check),
		rpc.Unary("ReportPower", "POST /v1/instances/{ref}:reportPower body=*", editor, withStatus(pools, power.Report)),
		rpc.Unary("SetPower", "POST /v1/instances/{ref}:setPower body=*", operator, power.Set),
		rpc.Unary("FenceInstance", "POST /v1/instances/{ref}:fence body=*", operator, withStatus(pools, power.Fence)),
		rpc.ServerStream("WatchDrainChecks", "", ccm, fleet.WatchDrainChecks),

		rpc.Unary("ReinstallInstance", "POST /v1/instances/{ref}:reinstall body=*", installer, withStatus(pools, d.Installs.Reinstall)),
		rpc.ServerStream("WatchJoinTokens", "", ccm, d.Installs.WatchJoinTokens),
		rpc.Unary("GiveJoinTokens", "", ccm, d.Installs.GiveJoinTokens),

		rpc.Unary("StartRoll", "POST /v1/rolls body=roll", operator, rolls.Start),
		rpc.Unary("AdvanceRoll", "POST /v1/rolls/{ref}:advance body=*", rollRunner, rolls.Advance),
		rpc.Unary("GetRoll", "GET /v1/rolls/{ref}", viewer, rolls.Get),
		rpc.Unary("ListRolls", "GET /v1/rolls", viewer, rolls.List),
		rpc.Unary("DeleteRoll", "DELETE /v1/rolls/{ref}", operator, rolls.Delete),

		rpc.Unary("GetMachinePool", "GET /v1/machinePools/{ref}", viewerOrCCM, pools.Get),
		rpc.Unary("ListMachinePools", "GET /v1/machinePools", viewerOrCCM, pools.List),
		rpc.Unary("ListPoolMembers", "GET /v1/machinePools/{ref}/members", viewerOrCCM, pools.ListMembers),
		rpc.Unary("PutMachinePool", "PUT /v1/machinePools/{ref} body=pool", deployer, pools.Put),
		rpc.Unary("DeleteMachinePool", "DELETE /v1/machinePools/{ref}", deployer, pools.Delete),
		rpc.Unary("PauseMachinePool", "POST /v1/machinePools/{ref}:pause body=*", operator, pools.Pause),
		rpc.Unary("ResumeMachinePool", "POST /v1/machinePools/{ref}:resume body=*", operator, pools.Resume),
		rpc.Unary("ClearPoolMember", "POST /v1/instances/{ref}:clearFailure body=*", operator, pools.Clear),

		rpc.Unary("ScaleMachinePool", "POST /v1/machinePools/{ref}:scale body=*", ccmAudited, pools.Scale),
		rpc.Unary("ReleasePoolMembers", "POST /v1/machinePools/{ref}:release body=*", ccmAudited, pools.Release),
		rpc.Unary("AdvancePoolMember", "POST /v1/machinePools/{ref}:advance body=*", ccm, identify.Service{Pools: pools, Edits: edits}.Advance),

		rpc.Unary("GetAddressPool", "GET /v1/addressPools/{ref}", viewerOrCCM, addresses.GetPool),
		rpc.Unary("ListAddressPools", "GET /v1/addressPools", viewerOrCCM, addresses.ListPools),
		rpc.Unary("PutAddressPool", "PUT /v1/addressPools/{ref} body=pool", deployer, addresses.PutPool),
		rpc.Unary("DeleteAddressPool", "DELETE /v1/addressPools/{ref}", deployer, addresses.DeletePool),
		rpc.Unary("PauseAddressPool", "POST /v1/addressPools/{ref}:pause body=*", operator, addresses.Pause),
		rpc.Unary("ResumeAddressPool", "POST /v1/addressPools/{ref}:resume body=*", operator, addresses.Resume),
		rpc.Unary("ListAddresses", "GET /v1/addresses", viewer, addresses.List),
		rpc.Unary("ReserveAddress", "POST /v1/addresses:reserve body=*", operator, addresses.Reserve),
		rpc.Unary("ReleaseAddress", "DELETE /v1/addresses/{ref}", operator, addresses.Release),
		rpc.Unary("ReleaseClusterAddresses", "POST /v1/addresses:release body=*", operator, addresses.ReleaseCluster),

		rpc.Unary("AssignAddresses", "POST /v1/addresses:assign body=*", ccm, addresses.Assign),
		rpc.Unary("PreviewAddresses", "POST /v1/addresses:preview body=*", viewerOrCCM, addresses.Preview),
		rpc.ServerStream("WatchAddresses", "GET /v1/addresses:watch", ccm, addresses.Watch),

		rpc.Unary("GetBootProfile", "GET /v1/bootProfiles/{ref}", bootSettings, profiles.Get),
		rpc.Unary("ListBootProfiles", "GET /v1/bootProfiles", bootSettingsRead, profiles.List),
		rpc.Unary("PutBootProfile", "PUT /v1/bootProfiles/{ref} body=profile", bootProfileWrite, profiles.Put),
		rpc.Unary("UpdateBootProfile", "PATCH /v1/bootProfiles/{ref} body=profile", bootProfileWrite, profiles.Update),
		rpc.Unary("DeleteBootProfile", "DELETE /v1/bootProfiles/{ref}", bootSettings, profiles.Delete),
		rpc.Unary("RenderBootFile", "GET /v1/instances/{ref}/bootFile", provisioner, profiles.Render),

		rpc.Unary("GetSubnet", "GET /v1/subnets/{ref}", bootSettingsRead, subnets.Get),
		rpc.Unary("ListSubnets", "GET /v1/subnets", bootSettingsRead, subnets.List),
		rpc.Unary("PutSubnet", "PUT /v1/subnets/{ref} body=subnet", bootSettings, subnets.Put),
		rpc.Unary("DeleteSubnet", "DELETE /v1/subnets/{ref}", bootSettings, subnets.Delete),

		rpc.Unary("GetToken", "GET /v1/tokens/{ref}", tokenRead, tokens.Get),
		rpc.Unary("ListTokens", "GET /v1/tokens", tokenRead, tokens.List),
		rpc.Unary("CreateToken", "POST /v1/tokens body=token", provisioner, d.createToken),
		rpc.Unary("RevokeToken", "DELETE /v1/tokens/{ref}", provisioner, tokens.Revoke),
		rpc.Unary("RevokeMadeTokens", "POST /v1/tokens:revoke body=*", admin, tokens.RevokeMade),
		rpc.Unary("ResumeTokens", "POST /v1/tokens:resume body=*", admin, tokens.Resume),
		rpc.Unary("RotateToken", "POST /v1/tokens/{ref}:rotate body=*", admin, d.rotateToken),

		rpc.Unary("CreateSignInLink", "POST /v1/console:signIn body=*", signIn, d.createSignInLink),
		rpc.Unary("GetCaller", "GET /v1/caller", anyCaller, getCaller),
		rpc.Unary("ListSessions", "GET /v1/sessions", auditor, d.Sessions().List),
		rpc.Unary("RevokeSessions", "POST /v1/sessions:revoke body=*", admin, d.Sessions().Revoke),
		rpc.Unary("GetLoginPage", "", publicAudited, d.getLoginPage),
		rpc.Unary("Login", "", publicAudited, d.login),
		rpc.Unary("Logout", "", signOut, d.logout),

		rpc.Unary("ListAuthorities", "GET /v1/authorities", auditor, d.listAuthorities),
		rpc.Unary("AddAuthority", "POST /v1/authorities:add body=*", admin, changingCA(d, authorities.Add)),
		rpc.Unary("PromoteAuthority", "POST /v1/authorities:promote body=*", admin, changingCA(d, authorities.Promote)),
		rpc.Unary("DropAuthority", "POST /v1/authorities:drop body=*", admin, changingCA(d, authorities.Drop)),

		rpc.ServerStream("StreamBackup", "", backupTaker, backups.stream),
	}
}
