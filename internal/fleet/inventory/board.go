package inventory

import (
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/table"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// FormerBoards has the hardware that a record had before its system UUID last changed, under the record's id.
// A source knows serials and MACs but no UUID. With this, a sync can tell that it still describes the old board.
const FormerBoards = table.Rows[*musterv1.Hardware]("former-boards")

// changesBoard reports whether an edit gives a record that has a system UUID another one.
func (e Edit) changesBoard() bool {
	return e.Old != nil && smbios.DifferentUUIDs(e.Old.Hardware.GetSystemUuid(), e.Next.GetHardware().GetSystemUuid())
}

func (e Edit) writeFormerBoard(tx *changelog.Tx) error {
	var former *musterv1.Hardware // a purge deletes the row
	switch {
	case e.changesBoard():
		former = e.Old.Hardware
	case e.Next != nil || FormerBoards.Get(tx.Snapshot, e.Old.Id) == nil:
		return nil
	}
	op, err := FormerBoards.Put(e.Old.Id, former)
	tx.Write(op)
	return err
}
