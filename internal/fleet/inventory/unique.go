package inventory

import (
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// checkUnique refuses a record that claims what another holds:
//
//   - An id is unique for as long as its record exists, and is nobody else's name.
//   - A name is unique among live records.
//   - Aliases, providerIds and InternalIPs are unique among the active records
//     that one cluster may use, and so no alias is the name of another of those.
func (ix *index) checkUnique(caller auth.Caller, r *record) error {
	var taken refusal.Fields
	ix.conflicts(r, func(path, problem string, f facet, holder *record) {
		taken.Add(path, "%s %s; %s", problem, holder.describeTo(caller), wayOut(holder, f))
	})
	return taken.Err(refusal.Taken)
}

// conflicts visits the holders of what a record claims.
func (ix *index) conflicts(r *record, visit func(path, problem string, f facet, holder *record)) {
	claim := func(path, value string, f facet, as string, rival filter) {
		holders := ix.collect(f, foldFor(f, value), func(other *record) bool { return other.seq != r.seq && (rival == nil || rival(other)) })
		for _, holder := range holders {
			visit(path, value+" "+as, f, holder)
		}
	}
	neighbour := func(other *record) bool {
		return r.State == active && other.State == active && other.sharesCluster(r.Instance)
	}

	claim("id", r.Id, byID, "is already the id of", nil)
	claim("id", r.Id, byName, "is the name of", nil)
	claim("name", r.Name, byID, "is the id of", nil)
	if r.live() {
		claim("name", r.Name, byName, "is already the name of", (*record).live)
	}
	claim("name", r.Name, byAlias, "is an alias of", neighbour)
	for i, alias := range r.Aliases {
		claim(item("aliases", i), alias, byName, "is the name of", neighbour)
		claim(item("aliases", i), alias, byAlias, "is an alias of", neighbour)
	}
	claim("providerId", r.ProviderId, byProviderID, "belongs to", neighbour)
	for i, a := range r.Addresses {
		if a.Type == internalIP {
			claim(item("addresses", i), a.Address, byInternalIP, "belongs to", neighbour)
		}
	}
}

func foldFor(f facet, value string) string {
	if f == byID || f == byName {
		return fold(value)
	}
	return value
}

func wayOut(holder *record, f facet) string {
	switch {
	case !holder.live():
		return "choose another, or purge that retired instance first"
	case f == byID:
		return "choose another"
	default:
		return "change or retire that instance first"
	}
}

// checkNotRevived refuses a record that would be a retired machine under a new
// id, as its names or UUID show. Only an explicit create may do that: a
// provisioning hook that runs again must not bring the machine back.
func (ix *index) checkNotRevived(caller auth.Caller, in *musterv1.Instance) error {
	clues := []clue{{byUUID, uuidIdentity(in.Hardware.GetSystemUuid())}}
	for _, name := range append([]string{in.Name}, in.Aliases...) {
		clues = append(clues, clue{byName, name}, clue{byAlias, name})
	}
	for _, c := range clues {
		// A name is unique everywhere; the rest count within a cluster.
		counts := func(r *record) bool { return r.sharesCluster(in) || r.Name == in.Name || c.facet == byUUID }
		holder := ix.first(c.facet, c.value, counts)
		if holder != nil && ix.first(c.facet, c.value, func(r *record) bool { return counts(r) && r.live() }) == nil {
			return errRetired(caller, holder)
		}
	}
	return nil
}

func errRetired(caller auth.Caller, r *record) error {
	return refusal.New(refusal.WrongState, "that machine is %s, which is retired; reinstate or purge it, or create a new instance with POST or muster add", r.describeTo(caller))
}
