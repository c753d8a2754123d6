package inventory

import (
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/table"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// FormerBoards has the hardware that a record had before its system UUID last changed, under the record's id.
// A source knows serials and MACs but no UUID. With this, a sync can tell that it still describes the old board.
var FormerBoards = table.NewRows[*musterv1.Hardware]("former-boards")

// changesBoard reports whether an edit gives a record a new system UUID in place of its old UUID, serial or MACs.
// A record that a source has made has no old UUID.
func (e Edit) changesBoard() bool {
	if e.Old == nil || e.Next.GetHardware().GetSystemUuid() == "" {
		return false
	}
	old, next := e.Old.Hardware, e.Next.Hardware
	if old.GetSystemUuid() != "" {
		return smbios.DifferentUUIDs(old.SystemUuid, next.SystemUuid)
	}
	kept := record.HardwareIdentifiers(next)
	return slices.ContainsFunc(record.HardwareIdentifiers(old), func(id record.Identifier) bool { return !slices.Contains(kept, id) })
}

func (e Edit) writeFormerBoard(tx *changelog.Tx) {
	switch {
	case e.changesBoard():
		tx.Put(FormerBoards.Bucket, e.Old.Id, e.Old.Hardware)
	case e.Next == nil && FormerBoards.Get(tx.Snapshot, e.Old.Id) != nil: // a purge deletes the row
		tx.Write(store.Op{Bucket: FormerBoards.Bucket, Key: e.Old.Id})
	}
}
