// Package importer reads the inventories that people already have, and writes muster's CSV export. It only takes
// files apart: the daemon checks the values, and decides which record each row belongs to.
//
// Every format is first read into a sheet, which has named columns and an entry for each machine. So --map, --where,
// --set and --only work in the same way for all formats. Where a file could be misread, it is refused
// or gets a warning.
package importer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A File is the result of reading an inventory.
type File struct {
	Rows []*musterv1.ImportRow
	// Only has the API's paths of the fields to write. Empty means all.
	Only []string
	// Replace has the columns of the fields for which a blank means "none". It is empty without the option Replace.
	Replace []string
	// NoMatch says that the option Where takes no row, and why. It is empty if it takes one.
	NoMatch string
	// Partial means that the file may be a part of a longer listing, so nothing may be pruned.
	Partial bool
	// Report says how it was read, a line for each point.
	Report []string
}

// A sheet is a file in the form that all formats share.
type sheet struct {
	format  string
	columns []string
	entries []entry
	// fieldOf has the field that a column is read into, by the column's index.
	fieldOf map[int]*fields.Field
	// joins has the parts of each column that --map has joined.
	joins map[int][]int
	// tabular means that the entries have only cells. Otherwise they are records already, and the cells are a copy.
	tabular bool
	// typedByPeople means a table, whose columns are guessed from their headings.
	typedByPeople bool
	// recordFields are the fields that a sheet of records has.
	recordFields []*fields.Field
	partial      bool
	// missingEnd says why rows may have been cut off after the last entry.
	missingEnd string
	// scattered means that the file's last line may be about any of its machines.
	scattered bool
	// fromAnsible means that the values may not be what was typed: Ansible reads 0123 as 83, and no as false.
	fromAnsible bool
	notes       []string
	// forApproval is Options.ForApproval.
	forApproval bool
	// blankIsUnknown is set for a format in which a machine lacks a value until it has been inspected.
	blankIsUnknown bool
	// hypervisorsCluster is the heading of a column of clusters that was not read, if there is one.
	hypervisorsCluster string
}

// An entry is one machine. Its cells line up with the sheet's columns, or end early.
type entry struct {
	*musterv1.ImportRow
	cells []string
	// width is how many cells its row in a table had, with the empty ones at the end.
	width int
	// warning is shown only if --where takes the entry.
	warning string
}

func newEntry(location string, cells ...string) entry {
	return entry{ImportRow: &musterv1.ImportRow{Location: location, Instance: new(musterv1.Instance)}, cells: cells}
}

func (e entry) cell(column int) string {
	if column < len(e.cells) {
		return e.cells[column]
	}
	return ""
}

func (e entry) addProblem(format string, args ...any) {
	e.Problems = append(e.Problems, fmt.Sprintf(format, args...))
}

// mayBePartial keeps the sheet from pruning, unless the reason is empty.
func (s *sheet) mayBePartial(why string) {
	if why != "" {
		s.partial = true
		s.warn("nothing is pruned, because %s", why)
	}
}

// Read recognises a file's format by its content, unless the options name it.
func Read(ctx context.Context, data []byte, options Options) (*File, error) {
	r, err := newReader(options)
	if err != nil {
		return nil, err
	}
	if err := FileLimit.Check(int64(len(data))); err != nil {
		return nil, err
	}
	in := &input{ctx: ctx, data: data}
	s, err := r.readAnyFormat(in)
	if err == nil {
		err = s.checkEnd(in)
	}
	if err != nil {
		return nil, err
	}
	return r.makeRows(s)
}

// A SourceRow is one machine as a system of record has it, with its values by column.
type SourceRow struct {
	Location string
	// Cells lacks the columns about which the source says nothing for this machine. An empty cell means "none".
	Cells map[string]string
}

// ReadSource applies the options to the machines of a source. fieldNames has the field that a column is read into by default.
// Each row keeps the fields whose columns it lacks. The file has one row for each given row, in order.
func ReadSource(description string, rows []SourceRow, fieldNames map[string]string, options Options) (*File, error) {
	options.Replace = true
	r, err := newReader(options)
	if err != nil {
		return nil, err
	}
	s, err := sheetOf(description, rows, fieldNames)
	if err != nil {
		return nil, err
	}
	file, err := r.makeRows(s)
	if err != nil {
		return nil, err
	}
	columns := slices.Sorted(maps.Keys(s.fieldOf))
	for i, row := range file.Rows {
		for _, column := range columns {
			isUnknown := func(part int) bool { _, known := rows[i].Cells[s.columns[part]]; return !known }
			if slices.ContainsFunc(s.partsOf(column), isUnknown) {
				row.Keep = append(row.Keep, s.fieldOf[column].Column)
			}
		}
	}
	return file, nil
}

// Check returns an error if the options are wrong whatever the file is.
func (o Options) Check() error {
	_, err := newReader(o)
	return err
}

// sheetOf makes a sheet from rows of named values. fieldNames has the field that a name is read into.
func sheetOf(format string, rows []SourceRow, fieldNames map[string]string) (*sheet, error) {
	s := &sheet{format: format, tabular: true, fieldOf: map[int]*fields.Field{}}
	names := map[string]bool{}
	for _, row := range rows {
		for name := range row.Cells {
			names[name] = true
		}
	}
	if len(names)*len(rows) > maxCells {
		return nil, errTooManyCells
	}
	s.columns = slices.Sorted(maps.Keys(names))
	for i, name := range s.columns {
		if f, _ := fieldNamed(fieldNames[name]); f != nil {
			s.fieldOf[i] = f
		}
	}
	for _, row := range rows {
		cells := make([]string, len(s.columns))
		for j, name := range s.columns {
			cells[j] = row.Cells[name]
		}
		s.entries = append(s.entries, newEntry(row.Location, cells...))
	}
	return s, nil
}
