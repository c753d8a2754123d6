package importer

import (
	"slices"
	"strings"
)

// A condition is one --where.
type condition struct {
	heading, value string
	negated        bool
}

var dashes = strings.NewReplacer(" ", "-", "_", "-")

// valueIsIn reports whether the value is the cell, or an item of a list in the cell.
// "Core Switch" and core_switch are the same value.
func (c condition) valueIsIn(cell string) bool {
	same := func(text string) bool {
		return strings.EqualFold(dashes.Replace(cleanCell(text)), dashes.Replace(c.value))
	}
	return same(cell) || slices.ContainsFunc(strings.Split(cell, ","), same)
}

// A rowFilter has the conditions for each column of a sheet.
type rowFilter map[int][]condition

func newRowFilter(s *sheet, conditions []condition) (rowFilter, error) {
	filter := rowFilter{}
	for _, c := range conditions {
		column, err := s.findColumn("--where", c.heading)
		if err != nil {
			return nil, err
		}
		filter[column] = append(filter[column], c)
	}
	return filter, nil
}

// accepts reports whether each column has one of the values that are wanted in it, and none of the negated ones.
func (f rowFilter) accepts(e entry) bool {
	for column, conditions := range f {
		wanted, found := false, false
		for _, c := range conditions {
			has := c.valueIsIn(e.cell(column))
			if c.negated && has {
				return false
			}
			wanted, found = wanted || !c.negated, found || has
		}
		if wanted && !found {
			return false
		}
	}
	return true
}
