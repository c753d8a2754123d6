package importer

import (
	"slices"
	"strings"
)

// A line is a row of a table as it was saved.
type line struct {
	number int
	// cells lacks the empty ones at the end, of which a spreadsheet may have saved thousands. width includes them.
	cells []string
	width int
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// A grid collects a table's lines within the limits. It keeps blank lines only while the header may still follow.
type grid struct {
	lines        []line
	cells, bytes int
}

// add copies the cells.
func (g *grid) add(number int, cells []string) error {
	width := len(cells)
	if width > maxColumns {
		return errTooManyColumns
	}
	if len(g.lines) >= headerSearchRows && isBlank(cells) {
		return nil
	}
	// The machines are counted exactly later, once titles and repeated headers are known.
	if len(g.lines) >= 2*maxMachines {
		return errTooManyMachines
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	g.lines = append(g.lines, line{number, slices.Clone(cells), width})

	bytes := 0
	for _, cell := range cells {
		bytes += len(cell)
	}
	return g.count(len(cells), bytes)
}

func (g *grid) count(cells, bytes int) error {
	g.cells += cells
	g.bytes += bytes
	switch {
	case g.cells > maxCells:
		return errTooManyCells
	case g.bytes > maxExpandedBytes:
		return errExpandsTooFar
	default:
		return nil
	}
}
