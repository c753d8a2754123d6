package server

import (
	"context"
	"fmt"

	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/store"
)

// migrate brings a store of an earlier format up to date, after saving a backup of it.
func (s *Server) migrate(ctx context.Context, cfg Config) error {
	from, err := tables.Migrations.Store(ctx, cfg.Store, func(format uint64, head store.Head, entries []store.Op) error {
		file := backup.Encode(format, entries)
		// Reading the backup tries the migration out, before the store is touched.
		if _, err := backup.Read(file, tables.Migrations, tables.All); err != nil {
			return fmt.Errorf("%w; the store was left as it is", err)
		}
		if err := s.saveBackup(ctx, cfg, format, head, file); err != nil {
			return fmt.Errorf("save a backup first: %w; the store was left as it is, so mend that and start again", err)
		}
		return nil
	})
	if err == nil && from != store.Format {
		s.log.Info("migrated the store; an earlier muster can no longer use it", "from", from, "to", store.Format)
	}
	return err
}

func (s *Server) saveBackup(ctx context.Context, cfg Config, format uint64, head store.Head, file []byte) error {
	if keeper, ok := cfg.Store.(store.BackupKeeper); ok {
		if err := keeper.KeepBackup(ctx, head, file); err != nil {
			return err
		}
		s.log.Info("kept a backup in the store; muster migration-backup saves or deletes it", "format", format)
	}
	if cfg.BeforeMigration == nil {
		s.log.Warn("migrating the store without a backup file, since Config.BeforeMigration is not set")
		return nil
	}
	path, err := cfg.BeforeMigration(format, file)
	if err == nil {
		s.log.Info("saved a backup that the earlier muster can restore; it holds secrets", "file", path, "format", format)
	}
	return err
}
