package inventory

import (
	"slices"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
)

// A facet is a way to find records. A value may have many records, in any state;
// which of them may coexist is decided in unique.go.
type facet int

const (
	byID facet = iota
	byName
	byAlias
	byShortName  // the first label of each dotted name or alias
	byProviderID // only those of another scheme; muster:// is found by id
	byInternalIP
	byExternalIP
	byUUID   // in the form that uuidIdentity gives
	bySerial // in the form that serialIdentity gives
	byMAC
	facets
)

// A clue is a value to look up in a facet.
type clue struct {
	facet facet
	value string
}

// appendValues adds what a record is found by in a facet.
func (r *record) appendValues(values []string, f facet) []string {
	switch f {
	case byID:
		return append(values, fold(r.Id))
	case byName:
		return append(values, r.Name)
	case byAlias:
		return append(values, r.Aliases...)
	case byShortName:
		for _, name := range r.names() {
			if short, dotted := shortName(name); dotted {
				values = append(values, short)
			}
		}
	case byProviderID:
		if _, ours := nodekeys.ParseProviderID(r.ProviderId); !ours {
			values = append(values, r.ProviderId)
		}
	case byInternalIP, byExternalIP:
		for _, a := range r.Addresses {
			if f == byInternalIP && a.Type == internalIP || f == byExternalIP && a.Type == externalIP {
				values = append(values, a.Address)
			}
		}
	default:
		return appendIdentities(values, r.Hardware, f)
	}
	return values
}

func (r *record) has(c clue) bool {
	var room [8]string
	return slices.Contains(r.appendValues(room[:0], c.facet), c.value)
}

func (r *record) eachClue(visit func(clue)) {
	var room [8]string
	for f := range facets {
		for _, value := range r.appendValues(room[:0], f) {
			visit(clue{f, value})
		}
	}
}
