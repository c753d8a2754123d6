package importer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
)

// hasColumn reports whether the sheet has any of these headings, which must be folded.
func (s *sheet) hasColumn(headings ...string) bool {
	return slices.ContainsFunc(s.columns, func(c string) bool { return slices.Contains(headings, foldHeading(c)) })
}

// isMusterExport reports whether a table seems to come from muster export.
func (s *sheet) isMusterExport() bool { return s.hasColumn("providerid") }

// mayGuess reports whether a field may be read from a column because of its heading.
func (s *sheet) mayGuess(f *fields.Field) bool {
	switch {
	case !f.OnlyFromExport, s.forApproval && slices.Contains([]string{"uplinks", "bondMode", "rackUnit"}, f.Column),
		s.forApproval && f.Path == "variables":
		return true
	case f.Column == "bmcCredentials":
		return s.isMusterExport()
	default:
		// People's own sheets may have a providerId too, and there "Maintenance" may be a support contract.
		// Only an export has hostnameAddress.
		return s.isMusterExport() && s.hasColumn("hostnameaddress")
	}
}

// isNetBoxExport reports whether a table has the columns of NetBox's list of devices or of virtual machines.
func (s *sheet) isNetBoxExport() bool {
	return s.hasColumn("site") && s.hasColumn("status") && s.hasColumn("role", "devicerole") &&
		s.hasColumn("manufacturer", "tenant", "type", "devicetype", "vcpus")
}

// isFromDatabase reports whether a program has written every row, so that a blank means "none".
func (s *sheet) isFromDatabase() bool { return !s.typedByPeople || s.isNetBoxExport() }

func (s *sheet) hasOnlyNumbers(column int) bool {
	return !slices.ContainsFunc(s.entries, func(e entry) bool { return e.cell(column) != "" && !isNumber(e.cell(column)) })
}

// guessColumns chooses the columns of a table by their headings. A list is read from every column that names it.
// Any other field is read from the column with its best name.
func (s *sheet) guessColumns() error {
	type candidate struct{ column, rank int }
	best := map[string]candidate{} // by field
	s.fieldOf = map[int]*fields.Field{}
	netbox, exported, ofVMs := s.isNetBoxExport(), s.isMusterExport(), s.hasNamesOfVMs()

	for i, heading := range s.columns {
		f, rank := fieldNamed(heading)
		if netbox && foldHeading(heading) == "type" {
			f, rank = fieldNamed("deviceType")
		}
		if f == nil {
			continue
		}
		switch previous, taken := best[f.Column]; {
		case secretHeading.MatchString(heading), !s.mayGuess(f):
		case hasUnsureCase(heading, f):
			return fmt.Errorf("the capitals in the column %s may not be meant; call it %s, or %s to keep them",
				refusal.Quote(heading), strings.ToLower(f.Column), f.Column)
		case netbox && (f.Column == "id" || f.Column == "cluster"): // these are NetBox's own
		case isVMHeading(heading) && !s.holdsNames(i), isHostHeading(heading) && ofVMs:
		case f.Column == "cluster" && !exported && (s.hasHypervisorsColumns() || ofVMs && !s.hasColumn("name", "hostname")):
			s.hypervisorsCluster = heading
		case f.Column == "id" && !exported && s.hasOnlyNumbers(i): // it only numbers the rows
		case f.FreeText && taken:
		case f.IsList() && slices.Index(s.columns, heading) == i:
			s.fieldOf[i] = f
		case f.IsList() || taken && previous.rank == rank:
			return fmt.Errorf("two columns are called %s; rename or remove one", refusal.Quote(heading))
		case !taken || rank < previous.rank:
			if taken {
				delete(s.fieldOf, previous.column)
			}
			s.fieldOf[i], best[f.Column] = f, candidate{i, rank}
		}
	}
	return nil
}

// hasUnsureCase reports whether a heading such as VARIABLES.DISK has capitals in its key, where they matter, and also
// before it, where they are only a style.
func hasUnsureCase(heading string, f *fields.Field) bool {
	_, key, _ := strings.Cut(f.Column, ".")
	return key != strings.ToLower(key) && heading != f.Column
}

