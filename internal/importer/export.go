package importer

import (
	"encoding/csv"
	"io"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A CSVWriter writes records as a table that Read takes back. It needs no flushing.
type CSVWriter struct{ table *csv.Writer }

// NewCSVWriter returns a writer that has written nothing yet.
func NewCSVWriter(w io.Writer) *CSVWriter { return &CSVWriter{csv.NewWriter(w)} }

// WriteHeader writes the columns' names.
func (w *CSVWriter) WriteHeader() error {
	return w.table.WriteAll([][]string{append(exportHeader(), lastRowColumn)})
}

// Write writes one record's row.
func (w *CSVWriter) Write(in *musterv1.Instance, isLast bool) error {
	cells := exportCells(in)
	for i, cell := range cells {
		cells[i] = TextCell(cell)
		if cells[i] == cell && alterationOf(fields.Columns[i], cell) != "" {
			cells[i] = "'" + cell
		}
	}
	mark := "no"
	if isLast {
		mark = "yes"
	}
	return w.table.WriteAll([][]string{append(cells, mark)})
}

// TextCell marks a cell as text with an apostrophe, where a spreadsheet would run it as a formula, or Read would take it
// for a blank or for a damaged cell.
func TextCell(cell string) string {
	if strings.IndexAny(cell, "=+-@") == 0 || cleanCell(cell) != cell || damagedCell.MatchString(cell) {
		return "'" + cell
	}
	return cell
}

// exportHeader returns the names of an export's columns.
func exportHeader() (names []string) {
	for _, f := range fields.Columns {
		names = append(names, f.Column)
	}
	return names
}

// exportCells returns a record's text for each of those columns.
func exportCells(in *musterv1.Instance) []string {
	cells := make([]string, len(fields.Columns))
	for i, f := range fields.Columns {
		cells[i] = f.Cell(in)
	}
	return cells
}
