package output

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/muster-ccm/muster/internal/text/terminal"
)

// PrintTable prints rows as kubectl does.
func (p Printer) PrintTable(rows [][]string) error {
	buffered := bufio.NewWriter(p.Exact) // tabwriter writes cell by cell
	columns := tabwriter.NewWriter(buffered, 6, 4, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = terminal.Line(cmp.Or(cell, "<none>")) // before its width is measured
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	return errors.Join(columns.Flush(), buffered.Flush())
}

// TableLines returns a table as indented lines, for use within other text.
func TableLines(rows [][]string) (lines []string) {
	var text strings.Builder
	_ = Printer{Exact: &text}.PrintTable(rows) // a Builder never fails
	for line := range strings.Lines(text.String()) {
		lines = append(lines, "  "+strings.TrimRight(line, " \n"))
	}
	return lines
}
