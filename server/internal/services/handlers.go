package services

import (
	"context"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/enroll"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/version"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// This file has the few handlers that join two packages. Most are methods of a package under internal/fleet.

type handler[Req, Resp any] = func(context.Context, auth.Caller, Req) (Resp, error)

// withIndex makes a handler of a function of the current records.
func withIndex[Req, Resp any](machines *inventory.Inventory, f func(*inventory.Index, auth.Caller, Req) (Resp, error)) handler[Req, Resp] {
	return func(ctx context.Context, caller auth.Caller, req Req) (none Resp, _ error) {
		ix, err := machines.Read(ctx)
		if err != nil {
			return none, err
		}
		return f(ix, caller, req)
	}
}

// withStatus adds the machine's Node, its state in its pool, its warning and its source's fields to the record that a handler returns.
func withStatus[Req any](pools pool.Service, handle handler[Req, *musterv1.Instance]) handler[Req, *musterv1.Instance] {
	return func(ctx context.Context, caller auth.Caller, req Req) (*musterv1.Instance, error) {
		in, err := handle(ctx, caller, req)
		if err != nil {
			return nil, err
		}
		snapshot := pools.Ledger.Latest()
		answer := pools.View(snapshot, caller).WithStatus(nodes.NewView(snapshot, caller, time.Now()).WithNode(in)) // a copy
		answer.Install = install.NewView(snapshot, caller, time.Now()).WithRequests(in)
		answer.Warning = edit.WarningOf(snapshot, caller, in)
		if in.Source == "" {
			return answer, nil
		}
		if stored := inventory.IndexOf(snapshot).First(record.ByID.Of(record.Fold(in.Id)), inventory.All); stored != nil {
			answer.SourceFields = stored.Given
		}
		return answer, nil
	}
}

func getVersion(context.Context, auth.Caller, *musterv1.GetVersionRequest) (*musterv1.GetVersionResponse, error) {
	return &musterv1.GetVersionResponse{Version: version.String(), ApiLevel: wire.APILevel}, nil
}

// enrollWithTokenSettings enrols a machine with the terms of the caller's token.
func enrollWithTokenSettings(s enroll.Service) handler[*musterv1.EnrollInstanceRequest, *musterv1.EnrollInstanceResponse] {
	return func(ctx context.Context, caller auth.Caller, req *musterv1.EnrollInstanceRequest) (*musterv1.EnrollInstanceResponse, error) {
		t := gate.CallOf(ctx).Token
		terms := enroll.Terms{
			Region: t.GetRegion(), Zone: t.GetZone(), Rack: t.GetRack(), BootProfile: t.GetBootProfile(), AutoApprove: t.GetAutoApprove(),
			Pass: gate.CallOf(ctx).Pass,
		}
		return s.Enroll(ctx, caller, terms, req)
	}
}
