package inventory

import (
	"fmt"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Conflict is a value that a record wants, and that another record holds.
type Conflict struct {
	Path    string // the field that has the value
	Problem string // such as "192.0.2.7 belongs to"
	Holder  *Record
	// With is the edit, among those given to Conflicts, that gives Holder the value. It is nil if no edit changes Holder.
	With *Edit
	kind record.Kind
}

// Explain says who holds the value, and what to do.
func (c Conflict) Explain(caller auth.Caller) string {
	advice := "change or retire that machine first"
	if c.Holder.Retired() {
		advice = "choose another, or purge that retired machine first"
	} else if c.kind == record.ByID {
		advice = "choose another"
	}
	return fmt.Sprintf("%s %s; %s", c.Problem, c.Holder.DescribeTo(caller), advice)
}

// conflicts returns the values of a record that break these rules:
//
//   - An id is unique for as long as its record exists, and is no other record's name.
//   - A name is unique among live records, and an externalId among the live records of its source.
//   - Aliases, providerIds and InternalIPs are unique among the active records that
//     one cluster may use. No alias is the name of another of those records.
func (ix *Index) conflicts(r *Record) (all []Conflict) {
	if r.Instance == nil { // it is being purged
		return nil
	}
	check := func(path, value string, id record.Identifier, relation string, among Selection) {
		others := among.Where(func(other *Record) bool { return other.seq != r.seq })
		for _, holder := range Few(ix.Find(id, others)) {
			all = append(all, Conflict{Path: path, Problem: value + " " + relation, Holder: holder, kind: id.Kind})
		}
	}
	check("id", r.Id, record.ByID.Of(record.Fold(r.Id)), "is already the id of", All)
	check("id", r.Id, record.ByName.Of(record.Fold(r.Id)), "is the name of", All)
	check("name", r.Name, record.ByID.Of(r.Name), "is the id of", All)
	if r.Live() {
		check("name", r.Name, record.ByName.Of(r.Name), "is already the name of", All.Where((*Record).Live))
	}
	if r.Live() && r.ExternalId != "" {
		external := record.ByExternalID.Of(record.ExternalKey(r.Instance))
		check("externalId", refusal.Quote(r.ExternalId), external, "belongs to", All.Where((*Record).Live))
	}
	if !r.Active() {
		return all
	}

	neighbours := SharedWith(r.Cluster).Where((*Record).Active)
	check("name", r.Name, record.ByAlias.Of(r.Name), "is an alias of", neighbours)
	for i, alias := range r.Aliases {
		check(record.Item("aliases", i), alias, record.ByName.Of(alias), "is the name of", neighbours)
		check(record.Item("aliases", i), alias, record.ByAlias.Of(alias), "is an alias of", neighbours)
	}
	check("providerId", r.ProviderId, record.ByProviderID.Of(r.ProviderId), "belongs to", neighbours)
	for i, a := range r.Addresses {
		if a.Type == record.InternalIP {
			check(record.Item("addresses", i), a.Address, record.ByInternalIP.Of(a.Address), "belongs to", neighbours)
		}
	}
	return all
}

// HasConflict reports whether an edit takes a value that another record holds.
func (ix *Index) HasConflict(e Edit) bool { return len(ix.conflicts(e.record(0))) > 0 }

// CheckNotRevived refuses a record whose names or UUID show that it is a retired machine
// under a new id. Only an explicit create may add such a record: a provisioning hook
// that runs again must not bring the machine back.
func (ix *Index) CheckNotRevived(caller auth.Caller, in *musterv1.Instance) error {
	uuid, ownName := record.ByUUID.Of(smbios.UUIDKey(in.Hardware.GetSystemUuid())), record.ByName.Of(in.Name)
	ids := []record.Identifier{uuid}
	for _, name := range record.Names(in) {
		ids = append(ids, record.ByName.Of(name), record.ByAlias.Of(name))
	}
	for _, id := range ids {
		among := SharedWith(in.Cluster)
		if id == uuid || id == ownName { // these mean the same machine in every cluster
			among = All
		}
		holder := ix.First(id, among)
		if holder != nil && ix.First(id, among.Where((*Record).Live)) == nil {
			return RetiredError(caller, holder)
		}
	}
	return nil
}

// CheckRename refuses to give a live record the name of a retired machine.
func (ix *Index) CheckRename(caller auth.Caller, old *Record, next *musterv1.Instance) error {
	if next.Name == old.Name || old.Retired() {
		return nil
	}
	return ix.CheckNotRevived(caller, &musterv1.Instance{Name: next.Name, Cluster: next.Cluster})
}

// RetiredError refuses to bring a retired machine back by accident.
func RetiredError(caller auth.Caller, r *Record) error {
	return refusal.New(refusal.WrongState,
		"that machine is %s, which is retired; reinstate or purge it, or create a new record with POST or muster add",
		r.DescribeTo(caller))
}
