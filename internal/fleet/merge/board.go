package merge

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// KeepNewBoard keeps a source's write from giving a record its former board again. It then returns a warning.
func KeepNewBoard(s *ledger.Snapshot, w *edit.Write, old *inventory.Record) *string {
	former := inventory.FormerBoards.Get(s, old.Id)
	if former == nil || !describesFormerBoard(w.Values.Hardware, old.Hardware, former) {
		return nil
	}
	keepHardware(w)
	if len(w.Values.Network.GetUplinks()) > 0 { // those are the old board's too
		w.Values.Network.Uplinks = slices.Clone(old.Network.GetUplinks())
	}
	return new("its board has been replaced, and the source still has the old serial or MACs; the record keeps the new ones")
}

// describesFormerBoard reports whether given has a serial or a MAC that the record had only before its board was replaced.
// That is harmless if given has all of the new board's too, because a card may have stayed.
func describesFormerBoard(given, current, former *musterv1.Hardware) bool {
	identifiers := func(h *musterv1.Hardware) sets.Set[record.Identifier] {
		return sets.New(record.HardwareIdentifiers(&musterv1.Hardware{Serial: h.GetSerial(), Macs: h.GetMacs()})...)
	}
	givenIDs, currentIDs, formerIDs := identifiers(given), identifiers(current), identifiers(former)
	knowsNewBoard := !formerIDs.IsSuperset(currentIDs) && givenIDs.IsSuperset(currentIDs)
	return !knowsNewBoard && givenIDs.Intersection(formerIDs).Difference(currentIDs).Len() > 0
}
