package server

import (
	"fmt"
	"slices"

	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

type backupService struct {
	musterv1.UnimplementedBackupServiceServer
	store store.Store
	// busy is full while a backup is in memory, so that there is one at a time.
	busy chan struct{}
}

func (s backupService) StreamBackup(req *musterv1.StreamBackupRequest, stream musterv1.BackupService_StreamBackupServer) error {
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
	case <-stream.Context().Done():
		return stream.Context().Err()
	}
	format := min(max(uint64(req.MaxFormat), 1), store.Format)
	file, err := backup.Take(stream.Context(), s.store, format)
	if err != nil {
		return fmt.Errorf("%w: %w", ledger.ErrUnavailable, err)
	}
	for part := range slices.Chunk(file, 256<<10) {
		if err := stream.Send(&musterv1.StreamBackupResponse{Data: part}); err != nil {
			return err
		}
	}
	return nil
}
