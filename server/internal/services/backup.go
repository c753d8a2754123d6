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
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/roll"
	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/version"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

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
