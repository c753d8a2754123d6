package importer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// choices is Options, parsed.
type choices struct {
	mapped, filled []assignment
	where          []condition
	only           []*fields.Field
	path           string
}

type assignment struct {
	*fields.Field
	text string // a column, or a value
}

type condition struct {
	column, value string
	negated       bool
}

func parseOptions(o Options) (*choices, error) {
	c := &choices{path: o.Path}
	var bad refusal.Fields
	named := func(flag, name string) *fields.Field {
		f, _ := fieldNamed(name)
		if f == nil {
			bad.Add(flag, "%s is not a field; %s", refusal.Quote(name), refusal.Suggest(name, exportHeader()))
		}
		return f
	}
	split := func(flag, typed string) (string, string) {
		left, right, ok := strings.Cut(typed, "=")
		if !ok || flag == "--set" && strings.TrimSpace(right) == "" {
			bad.Add(flag, "%s needs an = and something after it; see --help", refusal.Quote(typed))
		}
		return strings.TrimSpace(left), strings.TrimSpace(right)
	}
	for _, typed := range o.Map {
		name, column := split("--map", typed)
		if c.mapped = append(c.mapped, assignment{named("--map", name), column}); secretHeading.MatchString(column) {
			bad.Add("--map", "%s looks like a column of passwords, which muster never stores", refusal.Quote(column))
		}
	}
	for _, typed := range o.Set {
		name, value := split("--set", typed)
		c.filled = append(c.filled, assignment{named("--set", name), value})
	}
	for _, typed := range o.Where {
		column, value := split("--where", typed)
		column, negated := strings.CutSuffix(column, "!")
		c.where = append(c.where, condition{column, value, negated})
	}
	for _, name := range o.Only {
		c.only = append(c.only, named("--only", name))
	}
	return c, bad.Err(refusal.Invalid)
}

func (s *sheet) column(flag, heading string) (int, error) {
	i := slices.Index(s.columns, heading)
	if i < 0 {
		i = slices.IndexFunc(s.columns, func(c string) bool { return c != "" && foldHeading(c) == foldHeading(heading) })
	}
	if i < 0 {
		return 0, fmt.Errorf("%s: there is no column %s; %s", flag, refusal.Quote(heading), refusal.Suggest(heading, s.columns))
	}
	return i, nil
}

// apply turns a sheet into rows for the daemon.
func (c *choices) apply(s *sheet) (*File, error) {
	file := &File{Partial: s.partial, Report: []string{fmt.Sprintf("Read %s. Machines in it: %d.", s.format, len(s.entries))}}
	if len(s.entries) == 0 {
		return file, nil
	}
	if err := c.remap(s); err != nil {
		return nil, err
	}
	picked, err := c.picker(s)
	if err != nil {
		return nil, err
	}

	read, filtered := slices.Sorted(maps.Keys(s.reading)), 0
	for _, e := range s.entries {
		if len(e.Problems) == 0 && !picked(e) { // a broken row's cells may be in the wrong columns
			e.Filtered = true
			filtered++
		}
		if !s.tabular && len(c.only) > 0 { // the daemon's paths cannot tell one label or type of address from another
			e.keepOnly(append(c.only, c.filledFields()...))
		}
		for _, column := range read {
			if column >= len(e.cells) {
				break
			}
			if cell := e.cell(column); s.retyped && !e.Filtered && (isNumber(cell) || cell == "true" || cell == "false") && s.reading[column].Column != "name" {
				e.problem("%s: Ansible has read it as %s, which may not be what was typed; start it with a letter, or use another format", s.columns[column], cell)
			}
			if f := s.reading[column]; c.writes(f) || f.Path != "addresses" {
				e.fill(f, s.columns[column], e.cell(column), c.writes(f))
			}
		}
		for _, fill := range c.filled {
			if fill.Column == "labels" { // key by key
				own := maps.Clone(e.Instance.Labels)
				e.fill(fill.Field, "--set", fill.text, true)
				maps.Copy(e.Instance.Labels, own) // own is empty if they are nil
			} else if fill.Cell(e.Instance) == "" {
				e.fill(fill.Field, "--set", fill.text, true)
			}
		}
		file.Rows = append(file.Rows, e.ImportRow)
	}

	for _, f := range append(c.only, c.filledFields()...) {
		file.Only = append(file.Only, f.Path)
	}
	file.Report = append(append(file.Report, c.describe(s)...), s.notes...)
	if len(c.where) > 0 {
		file.Report = append(file.Report, fmt.Sprintf("--where leaves out %d of them.", filtered))
	}
	return file, nil
}

