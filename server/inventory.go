package server

import (
	"context"

	enrolment "github.com/muster-ccm/muster/internal/fleet/enroll"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/state/ledger"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type inventoryService struct {
	musterv1.UnimplementedInventoryServiceServer
	inventory *inventory.Inventory
	power     *power.Service
	ledger    *ledger.Ledger
	imports   *importQueue
}

func (s inventoryService) CreateInstance(ctx context.Context, req *musterv1.CreateInstanceRequest) (*musterv1.Instance, error) {
	return s.inventory.Create(ctx, callerOf(ctx), req)
}

func (s inventoryService) GetInstance(ctx context.Context, req *musterv1.GetInstanceRequest) (*musterv1.Instance, error) {
	return s.inventory.Get(ctx, callerOf(ctx), req)
}

func (s inventoryService) ListInstances(ctx context.Context, req *musterv1.ListInstancesRequest) (*musterv1.ListInstancesResponse, error) {
	return s.inventory.List(ctx, callerOf(ctx), req)
}

func (s inventoryService) PutInstance(ctx context.Context, req *musterv1.PutInstanceRequest) (*musterv1.Instance, error) {
	return s.inventory.Put(ctx, callerOf(ctx), req)
}

func (s inventoryService) UpdateInstance(ctx context.Context, req *musterv1.UpdateInstanceRequest) (*musterv1.Instance, error) {
	return s.inventory.Update(ctx, callerOf(ctx), req)
}

func (s inventoryService) RetireInstance(ctx context.Context, req *musterv1.RetireInstanceRequest) (*musterv1.Instance, error) {
	return s.inventory.Retire(ctx, callerOf(ctx), req)
}

func (s inventoryService) ReinstateInstance(ctx context.Context, req *musterv1.ReinstateInstanceRequest) (*musterv1.Instance, error) {
	return s.inventory.Reinstate(ctx, callerOf(ctx), req)
}

func (s inventoryService) PurgeInstance(ctx context.Context, req *musterv1.PurgeInstanceRequest) (*musterv1.Instance, error) {
	return s.inventory.Purge(ctx, callerOf(ctx), req)
}

func (s inventoryService) ReportPower(ctx context.Context, req *musterv1.ReportPowerRequest) (*musterv1.Instance, error) {
	return s.power.Report(ctx, callerOf(ctx), req)
}

func (s inventoryService) CheckPower(ctx context.Context, req *musterv1.CheckPowerRequest) (*musterv1.CheckPowerResponse, error) {
	return s.power.Check(ctx, callerOf(ctx), req)
}

func (s inventoryService) ListInstanceHistory(ctx context.Context, req *musterv1.ListInstanceHistoryRequest) (*musterv1.ListInstanceHistoryResponse, error) {
	return s.inventory.History(ctx, callerOf(ctx), req)
}

func (s inventoryService) ResolveNode(ctx context.Context, req *musterv1.ResolveNodeRequest) (*musterv1.ResolveNodeResponse, error) {
	ix, err := s.inventory.Read(ctx)
	if err != nil {
		return nil, err
	}
	return match.Resolve(ix, callerOf(ctx), req)
}

func (s inventoryService) WatchInstances(req *musterv1.WatchInstancesRequest, stream musterv1.InventoryService_WatchInstancesServer) error {
	return s.inventory.Watch(stream.Context(), callerOf(stream.Context()), req, stream.Send)
}

func (s inventoryService) ApproveInstance(ctx context.Context, req *musterv1.ApproveInstanceRequest) (*musterv1.Instance, error) {
	return enrolment.Approve(ctx, s.inventory, callerOf(ctx), req)
}

func (s inventoryService) EnrollInstance(ctx context.Context, req *musterv1.EnrollInstanceRequest) (*musterv1.EnrollInstanceResponse, error) {
	t := callOf(ctx).pass.token
	return enrolment.Enroll(ctx, s.ledger, callerOf(ctx), enrolment.Terms{Region: t.GetRegion(), Zone: t.GetZone(), AutoApprove: t.GetAutoApprove()}, req)
}
