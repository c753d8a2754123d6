package importer

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/fields"
)

// headerSearchRows is how many rows are searched for the header. Titles may come before it.
const headerSearchRows = 50

var errNoHeader = errors.New("no row is a header with a column such as name or hostname; " +
	"add one, or pick the column with --map name=COLUMN")

// identifyingFields are those by which a row can find its record.
var identifyingFields = []string{"name", "id", "serial", "systemUuid", "macs"}

// findHeader returns the first line that names an identifying field. The score is higher the more fields it names,
// and 0 if there is no header. A line of one cell is taken for a title if a wider header follows.
func (r *reader) findHeader(lines []line) (index, score int) {
	const pointsPerField = 1000
	for i, l := range lines[:min(len(lines), headerSearchRows)] {
		named, filled, identifies := 0, 0, false
		for _, heading := range l.cells {
			if f := r.fieldFor(heading); f != nil {
				named++
				identifies = identifies || slices.Contains(identifyingFields, f.Column)
			}
			if strings.TrimSpace(heading) != "" {
				filled++
			}
		}
		followsMachine := i > 0 && filled > 1 && lines[i-1].number == l.number-1 && describesMachine(lines[i-1])
		if named < 2 && (describesMachine(l) || followsMachine) { // a machine called server is no header
			continue
		}
		if identifies && filled > 1 {
			return i, pointsPerField*named + filled
		}
		if identifies && score == 0 {
			index, score = i, pointsPerField
		}
	}
	return index, score
}

func hasIP(l line) bool { return slices.ContainsFunc(l.cells, isIP) }

// describesMachine reports whether a line has an IP, a MAC or a UUID.
func describesMachine(l line) bool {
	return hasIP(l) || slices.ContainsFunc(l.cells, hardwareID.MatchString)
}

var hardwareID = regexp.MustCompile(`^\s*([[:xdigit:]]{2}([:-][[:xdigit:]]{2}){5}|[[:xdigit:]]{8}(-[[:xdigit:]]{4,12}){4})\s*$`)

func (r *reader) namesAField(l line) bool {
	return slices.ContainsFunc(l.cells, func(cell string) bool { return r.fieldFor(cell) != nil })
}

// isRule reports whether a line is only drawn, like the one under the header of a Markdown table.
func isRule(l line) bool {
	all := strings.Join(l.cells, "")
	return strings.Trim(all, "-=+: ") == "" && (strings.Contains(all, "--") || strings.Contains(all, "==") || strings.Contains(all, ":-"))
}

// fieldFor returns the field that --map or else the heading itself names, or nil.
func (r *reader) fieldFor(heading string) *fields.Field {
	for _, m := range r.mapped {
		isHeading := func(named string) bool { return foldHeading(named) == foldHeading(heading) }
		if m.text != "" && slices.ContainsFunc(headingsIn(m.text), isHeading) {
			return m.field
		}
	}
	f, _ := fieldNamed(heading)
	return f
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	return err == nil
}

// readTable makes a sheet from the lines of delimited text, or from the rows of a workbook.
func (r *reader) readTable(format string, lines []line, delimited bool) (*sheet, error) {
	index, score := r.findHeader(lines)
	if score == 0 {
		return nil, errNoHeader
	}
	unit := "row "
	if delimited {
		unit = "line "
	}
	header := lines[index]
	s := &sheet{format: format + " with its header at " + unit + strconv.Itoa(header.number), tabular: true, typedByPeople: true}
	s.forApproval = r.ForApproval
	s.columns = make([]string, header.width)
	for i, heading := range header.cells {
		s.columns[i] = strings.TrimSpace(heading)
	}
	body := slices.DeleteFunc(lines[index+1:], func(l line) bool {
		return isBlank(l.cells) || isRule(l) || l.width == header.width && slices.Equal(l.cells, header.cells)
	})
	if len(body) > maxMachines {
		return nil, errTooManyMachines
	}
	for _, l := range body {
		e := newEntry(unit+strconv.Itoa(l.number), l.cells...)
		e.width = l.width
		s.entries = append(s.entries, e)
	}

	if err := s.guessColumns(); err != nil {
		return nil, err
	}
	if delimited {
		s.checkRowLengths()
	}
	for column, f := range s.fieldOf {
		if f.Column == "name" && !s.isMusterExport() { // an export has only machines, whatever their names
			s.checkRowsAreMachines(column)
		}
	}
	return s, nil
}

