package importer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cores"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// makeRows applies the options to a sheet, and turns it into rows for the daemon.
func (r *reader) makeRows(s *sheet) (*File, error) {
	summary := fmt.Sprintf("Read %s. Machines in it: %d.", s.format, len(s.entries))
	file := &File{Partial: s.partial, Report: []string{summary}}
	if len(s.entries) == 0 {
		return file, nil
	}
	if err := r.applyMap(s); err != nil {
		return nil, err
	}
	filter, err := newRowFilter(s, r.where)
	if err != nil {
		return nil, err
	}

	columns, filtered := slices.Sorted(maps.Keys(s.fieldOf)), 0
	warned := map[string][]string{} // the locations that have each warning
	for _, e := range s.entries {
		// A broken row is not filtered, because its cells may be in the wrong columns.
		if len(e.Problems) == 0 && !filter.accepts(e) {
			e.Filtered = true
			filtered++
		} else if e.warning != "" {
			warned[e.warning] = append(warned[e.warning], e.Location)
		}
		file.Rows = append(file.Rows, e.ImportRow)
	}
	cores.ForEach(s.entries, func(e entry) { r.readEntry(s, e, columns) })

	if s.missingEnd != "" { // this row stands for those that may be missing
		end := newEntry("the end")
		end.Filtered, end.MayBeCut = true, s.missingEnd
		file.Rows = append(file.Rows, end.ImportRow)
	}
	for _, warning := range slices.Sorted(maps.Keys(warned)) {
		s.warn("%s: %s", words.FirstN(warned[warning]), warning)
	}
	r.doubtSharedRacks(s)

	for _, f := range r.only {
		file.Only = append(file.Only, f.Path)
	}
	if r.Replace {
		file.Replace = r.replacedFields(s)
	}
	r.addDoubtsAndWarnings(s)
	file.Report = slices.Concat(file.Report, r.describeColumns(s), s.notes)
	if len(r.where) > 0 && !slices.ContainsFunc(s.entries, func(e entry) bool { return !e.Filtered }) {
		file.NoMatch = s.describeNoMatch(filter)
		file.Report = append(file.Report, "warning: "+file.NoMatch)
	} else if len(r.where) > 0 {
		file.Report = append(file.Report, fmt.Sprintf("--where leaves out %d of them.", filtered))
	}
	return file, nil
}

// readEntry changes only the entry, since several are read at once.
func (r *reader) readEntry(s *sheet, e entry, columns []int) {
	if !s.tabular && len(r.only) > 0 {
		e.dropWhatSharesAPath(r.only)
	}
	r.readCells(s, e, columns)
	r.applyDefaults(e)
	for _, column := range columns {
		if f := s.fieldOf[column]; r.Replace && s.blankIsUnknown && f.Path != "labels" && e.cell(column) == "" {
			e.Keep = append(e.Keep, f.Column)
		}
	}
	for _, m := range r.mapped {
		if r.Replace && m.text == "" { // --map FIELD= leaves the field to people
			e.Keep = append(e.Keep, m.field.Column)
		}
	}
}

// readCells also reads most fields that --only leaves out, because they help the daemon to find the record.
func (r *reader) readCells(s *sheet, e entry, columns []int) {
	for _, column := range columns {
		if column >= len(e.cells) {
			break
		}
		f, heading, cell := s.fieldOf[column], s.columns[column], e.cells[column]
		mayBeAltered := s.fromAnsible && (isNumber(cell) || cell == "true" || cell == "false")
		if mayBeAltered && !e.Filtered && f.Column != "name" && !f.FreeText {
			e.addProblem("%s: Ansible has read it as %s, which may not be what was typed; "+
				"start it with a letter, or use another format", heading, cell)
		}
		if s.fromAnsible && strings.Contains(cell, "{{") && !f.FreeText && f.Column != "serial" {
			e.addProblem("%s: the variable is a template, which ansible-inventory does not evaluate; "+
				"give it a plain value, or read another variable with --map %s=VARIABLE", heading, f.Column)
		} else if r.writes(f) {
			s.checkJoin(e, f, column)
			e.setOrReport(f, heading, cell)
		} else if !sharesPath(f) {
			_ = e.set(f, cell) // a bad value does no harm in a field that is not written
		}
	}
}

