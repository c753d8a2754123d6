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

// A table prints rows as kubectl does. It prints nothing until flush, since any row may widen a column.
type table struct {
	columns  *tabwriter.Writer
	buffered *bufio.Writer // tabwriter writes cell by cell
}

func (p Printer) newTable() table {
	buffered := bufio.NewWriter(p.Exact) // add escapes the cells, before their widths are measured
	return table{tabwriter.NewWriter(buffered, 6, 4, 3, ' ', 0), buffered}
}

func (t table) add(row []string) {
	cells := make([]string, len(row))
	for i, cell := range row {
		cells[i] = terminal.Line(cmp.Or(cell, "<none>"))
	}
	fmt.Fprintln(t.columns, strings.Join(cells, "\t"))
}

func (t table) flush() error { return errors.Join(t.columns.Flush(), t.buffered.Flush()) }

func (p Printer) PrintTable(rows [][]string) error {
	t := p.newTable()
	for _, row := range rows {
		t.add(row)
	}
	return t.flush()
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
