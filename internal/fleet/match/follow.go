package match

import (
	"fmt"
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Follow makes the rows those of a system of record, which knows each machine by an id of its own. externalIDs has
// all of the ids that it still has, in the form of record.ExternalKey.
func (f *File) Follow(externalIDs map[string]bool) { f.followed = externalIDs }

// ByExternalID finds the record that a source's id belongs to. That id decides alone, even in another cluster.
func (f *File) ByExternalID(facts *musterv1.Instance) (row Row, found bool) {
	id := record.ByExternalID.Of(record.ExternalKey(facts))
	r := f.index.First(id, live)
	if r == nil {
		row.Retired = f.index.First(id, inventory.All)
		return row, row.Retired != nil
	}
	row.Live = []*inventory.Record{r}
	if !f.caller.Sees(r.Cluster) {
		row.Doubt = fmt.Sprintf("it is %s; to move it, use a token that is not confined", r.DescribeTo(f.caller))
	}
	// A record that came from a running cluster keeps its Node's name, if that is the source's name with or without a domain.
	short, _ := record.ShortName(facts.Name)
	recordedShort, _ := record.ShortName(r.Name)
	row.MayRename = short != r.Name && recordedShort != facts.Name && !slices.Contains(r.Aliases, facts.Name)
	return row, true
}

// isFreeFor reports whether a row that no record has the id of may be about a record. It may not if the same
// source has that record under another id which still exists, or has retired it, or if that was a machine with another serial.
func (f *File) isFreeFor(facts *musterv1.Instance, r *inventory.Record) bool {
	if f.followed == nil || r.ExternalId == "" || r.Source != facts.Source {
		return true
	}
	serial, recorded := smbios.SerialKey(facts.Hardware.GetSerial()), smbios.SerialKey(r.Hardware.GetSerial())
	return r.Live() && !f.followed[record.ExternalKey(r.Instance)] && (serial == recorded || serial == "" || recorded == "")
}
