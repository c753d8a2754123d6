package importer

import (
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
)

// placeholder matches a column within a template of --map, such as {Name}.{Site}.
var placeholder = regexp.MustCompile(`\{[^{}]+\}`)

// headingsIn returns the columns that a value of --map names.
func headingsIn(text string) []string {
	headings := placeholder.FindAllString(text, -1)
	if headings == nil {
		return []string{text}
	}
	for i, heading := range headings {
		headings[i] = strings.Trim(heading, "{}")
	}
	return headings
}

// joinColumns adds a column that fills in a template, and returns it. Its cell is blank if any of its parts is.
func (s *sheet) joinColumns(template string) (int, error) {
	var parts []int
	for _, heading := range headingsIn(template) {
		column, err := s.findColumn("--map", heading)
		if err != nil {
			return 0, err
		}
		parts = append(parts, column)
	}
	between := placeholder.Split(template, -1)
	joined, err := s.addColumn(template, func(e entry) string {
		text := between[0]
		for i, column := range parts {
			cell := cleanCell(e.cell(column))
			if cell == "" {
				return ""
			}
			text += cell + between[i+1]
		}
		return "'" + text // its parts have been cleaned already
	})
	if s.joins == nil {
		s.joins = map[int][]int{}
	}
	s.joins[joined] = parts
	return joined, err
}

// partsOf returns the file's own columns from which a column is made.
func (s *sheet) partsOf(column int) []int {
	if parts, isJoined := s.joins[column]; isJoined {
		return parts
	}
	return []int{column}
}

// checkJoin refuses a row that has a damaged part of a joined value, or only some parts. If the field's own
// column is blank, as Rack is for a machine in no rack, the row just lacks the field.
func (s *sheet) checkJoin(e entry, f *fields.Field, column int) {
	var blank []string
	for _, part := range s.joins[column] {
		if err := checkUndamaged(f, e.cell(part)); err != nil {
			e.addProblem("%s: %v", s.columns[part], err)
		}
		if cleanCell(e.cell(part)) == "" {
			blank = append(blank, s.columns[part])
		}
	}
	isOwn := func(heading string) bool { named, _ := fieldNamed(heading); return named == f }
	if len(blank) > 0 && len(blank) < len(s.joins[column]) && !slices.ContainsFunc(blank, isOwn) {
		e.addProblem("%s: the column %s is blank, and --map joins it into %s; fill it in", f.Column, refusal.Quote(blank[0]), s.columns[column])
	}
}

// addColumn adds a column at the end, and returns it.
func (s *sheet) addColumn(heading string, cellOf func(entry) string) (int, error) {
	if len(s.entries)*len(s.columns) > maxCells {
		return 0, errTooManyCells
	}
	added := len(s.columns)
	for i, e := range s.entries {
		cells := make([]string, added+1)
		copy(cells, e.cells)
		cells[added] = cellOf(e)
		s.entries[i].cells = cells
	}
	s.columns = append(s.columns, heading)
	return added, nil
}
