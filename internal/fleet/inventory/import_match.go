package inventory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A lead is a record that a row may be about, and why.
type lead struct {
	*record
	by string
}

const (
	leadID        = "id"
	leadName      = "name"
	leadShortName = "short name"
	leadSerial    = "serial"
)

// matchRows makes a step for each row, and returns every record that any row may be
// about. That is not certain if a row is too broken to say which machine it is.
func (im *importing) matchRows() (present map[*record]bool, certain bool) {
	// A value that rows share identifies none of them, and a record that a row names is not another row's.
	repeats, named := map[clue]int{}, map[string]bool{}
	for _, r := range im.rows {
		for _, c := range hardwareClues(r.facts.Hardware) {
			repeats[c]++
		}
		named[r.facts.Name] = true
	}

	present, certain = map[*record]bool{}, true
	first := map[any]string{} // the first row about each record, or each new name
	for _, r := range im.rows {
		leads := im.leads(r, (*record).live, repeats, named)
		for _, l := range leads {
			present[l.record] = true
		}
		notes, problems := r.notes, append(slices.Clone(r.problems), im.doubts(r, leads)...)
		if alike := im.withOwnMAC(r, repeats); alike != nil && len(leads) == 0 {
			doubt := "it has a MAC of " + alike.describeTo(im.caller) + ", but other MACs too"
			if im.Prune && alike.Source == im.Source && !named[alike.Name] {
				present[alike] = true
				problems = append(problems, doubt+"; if it is that machine give the row its id, and if not leave that MAC out")
			}
			notes = append(slices.Clip(notes), doubt+", so it is taken for another machine")
		}
		if r.Filtered {
			continue
		}
		s := &step{ImportResult: &musterv1.ImportResult{Location: r.Location, Name: r.facts.Name, Notes: notes}}
		im.steps = append(im.steps, s)

		var gone []lead
		if len(leads) == 0 {
			gone = im.leads(r, func(r *record) bool { return !r.live() }, repeats, named)
		}
		switch {
		case len(gone) > 0:
			s.refuse(musterv1.ImportResult_SKIPPED, gone[0].record.describeTo(im.caller)+" is retired; reinstate it to have it back")
		case len(leads) == 0 && (r.state == retired || r.state == pending):
			s.refuse(musterv1.ImportResult_SKIPPED, "the row is marked "+r.state.String())
		case len(problems) > 0 || len(leads) == 0 && r.facts.Name == "":
			if len(problems) == 0 {
				problems = []string{"name: is required for a new machine"}
			}
			if im.Prune && len(leads) == 0 && (len(r.Problems) > 0 || !isName(r.facts.Name)) {
				certain, problems = false, append(problems, "it could be any machine, so nothing is pruned")
			}
			s.refuse(musterv1.ImportResult_INVALID, problems...)
		default:
			var subject any = r.facts.Name
			if len(leads) > 0 {
				subject = leads[0].record
			}
			if first[subject] != "" {
				s.refuse(musterv1.ImportResult_INVALID, "it is the same machine as "+first[subject]+"; keep one")
			} else if err := im.decide(s, r, leads); err != nil {
				s.refuse(musterv1.ImportResult_INVALID, strings.Split(err.Error(), "\n")...)
			}
			first[subject] = cmp.Or(first[subject], r.Location)
		}
	}
	return present, certain
}

// withOwnMAC returns a live record that has a MAC which no other row has, and other MACs than the row's.
func (im *importing) withOwnMAC(r *row, repeats map[clue]int) *record {
	for _, mac := range appendIdentities(nil, r.facts.Hardware, byMAC) {
		holders := im.ix.collect(byMAC, mac, (*record).live)
		if repeats[clue{byMAC, mac}] == 1 && len(holders) == 1 && !otherUUID(holders[0].Hardware, r.facts.Hardware) && otherMACs(holders[0].Hardware, r.facts.Hardware) {
			return holders[0]
		}
	}
	return nil
}

// leads finds a row's record by id, or else as a Node would be found.
func (im *importing) leads(r *row, state filter, repeats map[clue]int, named map[string]bool) (all []lead) {
	facts := r.facts
	if found := im.ix.first(byID, fold(facts.Id), nil); found != nil {
		if state(found) {
			return []lead{{found, leadID}}
		}
		return nil
	}
	add := func(by string, records []*record) {
		for _, found := range records {
			all = append(all, lead{found, by})
		}
	}
	inScope := func(other *record) bool { return state(other) && other.sharesCluster(facts) }

	add(leadName, im.ix.collect(byName, facts.Name, state)) // unique across clusters, so doubts must see it
	add(leadName, im.ix.collect(byAlias, facts.Name, func(other *record) bool { return inScope(other) && (len(all) == 0 || facts.Cluster != "") }))
	if r.nodeName != "" {
		ours := func(other *record) bool { return state(other) && other.Cluster == facts.Cluster }
		add(leadName, append(im.ix.collect(byName, r.nodeName, ours), im.ix.collect(byAlias, r.nodeName, ours)...))
	}
	byOwnName := len(all) > 0
	if facts.ProviderId != "" && (facts.Cluster != "" || !byOwnName) {
		add("providerId", im.ix.collect(byProviderID, facts.ProviderId, inScope))
	}
	for _, c := range hardwareClues(facts.Hardware) {
		holders := im.ix.collect(c.facet, c.value, nil)
		if live := im.ix.collect(c.facet, c.value, (*record).live); len(live) > 0 {
			holders = live
		}
		if repeats[c] == 1 && len(holders) == 1 && state(holders[0]) && !otherUUID(holders[0].Hardware, facts.Hardware) &&
			(c.facet != byMAC || !otherMACs(holders[0].Hardware, facts.Hardware) || sharesAddress(holders[0].Instance, facts)) &&
			(byOwnName || c.facet == byUUID || !named[holders[0].Name]) {
			add(map[facet]string{byUUID: "system UUID", bySerial: leadSerial, byMAC: "MAC"}[c.facet], holders)
		}
	}
	if len(all) == 0 && facts.Name != "" && im.ix.first(byName, facts.Name, nil) == nil {
		add(leadShortName, im.ix.withShortName(nodeFacts{name: facts.Name}, func(other *record) bool {
			return inScope(other) && !named[other.Name] && !otherUUID(other.Hardware, facts.Hardware)
		}))
	}
	return all
}

