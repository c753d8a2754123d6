package server

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionalphapb "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/muster-ccm/muster/internal/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A rule says how the gate treats one RPC.
type rule struct {
	writes bool // it changes something, so it is logged and read strictly
}

// rules has every RPC. One that is missing here is denied.
var rules = map[string]rule{
	musterv1.InventoryService_GetInstance_FullMethodName:         {},
	musterv1.InventoryService_ListInstances_FullMethodName:       {},
	musterv1.InventoryService_ListInstanceHistory_FullMethodName: {},
	musterv1.InventoryService_WatchInstances_FullMethodName:      {},
	musterv1.InventoryService_ResolveNode_FullMethodName:         {},
	musterv1.InventoryService_CreateInstance_FullMethodName:      {writes: true},
	musterv1.InventoryService_PutInstance_FullMethodName:         {writes: true},
	musterv1.InventoryService_UpdateInstance_FullMethodName:      {writes: true},
	musterv1.InventoryService_RetireInstance_FullMethodName:      {writes: true},
	musterv1.InventoryService_ReinstateInstance_FullMethodName:   {writes: true},
	musterv1.InventoryService_PurgeInstance_FullMethodName:       {writes: true},
	musterv1.InventoryService_ReportPower_FullMethodName:         {writes: true},

	healthpb.Health_Check_FullMethodName:                                   {},
	healthpb.Health_List_FullMethodName:                                    {},
	healthpb.Health_Watch_FullMethodName:                                   {},
	reflectionpb.ServerReflection_ServerReflectionInfo_FullMethodName:      {},
	reflectionalphapb.ServerReflection_ServerReflectionInfo_FullMethodName: {},
}

type callerKey struct{}

// admit decides whether a call may go on, and returns a context that knows its caller.
func (s *Server) admit(ctx context.Context, method string) (context.Context, error) {
	if _, known := rules[method]; !known {
		return ctx, status.Errorf(codes.PermissionDenied, "%s has no access rule", method)
	}
	return context.WithValue(ctx, callerKey{}, inventory.Caller{Name: "dev"}), nil
}

// callerOf panics if the call has not passed the gate.
func callerOf(ctx context.Context) inventory.Caller {
	return ctx.Value(callerKey{}).(inventory.Caller)
}
