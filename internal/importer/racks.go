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

// keepRacksApart puts its place before the name of each rack that shares its zone and name with another. It also counts
// the rows that --where leaves out, so that a rack's name does not depend on it.
func (r *reader) keepRacksApart(s *sheet) {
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

	shared := map[string]bool{}
	for key, entries := range racks {
		for _, place := range slices.Backward(places) {
			if !s.differIn(entries, place) {
				continue
			}
			for _, e := range entries {
				if cell := cleanCell(e.cell(place)); cell != "" {
					e.Instance.Rack = cell + "-" + e.Instance.Rack
				}
				if !e.Filtered {
					shared[refusal.Quote(key.name)] = true
				}
			}
		}
	}
	if len(shared) > 0 {
		s.notes = append(s.notes, "  Several places have a rack "+words.FirstN(slices.Sorted(maps.Keys(shared)))+
			", so each gets its place before its name. "+flagText("--map", "rack={"+s.columns[column]+"}")+" would make them one.")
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