// applyDefaults gives the values of --set to the fields, and to the single labels, that an entry lacks.
func (r *reader) applyDefaults(e entry) {
	for _, d := range r.defaults {
		if d.field.Column == "labels" {
			own := maps.Clone(e.Instance.Labels)
			e.setOrReport(d.field, "--set", d.text)
			maps.Copy(e.Instance.Labels, own)
		} else if d.field.Cell(e.Instance) == "" {
			e.setOrReport(d.field, "--set", d.text)
		}
	}
}

// sharesPath reports whether the API has one path for this field and others. The daemon cannot be told to write only
// one label or one type of address, so under --only the others must not be sent.
func sharesPath(f *fields.Field) bool {
	return f.Path == "addresses" || f.Path == "labels" || f.Path == "variables"
}

func (e entry) dropWhatSharesAPath(only []*fields.Field) {
	all := &musterv1.Instance{Addresses: e.Instance.Addresses, Labels: e.Instance.Labels, Variables: e.Instance.Variables}
	e.Instance.Addresses, e.Instance.Labels, e.Instance.Variables = nil, nil, nil
	for _, f := range only {
		if sharesPath(f) {
			e.setOrReport(f, f.Column, f.Cell(all))
		}
	}
}

// describeColumns says which column was read as which field, and which were left out.
func (r *reader) describeColumns(s *sheet) (lines []string) {
	var leftOut []string
	joined := slices.Concat(slices.Collect(maps.Values(s.joins))...)
	for i, heading := range s.columns {
		hasValue := func(e entry) bool { return e.cell(i) != "" }
		switch f := s.fieldOf[i]; {
		case f != nil && !s.typedByPeople && !r.Replace && !slices.ContainsFunc(s.entries, hasValue):
		case f != nil && (r.writes(f) || f.Column == "name"):
			lines = append(lines, fmt.Sprintf("  %s -> %s", refusal.Quote(heading), f.Column))
		case heading != "" && s.tabular && !isLastRowHeading(heading) && !slices.Contains(joined, i):
			leftOut = append(leftOut, refusal.Quote(heading))
		}
	}
	if len(leftOut) > 0 {
		lines = append(lines, "  Left out: "+strings.Join(leftOut, ", ")+". --map FIELD=COLUMN reads one.")
	}
	return lines
}

var (
	blankCells = []string{"-", "--", "—", "–", "n/a", "null", "noobject", "<none>", "<unknown>"}
	// damagedCell matches what a spreadsheet shows in place of a value, such as 1.23E+11 or #REF!.
	damagedCell = regexp.MustCompile(`^\d([.,]\d+)?[Ee]\+\d+$|^#(N/A|NV|\p{Lu}[\p{Lu}/0]+[!?]|#+)$`)
)

// cleanCell removes the spaces around a cell, and the apostrophe that marks it as text. A dash becomes "".
func cleanCell(cell string) string {
	cell = strings.TrimSpace(cell)
	if slices.Contains(blankCells, strings.ToLower(cell)) {
		return ""
	}
	return strings.TrimPrefix(cell, "'")
}

func checkUndamaged(f *fields.Field, cell string) error {
	cell = strings.TrimSpace(cell)
	// The first test is only a shortcut, since few cells have either sign.
	if strings.ContainsAny(cell, "+#") && damagedCell.MatchString(cell) && !f.FreeText {
		return fmt.Errorf("a spreadsheet has turned the value into %s; format the column as text, and enter it again", cell)
	}
	return nil
}

// set sets a field from a cell, unless the cell is blank.
func (e entry) set(f *fields.Field, cell string) error {
	if err := checkUndamaged(f, cell); err != nil {
		return err
	}
	cell = cleanCell(cell)
	if cell == "" {
		return nil
	}
	return f.SetCell(e.Instance, cell)
}

func (e entry) setOrReport(f *fields.Field, heading, cell string) {
	if err := e.set(f, cell); err != nil {
		e.addProblem("%s: %v", heading, err)
	}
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
