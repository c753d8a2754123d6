package match

import (
	"fmt"
	"iter"
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A File matches the rows of one import. The rows bear on each other: a value that several
// of them have identifies none, and a record that one of them names is not another's.
type File struct {
	index   *inventory.Index
	caller  auth.Caller
	repeats map[record.Identifier]int // how many rows have each UUID, serial and MAC that a record has too
	names   map[string]bool
	// These two are nil unless Follow has been called.
	followed   map[string]bool
	shortNames map[string]int // how many rows have each name, without its domain
}

// NewFile takes what each row says of its machine.
func NewFile(ix *inventory.Index, caller auth.Caller, rows iter.Seq[*musterv1.Instance]) *File {
	f := &File{index: ix, caller: caller, repeats: map[record.Identifier]int{}, names: map[string]bool{}}
	for facts := range rows {
		for _, id := range record.HardwareIdentifiers(facts.Hardware) {
			if ix.First(id, inventory.All) != nil {
				f.repeats[id]++
			}
		}
		f.names[facts.Name] = true
	}
	return f
}

// Names reports whether a row has this name.
func (f *File) Names(name string) bool { return f.names[name] }

// A Row says which record a row is about.
type Row struct {
	// Live lists the live records that the row points to. The first is the row's, unless there is a Doubt.
	Live []*inventory.Record
	// Doubt says why the row may not have that record.
	Doubt string
	// MayRename is set if the record was found in a way that lets the row give it another name.
	MayRename bool

	// Retired is the row's record, if Live is empty and it has a retired one.
	Retired *inventory.Record
	// SameMAC is set if Live is empty, and a live record has one of the row's MACs but other MACs too.
	SameMAC *inventory.Record
}

// Match finds one row's record. nodeName is the row's name without the import's prefix, if there is a prefix.
func (f *File) Match(facts *musterv1.Instance, nodeName string) (row Row) {
	s := newSearch(f.index, facts, live)
	found := f.candidates(s, nodeName, func(r *inventory.Record) bool { return r.Live() && f.isFreeFor(facts, r) })
	if len(found) > 0 {
		for _, c := range found {
			row.Live = append(row.Live, c.Record)
		}
		// A name that found the record, in any form, is no reason to change the name that it has.
		by := rowEvidence[found[0].by]
		short, _ := record.ShortName(facts.Name)
		recordedShort, _ := record.ShortName(found[0].Name)
		row.Doubt, row.MayRename = f.doubt(facts, found), by == "id" || by != "name" && short != recordedShort
		return row
	}

	for _, mac := range s.macs() {
		if c := f.soleHolder(s, live, mac); c != nil && c.otherMACs {
			row.SameMAC = c.Record
			break
		}
	}
	s.uniqueAmong = inventory.All
	if gone := f.candidates(s, nodeName, func(r *inventory.Record) bool { return r.Retired() && f.isFreeFor(facts, r) }); len(gone) > 0 {
		row.Retired = gone[0].Record
	}
	return row
}

// candidates is the policy for a row. An id decides alone. Otherwise its names,
// providerId and hardware all count, and a short name only if they find nothing.
func (f *File) candidates(s search, nodeName string, inState func(*inventory.Record) bool) (all []*candidate) {
	facts := s.facts
	if c := first(s.gather(inventory.All, record.ByID.Of(record.Fold(facts.Id)))); c != nil {
		if inState(c.Record) {
			return []*candidate{c}
		}
		return nil
	}
	add := func(found candidates) { all = append(all, inventory.Few(found)...) }
	anywhere, inCluster := inventory.All.Where(inState), inventory.SharedWith(facts.Cluster).Where(inState)

	add(s.gather(anywhere, record.ByName.Of(facts.Name))) // a name is unique across clusters, so doubt must see it
	if len(all) == 0 || facts.Cluster != "" {
		add(s.gather(inCluster, record.ByAlias.Of(facts.Name)))
	}
	if nodeName != "" {
		sameCluster := func(r *inventory.Record) bool { return r.Cluster == facts.Cluster }
		add(s.named(inventory.UsableBy(facts.Cluster).Where(inState).Where(sameCluster), nodeName))
	}
	byOwnName := len(all) > 0
	if facts.Cluster != "" || !byOwnName {
		add(s.gather(inCluster, record.ByProviderID.Of(facts.ProviderId)))
	}
	for _, id := range s.hardware {
		c := f.soleHolder(s, anywhere, id)
		switch {
		case c == nil:
		case id.Kind == record.ByMAC && c.otherMACs && !c.agrees.address: // probably the MAC of a USB NIC
		case id.Kind != record.ByUUID && !byOwnName && f.names[c.Name]: // another row names that record
		default:
			all = append(all, c)
		}
	}
	if len(all) == 0 && facts.Name != "" && f.index.First(record.ByName.Of(facts.Name), inventory.All) == nil {
		add(where(s.withShortName(inCluster), func(c *candidate) bool { return !f.names[c.Name] && !c.conflicts.uuid }))
	}
	return all
}

// soleHolder returns the record that has a UUID, serial or MAC, if no other row or record has it and the UUIDs fit.
func (f *File) soleHolder(s search, among inventory.Selection, id record.Identifier) *candidate {
	if f.repeats[id] > 1 {
		return nil
	}
	c := first(s.gather(among, id))
	if c == nil || c.shared() || c.conflicts.uuid {
		return nil
	}
	return c
}

// rowEvidence says how messages name each kind of identifier.
var rowEvidence = map[record.Kind]string{
	record.ByID: "id", record.ByName: "name", record.ByAlias: "name", record.ByShortName: "short name",
	record.ByProviderID: "providerId", record.ByUUID: "system UUID", record.BySerial: "serial", record.ByMAC: "MAC",
}

// doubt says why a row may not have its first candidate, or returns "".
func (f *File) doubt(facts *musterv1.Instance, all []*candidate) string {
	c := all[0]
	by, name := rowEvidence[c.by], c.DescribeTo(f.caller)
	if i := slices.IndexFunc(all, func(other *candidate) bool { return other.Record != c.Record }); i >= 0 {
		return fmt.Sprintf("its %s points to %s, but its %s to %s; correct the row, or give it an id",
			by, name, rowEvidence[all[i].by], all[i].DescribeTo(f.caller))
	}
	switch {
	case !f.caller.Sees(c.Cluster):
		return fmt.Sprintf("its %s is that of %s; if it is that machine, ask an admin to move it, and otherwise use --name-prefix", by, name)
	case !inventory.SharedWith(facts.Cluster).Has(c.Record):
		return fmt.Sprintf("its %s is that of %s, and an import takes no record from another cluster; "+
			"if it is that machine, first run muster move %s --to %s, and otherwise use --name-prefix", by, name, c.Name, facts.Cluster)
	case c.by == record.ByID:
		return ""
	case c.conflicts.uuid && (c.Cluster != facts.Cluster || facts.Cluster == ""):
		// Unless both name the same cluster, this is as likely another cluster's cp-1 as a new board.
		return fmt.Sprintf("%s has its %s but another system UUID; "+
			"for a new board give the row its id, and for another machine use --name-prefix", name, by)
	case len(all) == 1 && c.by == record.BySerial && c.conflicts.address:
		// Blades share the serial of their chassis, and people write the same placeholder twice.
		return fmt.Sprintf("it has the serial of %s, but another name and address; "+
			"if that is the same machine give the row its id, and if not leave the serial out", name)
	case f.followed != nil && f.mayBeNamesake(facts, c):
		return fmt.Sprintf("only its name is that of %s, and it may be another machine; if it is that one, "+
			"run muster set %s --source %s --external-id %s, and otherwise rename it", name, c.Name, facts.Source, facts.ExternalId)
	case facts.Id != "":
		return fmt.Sprintf("id: its %s is that of %s, whose id never changes; "+
			"if it is that machine, remove the row's id or add --map id=, and otherwise give the row another name", by, name)
	}
	return ""
}

// ByHardware finds the record of a row that is to approve a machine. The row gives it a name and an address, so those
// say nothing. Every serial, MAC and UUID of the row that identifies a machine must identify the same one.
func (f *File) ByHardware(facts *musterv1.Instance) (row Row) {
	visible := inventory.VisibleTo(f.caller).Where((*inventory.Record).Live)
	s := newSearch(f.index, facts, visible)
	var sole, shared *candidate
	for _, id := range s.hardware {
		switch c := first(s.gather(visible, id)); {
		case c == nil:
		case c.shared():
			shared = c
		case sole == nil:
			sole = c
		case c.Record != sole.Record:
			return Row{Doubt: fmt.Sprintf("its %s is that of %s, but its %s that of %s; correct the row",
				rowEvidence[sole.by], sole.Name, rowEvidence[c.by], c.Name)}
		}
	}
	switch {
	case len(s.hardware) == 0:
		row.Doubt = "it has no serial, MAC or UUID, which is what finds the machine; fill one in, or remove the row if it is a title or a row of units"
	case sole == nil && shared != nil:
		row.Doubt = fmt.Sprintf("its %s fits several machines: %s; give a MAC that only one has",
			rowEvidence[shared.by], inventory.Enumerate(shared.sharedBy, (*inventory.Record).Describe))
	case sole == nil:
		row.Doubt = "no machine has enrolled with its serial, MAC or UUID; see muster list --state pending"
	case sole.conflicts.serial || sole.conflicts.uuid || sole.conflicts.mac && !sole.agrees.mac:
		row.Doubt = fmt.Sprintf("it has the %s of %s, but its other hardware differs; correct the row", rowEvidence[sole.by], sole.Name)
	default:
		row.Live, row.MayRename = []*inventory.Record{sole.Record}, true
	}
	return row
}