// findColumn returns the column that a flag names. It prefers the exact spelling.
func (s *sheet) findColumn(flag, heading string) (int, error) {
	i := slices.Index(s.columns, heading)
	if i < 0 {
		i = slices.IndexFunc(s.columns, func(c string) bool { return c != "" && foldHeading(c) == foldHeading(heading) })
	}
	if i < 0 {
		return 0, fmt.Errorf("%s: there is no column %s; %s", flag, refusal.Quote(heading), refusal.Suggest(heading, s.columns))
	}
	return i, nil
}

// applyMap replaces the columns that were guessed for a field with those of --map. --map FIELD= reads none.
func (r *reader) applyMap(s *sheet) error {
	if s.fieldOf == nil {
		s.fieldOf = map[int]*fields.Field{}
	}
	for _, m := range r.mapped {
		maps.DeleteFunc(s.fieldOf, func(_ int, f *fields.Field) bool { return f.Column == m.field.Column })
	}
	used, own := map[int]bool{}, len(s.columns)
	for _, m := range r.mapped {
		if m.text == "" {
			continue
		}
		column, err := s.findColumn("--map", m.text)
		switch {
		case placeholder.MatchString(m.text) && !slices.Contains(s.columns[:own], m.text):
			column, err = s.joinColumns(m.text)
		case err == nil && used[column]: // one column fills two fields
			column, err = s.addColumn(s.columns[column], func(e entry) string { return e.cell(column) })
		}
		if err != nil {
			return err
		}
		s.fieldOf[column], used[column] = m.field, true
	}
	return nil
}

// In a list of virtual machines, "Host" and "Cluster" are the hypervisor's. In people's own sheets they are ours.

func isVMHeading(heading string) bool {
	return slices.Contains([]string{"vm", "vmname", "virtualmachine", "guest", "instancename"}, foldHeading(heading))
}

func isHostHeading(heading string) bool {
	return slices.Contains([]string{"host", "node"}, foldHeading(heading))
}

// holdsNames tells a column of names from one of numbers, or one that says whether a machine is virtual.
func (s *sheet) holdsNames(column int) bool {
	marks := []string{"", "x", "y", "n", "yes", "no", "true", "false"}
	isName := func(e entry) bool {
		cell := strings.ToLower(cleanCell(e.cell(column)))
		return !isNumber(cell) && !slices.Contains(marks, cell)
	}
	return slices.ContainsFunc(s.entries, isName)
}

func (s *sheet) hasNamesOfVMs() bool {
	for i, heading := range s.columns {
		if isVMHeading(heading) && s.holdsNames(i) {
			return true
		}
	}
	return false
}

// hasHypervisorsColumns reports whether a table has columns such as vCenter, RVTools and Proxmox export.
// People's own sheets often have one column about the hypervisor, so most of those count only in pairs.
func (s *sheet) hasHypervisorsColumns() bool {
	hints := 0
	for _, heading := range []string{"vmid", "datastore", "vcenter", "esxhost", "esxihost", "hypervisor", "vmhost", "powerstate"} {
		if s.hasColumn(heading) {
			hints++
		}
	}
	return hints >= 2 || s.hasColumn("provisionedspace", "guestos")
}

var secretHeading = regexp.MustCompile(`(?i)pass|pwd|secret|token|kennwort|private.?key`)

// foldHeading gives "IP Address", "ip_address" and "ipAddress" the same spelling, ipaddress.
func foldHeading(heading string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsNumber(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

// fieldNamed returns the field that a heading or an option means, or nil. labels.KEY is one label, and variables.NAME one variable.
// A lower rank means a better name for the field, and its own name has rank 0.
func fieldNamed(heading string) (_ *fields.Field, rank int) {
	prefix, key, _ := strings.Cut(strings.TrimSpace(heading), ".")
	if key != "" && strings.EqualFold(prefix, "labels") {
		return fields.Label(key), 0
	}
	if key != "" && strings.EqualFold(prefix, "variables") {
		return fields.Variable(key), 0
	}
	known := knownHeadings[foldHeading(heading)]
	return known.field, known.rank
}

type rankedField struct {
	field *fields.Field
	rank  int
}

// knownHeadings has every field under each of its names.
var knownHeadings = func() map[string]rankedField {
	known := map[string]rankedField{}
	for _, f := range fields.Columns {
		for rank, heading := range strings.Fields(strings.ToLower(f.Column) + " " + f.Headings) {
			known[heading] = rankedField{f, rank}
		}
	}
	return known
}()
