package importer

import (
	"encoding/csv"
	"io"
	"strings"

	"google.golang.org/protobuf/proto"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// WriteCSV writes records as a table that Read takes back.
func WriteCSV(w io.Writer, records []*musterv1.Instance) error {
	table := csv.NewWriter(w)
	cells := make([]string, len(fields))
	for i, f := range fields {
		cells[i] = f.name
	}
	_ = table.Write(cells) // Error reports it below
	for _, in := range records {
		in = proto.CloneOf(in) // reading a field may fill in an empty parent
		for i, f := range fields {
			// A spreadsheet would run a cell that starts like a formula. With an apostrophe it
			// is text, as is one that Read would take for a blank or for a spreadsheet's doing.
			if cells[i] = f.get(in); strings.IndexAny(cells[i], "=+-@") == 0 || clean(cells[i]) != cells[i] || mangledByCalc.MatchString(cells[i]) {
				cells[i] = "'" + cells[i]
			}
		}
		_ = table.Write(cells)
	}
	table.Flush()
	return table.Error()
}
