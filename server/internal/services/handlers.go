package services

import (
	"context"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/enroll"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/roll"
	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/version"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/store"
)

// This file has the few handlers that join two packages. Most are methods of a package under internal/fleet.

type handler[Req, Resp any] = func(context.Context, auth.Caller, Req) (Resp, error)

// reading makes a handler of a function of the current records.
func reading[Req, Resp any](machines *inventory.Inventory, f func(*inventory.Index, auth.Caller, Req) (Resp, error)) handler[Req, Resp] {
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

type backupHandler struct {
	Daemon
	// busy is held while a backup is in memory, so that there is one at a time.
	busy *semaphore.Weighted
}

func (h backupHandler) stream(ctx context.Context, _ auth.Caller, req *musterv1.StreamBackupRequest,
	send func(*musterv1.StreamBackupResponse) error,
) error {
	// A client discards a backup that it cannot verify. Sending one would make /metrics show a backup that nobody has.
	if req.MaxFormat != 0 && req.MaxFormat < store.Format {
		return refusal.New(refusal.WrongState, "the daemon's backups have format %d, and this muster reads formats 1 to %d; "+
			"upgrade it to %s, and take the backup again", store.Format, req.MaxFormat, version.String())
	}
	if err := h.busy.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.busy.Release(1)
	began := time.Now()
	leftOut := append([]store.Bucket{session.Bucket, session.PeopleBucket, power.Bucket, roll.Bucket, roll.PlanBucket}, nodes.NotBackedUp...)
	file, err := backup.Take(ctx, h.Store, leftOut...)
	if err != nil {
		return fmt.Errorf("%w: %w", ledger.ErrUnavailable, err)
	}
	for {
		part, err := io.ReadAll(io.LimitReader(file, 256<<10))
		if err == nil && len(part) == 0 {
			break
		}
		if err == nil {
			err = send(&musterv1.StreamBackupResponse{Data: part})
		}
		if err != nil {
			return err
		}
	}
	// A store that takes no writes is the one that most needs a backup, so this cannot fail it.
	if err := backup.SetLastTime(ctx, h.Ledger, began); err != nil {
		h.Log.Warn("the backup was sent, but its time was not stored, so /metrics shows an earlier one", "error", err)
	}
	return nil
}