var totalWords = []string{"total", "totals", "subtotal", "sum"}

// checkRowsAreMachines leaves out comments and NetBox's unnamed devices, and refuses totals and second headers.
func (s *sheet) checkRowsAreMachines(nameColumn int) {
	netbox := s.isNetBoxExport()
	for i := range s.entries {
		e := &s.entries[i]
		switch name := strings.ToLower(cleanCell(e.cell(nameColumn))); {
		case len(e.Problems) > 0:
		case netbox && name == "" || name == "unnamed device":
			e.skipUnnamed()
		case strings.HasPrefix(name, "# ") && nameColumn == 0:
			e.Filtered = true
			s.notes = append(s.notes, "  Left out: the comment at "+e.Location+".")
		case slices.Contains(totalWords, foldHeading(name)), foldHeading(name) == "name", foldHeading(name) == "hostname",
			(name == "" || isNumber(name)) && slices.Contains(totalWords, foldHeading(e.cell(0))):
			e.addProblem("it looks like a row of totals, or a second header; remove it, or import each table by itself")
		}
	}
}

// checkRowLengths refuses the rows whose cells a stray or missing separator may have shifted. Cells beyond the header
// are allowed only if every row has them. A short row is allowed unless the table has a column of passwords.
//
// A refused row keeps only its first cell, because any other may be a password in the wrong column.
func (s *sheet) checkRowLengths() {
	if len(s.entries) == 0 {
		return
	}
	hasPasswords := slices.ContainsFunc(s.columns, secretHeading.MatchString)
	minWidth := 0
	for i, heading := range s.columns {
		if hasPasswords && heading != "" {
			minWidth = i + 1
		}
	}
	narrowest := slices.MinFunc(s.entries, func(a, b entry) int { return a.width - b.width })
	maxWidth := max(len(s.columns), narrowest.width)

	fitsHeader := func(e entry) bool { return isBlank(e.cells[min(len(s.columns), len(e.cells)):]) }
	allHaveExtraCells := len(s.entries) > 1 && !slices.ContainsFunc(s.entries, fitsHeader)
	extraCellsAllowed := allHaveExtraCells && !hasPasswords || s.isNetBoxExport()

	ignoredCells := false
	for i := range s.entries {
		e := &s.entries[i]
		if minWidth <= e.width && e.width <= maxWidth && (fitsHeader(*e) || extraCellsAllowed) {
			ignoredCells = ignoredCells || !fitsHeader(*e)
			continue
		}
		e.addProblem("it has %d cells, but the header has %d; look for a stray or missing separator", e.width, len(s.columns))
		e.cells = e.cells[:1]
		if secretHeading.MatchString(s.columns[0]) {
			e.cells = nil
		}
	}
	if ignoredCells {
		s.notes = append(s.notes, "  Left out: the cells without a heading, at the end of every row.")
	}
}

// A line is a row of a table as it was saved.
type line struct {
	number int
	// cells lacks the empty ones at the end, of which a spreadsheet may have saved thousands. width includes them.
	cells []string
	width int
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// A grid collects a table's lines within the limits. It keeps blank lines only while the header may still follow.
type grid struct {
	lines        []line
	cells, bytes int
}

// add copies the cells.
func (g *grid) add(number int, cells []string) error {
	width := len(cells)
	if width > maxColumns {
		return errTooManyColumns
	}
	if len(g.lines) >= headerSearchRows && isBlank(cells) {
		return nil
	}
	// The machines are counted exactly later, once titles and repeated headers are known.
	if len(g.lines) >= 2*maxMachines {
		return errTooManyMachines
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	g.lines = append(g.lines, line{number, slices.Clone(cells), width})

	bytes := 0
	for _, cell := range cells {
		bytes += len(cell)
	}
	return g.count(len(cells), bytes)
}

func (g *grid) count(cells, bytes int) error {
	g.cells += cells
	g.bytes += bytes
	switch {
	case g.cells > maxCells:
		return errTooManyCells
	case g.bytes > maxExpandedBytes:
		return errExpandsTooFar
	default:
		return nil
	}
}
