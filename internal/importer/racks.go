package importer

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/words"
)

// muster knows a rack by its zone and its name. Other inventories let each site or hall have an R12 of its own.

// placeHeadings are those of the places that have racks, from the largest to the smallest.
var placeHeadings = []string{
	"site", "sitename", "datacenter", "datacentre", "dc", "building", "floor",
	"location", "locationname", "rackgroup", "datahall", "hall", "serverroom", "room", "cage",
}

// positionInRack matches what some people keep under the heading Location.
var positionInRack = regexp.MustCompile(`(?i)^(r?u|slot|bay) ?\d|^\d+ ?u$|^(front|rear|back|top|bottom)\b`)

func (s *sheet) placeColumns() (columns []int) {
	for _, heading := range placeHeadings {
		column := slices.IndexFunc(s.columns, func(c string) bool { return foldHeading(c) == heading })
		isPosition := func(e entry) bool { return positionInRack.MatchString(cleanCell(e.cell(column))) }
		if column >= 0 && (s.isFromDatabase() || !slices.ContainsFunc(s.entries, isPosition)) {
			columns = append(columns, column)
		}
	}
	return columns
}

// doubtSharedRacks doubts each rack that shares its zone and name with a rack in another place. It does not rename them,
// because a rack's name must not depend on which other rows a file has.
func (r *reader) doubtSharedRacks(s *sheet) {
	column, places := s.columnOf("rack"), s.placeColumns()
	if column < 0 || len(places) == 0 || s.joins[column] != nil || !r.writes(s.fieldOf[column]) {
		return
	}
	type rack struct{ zone, name string }
	racks := map[rack][]entry{}
	for _, e := range s.entries {
		if key := (rack{e.Instance.Zone, e.Instance.Rack}); key.name != "" {
			racks[key] = append(racks[key], e)
		}
	}

	shared, alone := map[string]bool{}, "{"+s.columns[column]+"}"
	var advice string
	for key, entries := range racks {
		var joined string
		for _, place := range places {
			if s.differIn(entries, place) {
				joined += "{" + s.columns[place] + "}-"
			}
		}
		if joined == "" {
			continue
		}
		fix := "add " + mapFlag("rack="+joined+alone) + " to keep them apart, or " +
			mapFlag("rack="+alone) + " if they are one"
		advice = max(advice, fix)
		for _, e := range entries {
			e.addDoubt("rack", "rack: several places of its zone have a rack %s; %s", refusal.Quote(key.name), fix)
			if !e.Filtered {
				shared[refusal.Quote(key.name)] = true
			}
		}
	}
	if len(shared) > 0 { // their records may have been stored as one rack already
		s.warn("several places of a zone have a rack %s; %s", words.FirstN(slices.Sorted(maps.Keys(shared))), advice)
	}
}

// differIn reports whether some entries have different values in a column. People leave a cell blank to mean "as above".
func (s *sheet) differIn(entries []entry, column int) bool {
	values := map[string]bool{}
	for _, e := range entries {
		values[strings.ToLower(cleanCell(e.cell(column)))] = true
	}
	if len(values) > 1 && !s.isFromDatabase() {
		delete(values, "")
	}
	return len(values) > 1
}
