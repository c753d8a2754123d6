package install

import (
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// FormerRecordOf returns the record of a machine in use which a new one probably is, with other NICs or another board.
// It also says what the two share. It returns nil if there is none.
func (v *View) FormerRecordOf(in *musterv1.Instance) (_ *inventory.Record, shared string) {
	others := inventory.All.Where(func(r *inventory.Record) bool { return r.Id != in.Id })
	uuid, serial := smbios.UUIDKey(in.Hardware.GetSystemUuid()), smbios.SerialKey(in.Hardware.GetSerial())
	if uuid != "" && serial != "" {
		withUUID := others.Where(func(r *inventory.Record) bool { return record.Has(r.Instance, record.ByUUID.Of(uuid)) })
		if r := v.onlyOneInUse(record.BySerial.Of(serial), withUUID); r != nil {
			return r, "the UUID and the serial"
		}
	}
	for _, disk := range record.DiskValues(in.Hardware) {
		if r := v.onlyOneInUse(record.ByDisk.Of(disk), others); r != nil {
			return r, "a disk"
		}
	}
	return nil, ""
}

// An Outage is a machine whose Node is not Ready, and whose disks are not known. Nothing would identify it with a new board.
type Outage struct {
	*inventory.Record
	since time.Time
}

// UnidentifiableOutages returns them all.
func (v *View) UnidentifiableOutages() (all []Outage) {
	for n := range v.nodes.NotReady() {
		r := v.nodes.MachineOf(n)
		if r != nil && r.Active() && n.NotReadyTime != nil && len(record.DiskValues(r.Hardware)) == 0 {
			all = append(all, Outage{r, n.NotReadyTime.AsTime()})
		}
	}
	return all
}

// MayBe reports whether a new machine could be this one with another board: it has appeared during the outage, and not
// in another place.
func (o Outage) MayBe(in *musterv1.Instance) bool {
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	return o.Id != in.Id && (in.CreateTime == nil || in.CreateTime.AsTime().After(o.since)) &&
		agree(o.Cluster, in.Cluster) && agree(o.Zone, in.Zone) && agree(o.Rack, in.Rack)
}

// onlyOneInUse returns nil if several machines in use have the identifier. Virtual disks often have the same serial.
func (v *View) onlyOneInUse(id record.Identifier, among inventory.Selection) *inventory.Record {
	found := inventory.Few(v.records.Find(id, among))
	found = slices.DeleteFunc(found, func(r *inventory.Record) bool { return !v.mayBeInUse(r) })
	if len(found) != 1 {
		return nil
	}
	return found[0]
}

// mayBeInUse reports whether a machine has a Node, or is in service and may have had one.
func (v *View) mayBeInUse(r *inventory.Record) bool {
	p := v.progressOf(v.records.EntryOf(r))
	isNew := p.isOpen() && !p.IsReinstall
	return r.Active() && !isNew || len(v.nodes.NodesOf(r.Instance)) > 0
}
