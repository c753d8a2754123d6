package edit

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Write sets the parts of a record that it gives, and keeps those that it leaves out. That is the one meaning of a PUT,
// a PATCH, a set and a row of an import. Package fields says what a part is.
type Write struct {
	// Values is normalised, and need not have a name.
	Values *musterv1.Instance
	// Clear selects parts to remove, unless Values has them.
	Clear fields.Selector
	// Reorder puts the given addresses into their own order.
	Reorder bool
	// FromSource says that Values.Source is the writer, so the record remembers that these parts are the source's.
	FromSource bool
	// Declarative also removes the parts that the source gave before, and does not give now.
	Declarative bool
	// Keeps is optional. It selects the parts about which the writer says nothing, so that neither of the above removes them.
	Keeps func(part string) bool
}

// Create returns the edit that makes a new record of Values, which it then owns.
func (w Write) Create() inventory.Edit {
	var given *musterv1.SourceFields
	if w.FromSource {
		given = w.remember(nil, fields.Parts(w.Values))
	}
	e := inventory.Creation(w.Values)
	e.Given = given
	return e
}

// Update returns the edit of an existing record.
func (w Write) Update(old *inventory.Record) (inventory.Edit, error) {
	var before *musterv1.SourceFields
	if w.FromSource && w.Values.Source == old.Source {
		before = old.Given
	}
	if b := w.Values.Bmc; w.FromSource && b.GetCredentials() != "" && b.GetUrl() == "" && record.MayHaveChosenItsBMC(old.Instance) {
		return inventory.Edit{Old: old}, refusal.OfField(refusal.Invalid, "bmc.url", "is required with credentials, since the recorded one "+
			"may have come from the machine; give it too, or check it and run muster set %s --bmc-credentials NAME", old.Name)
	}
	merged := fields.Merge(old.Instance, w.Values, w.Reorder)
	var given map[string]string
	if w.FromSource || len(w.Clear) > 0 {
		given = fields.Parts(w.Values)
	}
	switch {
	case !w.FromSource || w.Values.Maintenance == nil:
	case old.Maintenance != nil && !slices.Contains(before.GetGiven(), "maintenance"):
		// If the source took somebody's maintenance over, it would later end it, and uncordon a machine that is in pieces.
		merged.Maintenance = old.Maintenance.CloneVT()
		delete(given, "maintenance")
	case w.Declarative:
		merged.Maintenance = w.Values.Maintenance.CloneVT()
	}
	if w.FromSource && w.Values.Source != old.Source { // an externalId means nothing in another source
		merged.ExternalId = w.Values.ExternalId
	}
	fields.Remove(merged, func(part string) bool {
		_, isGiven := given[part]
		return !isGiven && (w.Clear.Has(part) || w.Declarative && slices.Contains(before.GetGiven(), part)) && !w.keeps(part)
	})
	if w.FromSource && merged.Bmc == nil { // given credentials that have just lost their URL are refused below, not dropped
		merged.Bmc = w.Values.Bmc
	}

	e := inventory.Edit{Action: musterv1.HistoryEntry_UPDATE, Old: old, InstallEra: old.InstallEra}
	if w.FromSource {
		e.Given = w.remember(before, given)
	}
	var err error
	e.Next, err = record.NormalizeOver(old.Instance, merged)
	return e, err
}

// ClearLeases is for the write of a pending record. The addresses with which a machine enrols are DHCP leases. So if
// the write gives an InternalIP, none of them stays, even of the other IP family.
func (w *Write) ClearLeases() {
	if len(fields.Addresses(w.Values, record.InternalIP)) > 0 {
		leases, _ := fields.Select([]string{"ip"})
		w.Clear = slices.Concat(w.Clear, leases)
	}
}

// FollowMove is for a source's write. If it gives the machine another cluster and no providerID, the machine gets the
// providerID that muster move would give it.
func (p *Plan) FollowMove(w Write, old *inventory.Record) {
	if cluster := w.Values.Cluster; cluster != "" && cluster != old.Cluster {
		w.Values.ProviderId = cmp.Or(w.Values.ProviderId, p.Nodes.ProviderIDAfterMove(old.Instance, cluster))
	}
}

func (w Write) keeps(part string) bool { return w.Keeps != nil && w.Keeps(part) }

// remember returns what a record knows of its source after this write.
func (w Write) remember(before *musterv1.SourceFields, given map[string]string) *musterv1.SourceFields {
	after := &musterv1.SourceFields{DisturbTime: before.GetDisturbTime()}
	parts := slices.AppendSeq(make([]string, 0, len(given)), maps.Keys(given))
	for _, part := range before.GetGiven() {
		if _, isGiven := given[part]; !isGiven && (!w.Declarative || w.keeps(part)) {
			parts = append(parts, part)
		}
	}
	slices.Sort(parts)
	after.Given = slices.DeleteFunc(parts, func(part string) bool { return !fields.IsClearable(part) })
	for _, part := range before.GetOverridden() {
		if !w.Declarative && !slices.Contains(after.Given, part) {
			after.Overridden = append(after.Overridden, part)
		}
	}
	return after
}

// RetiredBySource is among a record's given parts from when an apply retires it until its state changes again.
const RetiredBySource = "state"

// noteOverrides takes the parts that somebody else changes away from the record's source, which then never clears them.
func (s *Step) noteOverrides() {
	before := s.Old.Given
	switch {
	case s.Given != nil || before == nil:
		return
	case s.Next.Source != s.Old.Source:
		s.Given = new(musterv1.SourceFields)
		return
	}
	old, next := fields.Parts(s.Old.Instance), fields.Parts(s.Next)
	old[RetiredBySource], next[RetiredBySource] = s.Old.State.String(), s.Next.State.String()
	s.Given = &musterv1.SourceFields{DisturbTime: before.DisturbTime}
	for _, part := range sets.List(sets.New(slices.Concat(before.Given, before.Overridden, s.FromSource)...)) {
		oldValue, had := old[part]
		nextValue, has := next[part]
		isChanged, wasOverridden := had != has || oldValue != nextValue, slices.Contains(before.Overridden, part)
		isRestored := isChanged && slices.Contains(s.FromSource, part)
		if isChanged && (!isRestored || !wasOverridden) { // unless it gets the source's value back
			s.overrides = append(s.overrides, part)
		}
		if isRestored || !isChanged && slices.Contains(before.Given, part) {
			s.Given.Given = append(s.Given.Given, part)
		} else if isChanged || wasOverridden {
			s.Given.Overridden = append(s.Given.Overridden, part)
		}
	}
}
