package server

import (
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionalphapb "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/muster-ccm/muster/internal/access/token"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A rule says how the gate treats one RPC.
type rule struct {
	public  bool     // it needs no token, and tells nothing about the inventory
	roles   []string // who else may call it
	audited bool     // it changes something, or gives out secrets: it is logged, and read strictly
	opaque  bool     // its content is not ours to read, and may rightly hold a token
}

var (
	public  = rule{public: true}
	read    = rule{roles: []string{token.Admin, token.Editor, token.Viewer}}
	follow  = rule{roles: []string{token.Admin, token.Editor, token.Viewer, token.CCM}}
	write   = rule{roles: []string{token.Admin, token.Editor}, audited: true}
	inspect = rule{roles: []string{token.Admin}}
	enroll  = rule{roles: []string{token.Admin, token.Editor, token.Enroll}, audited: true}
	govern  = rule{roles: []string{token.Admin}, audited: true}
)

// bootMethod stands in the rules for the boot listener's routes, which are no RPC.
const bootMethod = "/boot/BootData"

// rules has every RPC. One that is missing here is denied to all.
var rules = map[string]rule{
	musterv1.InventoryService_GetInstance_FullMethodName:         read,
	musterv1.InventoryService_ListInstances_FullMethodName:       read,
	musterv1.InventoryService_ListInstanceHistory_FullMethodName: read,
	musterv1.InventoryService_WatchInstances_FullMethodName:      follow,
	musterv1.InventoryService_ResolveNode_FullMethodName:         follow,
	musterv1.InventoryService_CheckPower_FullMethodName:          follow,
	musterv1.InventoryService_CreateInstance_FullMethodName:      write,
	musterv1.InventoryService_PutInstance_FullMethodName:         write,
	musterv1.InventoryService_UpdateInstance_FullMethodName:      write,
	musterv1.InventoryService_RetireInstance_FullMethodName:      write,
	musterv1.InventoryService_ReinstateInstance_FullMethodName:   write,
	musterv1.InventoryService_PurgeInstance_FullMethodName:       write,
	musterv1.InventoryService_ReportPower_FullMethodName:         write,
	musterv1.InventoryService_ImportInstances_FullMethodName:     write,
	musterv1.InventoryService_ApproveInstance_FullMethodName:     write,
	musterv1.InventoryService_EnrollInstance_FullMethodName:      enroll,

	musterv1.BootProfileService_GetBootProfile_FullMethodName:    inspect,
	musterv1.BootProfileService_ListBootProfiles_FullMethodName:  inspect,
	musterv1.BootProfileService_DeleteBootProfile_FullMethodName: govern,
	musterv1.BootProfileService_PutBootProfile_FullMethodName:    {roles: govern.roles, audited: true, opaque: true},
	bootMethod: {roles: []string{token.Admin, token.Boot}},

	musterv1.TokenService_GetToken_FullMethodName:      inspect,
	musterv1.TokenService_ListTokens_FullMethodName:    inspect,
	musterv1.TokenService_CreateToken_FullMethodName:   govern,
	musterv1.TokenService_RevokeToken_FullMethodName:   govern,
	musterv1.BackupService_StreamBackup_FullMethodName: govern,

	healthpb.Health_Check_FullMethodName:                                   public,
	healthpb.Health_List_FullMethodName:                                    public,
	healthpb.Health_Watch_FullMethodName:                                   public,
	reflectionpb.ServerReflection_ServerReflectionInfo_FullMethodName:      public,
	reflectionalphapb.ServerReflection_ServerReflectionInfo_FullMethodName: public,
}
