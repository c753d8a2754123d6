package match

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has what a sync adds to the matching of an import.

// Follow makes the rows those of a system of record, which knows each machine by an id of its own. externalIDs has
// all of the ids that it still has, in the form of record.ExternalKey.
func (f *File) Follow(externalIDs map[string]bool, rows iter.Seq[*musterv1.Instance]) {
	f.followed, f.shortNames = externalIDs, map[string]int{}
	for facts := range rows {
		f.shortNames[withoutDomain(facts.Name)]++
	}
}

func withoutDomain(name string) string {
	short, _ := record.ShortName(name)
	return cmp.Or(short, name)
}

// mayBeNamesake reports whether a row has nothing but its name in common with a record, and something speaks against it.
// A source's names may be unique only within a site.
func (f *File) mayBeNamesake(facts *musterv1.Instance, c *candidate) bool {
	if c.agreesBeyondName() {
		return false
	}
	return c.conflicts.address && c.conflicts.serial || f.shortNames[withoutDomain(facts.Name)] > 1
}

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
		row.Doubt = fmt.Sprintf("it is %s; to move it, ask for a grant that is not confined", r.DescribeTo(f.caller))
	} else if sign := f.signOfAnotherMachine(facts, r); sign != "" {
		row.Doubt = fmt.Sprintf("its id is that of %s, but %s; check the source's URL. "+
			"If its ids have changed, clear those of the records with muster set --external-id ''", r.Name, sign)
	}
	// A record that came from a running cluster keeps its Node's name, if that is the source's name with or without a domain.
	short, _ := record.ShortName(facts.Name)
	recordedShort, _ := record.ShortName(r.Name)
	row.MayRename = short != r.Name && recordedShort != facts.Name && !slices.Contains(r.Aliases, facts.Name)
	return row, true
}

// signOfAnotherMachine notices a source that has been rebuilt with other ids. It returns "" if all is well.
func (f *File) signOfAnotherMachine(facts *musterv1.Instance, r *inventory.Record) string {
	s := newSearch(f.index, facts, live)
	own := s.compare(r)
	if own.agrees.name || withoutDomain(facts.Name) == withoutDomain(r.Name) && !own.conflicts.serial && !own.conflicts.address {
		return ""
	}
	// The row renames the record, so something else must show that it is the same machine.
	isSame := own.agreesBeyondName()
	for _, c := range slices.Concat(inventory.Few(s.named(live, facts.Name)), inventory.Few(s.withShortName(live))) {
		switch {
		case c.Record == r:
		case c.agrees.serial && own.conflicts.serial:
			return "its name and serial are those of " + c.DescribeTo(f.caller)
		case !isSame:
			return "its name is that of " + c.DescribeTo(f.caller) + ", and nothing else of it agrees"
		}
	}
	if !isSame && f.shortNames[withoutDomain(r.Name)] > 0 {
		return "another row has that name, and nothing of this one agrees"
	}
	if !isSame && own.conflicts.address && (own.conflicts.serial || own.conflicts.mac) {
		return "its name, address and hardware all differ"
	}
	return ""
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
