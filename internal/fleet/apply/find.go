package apply

import (
	"cmp"
	"slices"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A machine is a manifest while it finds its record.
type machine struct {
	*result
	// values is normalised.
	values *musterv1.Instance
	state  musterv1.Instance_State
}

// findRecords goes by ids, then by names, and then by all that an import goes by. Each pass leaves alone the records that
// an earlier one has found, so the order of the manifests does not matter.
func (p *plan) findRecords(all []*machine) {
	var byName, byEvidence []*machine
	for _, m := range all {
		switch {
		case m.Name != "" && !p.claim(m.result, subject{machineKind, m.Name}, "name"):
		case m.values.Id == "":
			byName = append(byName, m)
		default:
			p.take(m, p.Records.First(record.ByID.Of(record.Fold(m.values.Id)), inventory.VisibleTo(p.Caller)))
		}
	}
	for _, m := range byName {
		p.take(m, p.recordNamed(m))
		if m.old == nil && m.Action != invalid && m.state != record.Retired { // its hardware may be another machine by now
			byEvidence = append(byEvidence, m)
		}
	}
	if len(byEvidence) == 0 {
		return
	}
	file := match.NewFile(p.Records, p.Caller, func(yield func(*musterv1.Instance) bool) {
		for _, m := range all {
			if !yield(m.values) {
				return
			}
		}
	})
	for _, m := range byEvidence {
		p.findByEvidence(m, file)
	}
}

func (p *plan) take(m *machine, r *inventory.Record) {
	if r != nil && p.claim(m.result, subject{name: r.Id}, "id") {
		m.old, m.Source = r, r.Source
	}
}

func (p *plan) isFree(r *inventory.Record) bool { return p.named[subject{name: r.Id}] == nil }

func (p *plan) hasRetired(r *inventory.Record) bool {
	return r.Retired() && r.Source == p.options.Source && slices.Contains(r.Given.GetGiven(), edit.RetiredBySource)
}

// recordNamed returns the live record with a manifest's name, or else the one that was retired last.
func (p *plan) recordNamed(m *machine) *inventory.Record {
	var live, retired *inventory.Record
	for r := range p.Records.Find(record.ByName.Of(m.Name), inventory.VisibleTo(p.Caller).Where(p.isFree)) {
		if r.Live() {
			live = r
		} else if retired == nil || r.RetireTime.AsTime().After(retired.RetireTime.AsTime()) {
			retired = r
		}
	}
	// What the source has said of a machine that is gone does not go for a successor that somebody else has registered.
	if m.state == record.Retired && retired != nil && live != nil && live.Source != p.options.Source {
		return retired
	}
	return cmp.Or(live, retired)
}

// findByEvidence keeps a machine from getting a second record, with which it would be installed again. A new name counts
// as a rename only if the record is pending, or if the source would otherwise prune it, or has.
func (p *plan) findByEvidence(m *machine, file *match.File) {
	facts := m.values.CloneVT()
	facts.Cluster = cmp.Or(facts.Cluster, p.Caller.Clusters.Single())
	found := file.Match(facts, "")
	r := found.Retired
	if len(found.Live) > 0 {
		r = found.Live[0]
	}
	if len(found.Live) == 1 && r.State == record.Pending { // its name and its addresses say nothing yet
		found = file.ByHardware(facts)
	}
	switch {
	case r == nil || !p.isFree(r) || r.Name == m.Name: // if it has the name, it is another cluster's, and the name is taken
	case !p.Caller.Sees(r.Cluster):
		m.refuse(invalid, refusal.New(refusal.Taken, "it seems to be a machine of another cluster; ask an admin to move or purge that"))
	case found.Doubt == "" && (r.State == record.Pending || r.Retired() || r.Source == p.options.Source && p.prunes()):
		p.take(m, r)
	default:
		p.named[subject{name: r.Id}] = m.result
		m.refuse(invalid, refusal.New(refusal.Taken, "it seems to be %s, by its hardware or its other names; "+
			"to rename that machine add id: %s, and if this is another one give it an id of its own", r.Name, r.Id))
	}
}

// checkSameMachine refuses to bring a record back, or to take it from another cluster, for its name alone.
func (m *machine) checkSameMachine(given *musterv1.Hardware) error {
	had := m.old.Hardware
	serial, oldSerial := smbios.SerialKey(given.GetSerial()), smbios.SerialKey(had.GetSerial())
	differs := smbios.DifferentUUIDs(given.GetSystemUuid(), had.GetSystemUuid()) || serial != "" && oldSerial != "" && serial != oldSerial
	moves := m.values.Cluster != "" && m.old.Cluster != "" && m.values.Cluster != m.old.Cluster
	if m.values.Id != "" || !differs || !moves && (m.old.Live() || m.state == record.Retired) {
		return nil
	}
	return refusal.OfField(refusal.Taken, "name", "%s has this name, but another serial or UUID; if it is that machine add id: %s, "+
		"and otherwise choose another name, or purge that record once it is retired", m.old.Describe(), m.old.Id)
}
