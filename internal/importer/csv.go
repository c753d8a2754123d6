package importer

import (
	"encoding/csv"
	"io"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A CSVWriter writes records as a table that Read takes back. It holds nothing back, so it needs no flushing.
type CSVWriter struct{ table *csv.Writer }

// NewCSVWriter returns a writer that has written nothing yet.
func NewCSVWriter(w io.Writer) *CSVWriter { return &CSVWriter{csv.NewWriter(w)} }

// WriteHeader writes the columns' names.
func (w *CSVWriter) WriteHeader() error { return w.table.WriteAll([][]string{exportHeader()}) }

// Write writes one record's row.
func (w *CSVWriter) Write(in *musterv1.Instance) error {
	cells := exportCells(in)
	for i, cell := range cells {
		// A spreadsheet would run a cell that starts like a formula. With an apostrophe it
		// is text, as is one that Read would take for a blank or for a spreadsheet's doing.
		if strings.IndexAny(cell, "=+-@") == 0 || clean(cell) != cell || mangledByCalc.MatchString(cell) {
			cells[i] = "'" + cell
		}
	}
	return w.table.WriteAll([][]string{cells})
}

// WriteCSV writes a whole table.
func WriteCSV(w io.Writer, records []*musterv1.Instance) error {
	table := NewCSVWriter(w)
	err := table.WriteHeader()
	for i := 0; err == nil && i < len(records); i++ {
		err = table.Write(records[i])
	}
	return err
}