func (e entry) keepOnly(only []*fields.Field) {
	all := &musterv1.Instance{Addresses: e.Instance.Addresses, Labels: e.Instance.Labels}
	e.Instance.Addresses, e.Instance.Labels = nil, nil
	for _, f := range only {
		if f.Path == "addresses" || f.Path == "labels" {
			e.fill(f, f.Column, f.Cell(all), true)
		}
	}
}

// filledFields are written even under --only.
func (c *choices) filledFields() (all []*fields.Field) {
	for _, fill := range c.filled {
		if len(c.only) > 0 {
			all = append(all, fill.Field)
		}
	}
	return all
}

func (c *choices) writes(f *fields.Field) bool {
	return len(c.only) == 0 || slices.ContainsFunc(append(c.only, c.filledFields()...), func(o *fields.Field) bool { return o.Column == f.Column || o.Column == "labels" && f.Path == "labels" })
}

// remap lets --map replace the sheet's own choice of columns for a field. FIELD= reads none.
func (c *choices) remap(s *sheet) error {
	if s.reading == nil {
		s.reading = map[int]*fields.Field{}
	}
	for _, m := range c.mapped {
		maps.DeleteFunc(s.reading, func(_ int, f *fields.Field) bool { return f.Column == m.Column })
	}
	mapped := map[int]bool{}
	for _, m := range c.mapped {
		if m.text == "" {
			continue
		}
		column, err := s.column("--map", m.text)
		if err != nil {
			return err
		}
		if mapped[column] { // one column for two fields
			if len(s.entries)*len(s.columns) > maxCells {
				return errTooManyCells
			}
			for i := range s.entries {
				e := &s.entries[i]
				cells := make([]string, len(s.columns)+1)
				copy(cells, e.cells)
				cells[len(s.columns)] = e.cell(column)
				e.cells = cells
			}
			s.columns, column = append(s.columns, s.columns[column]), len(s.columns)
		}
		s.reading[column], mapped[column] = m.Field, true
	}
	return nil
}

var separators = strings.NewReplacer(" ", "-", "_", "-")

// picker returns --where's test. A row must pass each column's, and there any of the values will do.
func (c *choices) picker(s *sheet) (func(entry) bool, error) {
	byColumn := map[int][]condition{}
	for _, cond := range c.where {
		column, err := s.column("--where", cond.column)
		if err != nil {
			return nil, err
		}
		byColumn[column] = append(byColumn[column], cond)
	}
	return func(e entry) bool {
		for column, conditions := range byColumn {
			holds := func(cond condition) bool {
				same := func(cell string) bool {
					return strings.EqualFold(separators.Replace(clean(cell)), separators.Replace(cond.value))
				}
				return same(e.cell(column)) || slices.ContainsFunc(strings.Split(e.cell(column), ","), same)
			}
			wanted := slices.DeleteFunc(slices.Clone(conditions), func(cond condition) bool { return cond.negated })
			if slices.ContainsFunc(conditions, func(cond condition) bool { return cond.negated && holds(cond) }) || len(wanted) > 0 && !slices.ContainsFunc(wanted, holds) {
				return false
			}
		}
		return true
	}, nil
}

func (c *choices) describe(s *sheet) (lines []string) {
	var left []string
	for i, heading := range s.columns {
		switch f, ok := s.reading[i]; {
		case ok && (c.writes(f) || f.Column == "name"):
			lines = append(lines, fmt.Sprintf("  %s -> %s", refusal.Quote(heading), f.Column))
		case heading != "" && s.tabular:
			left = append(left, refusal.Quote(heading))
		}
	}
	if len(left) > 0 {
		lines = append(lines, "  Left out: "+strings.Join(left, ", ")+". --map FIELD=COLUMN reads one.")
	}
	return lines
}

var (
	blanks        = []string{"-", "--", "—", "–", "n/a", "null"}
	mangledByCalc = regexp.MustCompile(`^\d([.,]\d+)?[Ee]\+\d+$|^#(N/A|NV|\p{Lu}[\p{Lu}/0]+[!?]|#+)$`)
)

// clean returns a cell's text without padding, or the apostrophe that marks it as text. A dash is a blank.
func clean(cell string) string {
	if cell = strings.TrimSpace(cell); slices.Contains(blanks, strings.ToLower(cell)) {
		return ""
	}
	return strings.TrimPrefix(cell, "'")
}

// fill sets a field from a cell. A fault counts only if the field is to be written.
func (e entry) fill(f *fields.Field, heading, cell string, written bool) {
	var err error
	if cell = strings.TrimSpace(cell); mangledByCalc.MatchString(cell) {
		err = fmt.Errorf("a spreadsheet has turned the value into %s; format the column as text, and enter it again", cell)
	} else if cell = clean(cell); cell != "" && (written || f.Path != "labels") {
		err = f.SetCell(e.Instance, cell)
	}
	if err != nil && written {
		e.problem("%s: %v", heading, err)
	}
}