// doubts says why a row may not have the record that its leads point to.
func (im *importing) doubts(r *row, leads []lead) []string {
	if len(leads) == 0 {
		return nil
	}
	found, facts := leads[0], r.facts
	describe := func(r *record) string { return r.describeTo(im.caller) }
	for _, other := range leads {
		if other.record != found.record {
			return []string{fmt.Sprintf("its %s points to %s, but its %s to %s; correct the row, or give it an id", found.by, describe(found.record), other.by, describe(other.record))}
		}
	}
	// Without a cluster on both sides, other hardware is as likely another cluster's cp-1 as a new board.
	unsure := found.by != leadID && (found.Cluster != facts.Cluster || facts.Cluster == "") && otherUUID(found.Hardware, facts.Hardware)
	// Blades share their chassis's serial, and people write the same stand-in twice.
	onlySerial := len(leads) == 1 && found.by == leadSerial && len(facts.Addresses) > 0 && len(found.Addresses) > 0 &&
		!sharesAddress(found.Instance, facts)
	switch {
	case !found.sharesCluster(facts) || !im.caller.Sees(found.record.Cluster):
		return []string{fmt.Sprintf("its %s is that of %s, and an import takes no record from another cluster; if it is another machine, use --name-prefix", found.by, describe(found.record))}
	case unsure:
		return []string{fmt.Sprintf("%s has its %s but another system UUID; for a new board give the row its id, and for another machine use --name-prefix", describe(found.record), found.by)}
	case onlySerial:
		return []string{fmt.Sprintf("it has the serial of %s, but another name and address; if that is the same machine give the row its id, and if not leave the serial out", describe(found.record))}
	case facts.Id != "" && found.by != leadID:
		return []string{fmt.Sprintf("id: its %s is that of %s, whose id never changes; remove the row's id, or if a Node carries it, retire and purge that record first", found.by, describe(found.record))}
	}
	return nil
}

// decide gives a step its edit.
func (im *importing) decide(s *step, r *row, leads []lead) error {
	if r.bareBMC && (len(leads) == 0 || hostOf(leads[0].Bmc.GetUrl()) != hostOf(r.values.Bmc.GetUrl())) {
		s.Notes = append(slices.Clip(s.Notes), "a BMC that is given as a bare address is taken to speak Redfish")
	}
	if len(leads) == 0 {
		normal := r.values
		if r.facts != r.values || r.nodeName != "" {
			var err error
			if normal, err = normalize(r.mergeOver(&musterv1.Instance{Id: r.facts.Id, Cluster: r.facts.Cluster}, true)); err != nil {
				return err
			}
		}
		s.Action, s.edit = musterv1.ImportResult_CREATED, creation(normal)
		if s.Changes = fields.Diff(&musterv1.Instance{Name: normal.Name}, normal); normal.Id != "" {
			s.Changes = append(s.Changes, &musterv1.FieldChange{Field: "id", NewValue: normal.Id})
		}
		return s.edit.confine(im.caller)
	}

	// A name that found the record, in any form, is no reason to change the one it has.
	old := leads[0].record
	short, _ := shortName(r.facts.Name)
	oldShort, _ := shortName(old.Name)
	rename := !r.KeepName && (len(im.Only) == 0 || slices.Contains(im.Only, "name")) &&
		(leads[0].by == leadID || leads[0].by != leadName && short != oldShort)
	next, err := old.normalizeOver(r.mergeOver(old.Instance, rename))
	if err != nil {
		return err
	}
	next = wire.KeepUnknown(next, old.Instance)
	if s.Name = next.Name; proto.Equal(old.Instance, next) {
		s.Action, s.Notes = musterv1.ImportResult_UNCHANGED, nil
		return nil
	}
	if im.CreateOnly {
		s.refuse(musterv1.ImportResult_SKIPPED, "it differs from the record of "+old.Name+", and only new machines are taken; change that record itself")
		return nil
	}
	if next.Name != old.Name {
		if err := im.ix.checkNotRevived(im.caller, &musterv1.Instance{Name: next.Name, Cluster: next.Cluster}); err != nil {
			return err
		}
	}
	s.Action, s.Changes, s.edit = musterv1.ImportResult_UPDATED, fields.Diff(old.Instance, next), edit{musterv1.HistoryEntry_UPDATE, old, next}
	return s.edit.confine(im.caller)
}
