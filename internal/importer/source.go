package importer

import (
	"maps"
	"regexp"
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/fields"
)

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
			if _, known := rows[i].Cells[s.columns[column]]; !known {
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

// familyHeading matches a column such as "Primary IPv4", which says nothing about the other family.
var familyHeading = regexp.MustCompile(`ipv?([46])`)

// replacedFields returns the columns of the fields that the sheet has, and that may be cleared.
func (r *reader) replacedFields(s *sheet) (names []string) {
	add := func(f *fields.Field, name string) {
		isUnmapped := func(m assignment) bool { return m.field.Column == f.Column && m.text == "" }
		if fields.IsClearable(name) && r.writes(f) && !slices.ContainsFunc(r.mapped, isUnmapped) {
			names = append(names, name)
		}
	}
	for column, f := range s.fieldOf {
		if family := familyHeading.FindStringSubmatch(foldHeading(s.columns[column])); family != nil && f.Column == "ip" {
			add(f, "ipv"+family[1])
		} else {
			add(f, f.Column)
		}
	}
	for _, f := range s.recordFields {
		add(f, f.Column)
	}
	slices.Sort(names)
	return slices.Compact(names)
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
