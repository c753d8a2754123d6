package importer

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
)

// titleRows is how far down the header is looked for.
const titleRows = 50

var errNoHeader = errors.New("no row is a header with a column such as name or hostname; add one, or pick the column with --map name=COLUMN")

// header returns the first line with a column that can find a record, and a score
// for how many fields it names. A line of one cell is a title if a wider one follows.
func (c *choices) header(lines []line) (at, best int) {
	for i, l := range lines[:min(len(lines), titleRows)] {
		named, cells, identifies := 0, 0, false
		for _, heading := range l.cells {
			f, _ := fieldNamed(heading)
			if m := slices.IndexFunc(c.mapped, func(m assignment) bool { return m.text != "" && foldHeading(m.text) == foldHeading(heading) }); m >= 0 {
				f = c.mapped[m].Field
			}
			if f != nil {
				named++
				identifies = identifies || slices.Contains([]string{"name", "id", "serial", "systemUuid", "macs"}, f.Column)
			}
			if strings.TrimSpace(heading) != "" {
				cells++
			}
		}
		if identifies && cells > 1 {
			return i, 1000*named + cells
		} else if identifies && best == 0 {
			at, best = i, 1000
		}
	}
	return at, best
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	return err == nil
}

// tabulate makes a sheet of lines. In delimited text, a row of the wrong length may have its cells shifted.
func (c *choices) tabulate(format string, lines []line, delimited bool) (*sheet, error) {
	at, score := c.header(lines)
	if score == 0 {
		return nil, errNoHeader
	}
	unit := "row "
	if delimited {
		unit = "line "
	}
	header := lines[at]
	s := &sheet{format: format + " with its header at " + unit + strconv.Itoa(header.number), tabular: true}
	s.columns = make([]string, header.width)
	for i, heading := range header.cells {
		s.columns[i] = strings.TrimSpace(heading)
	}
	body := slices.DeleteFunc(lines[at+1:], func(l line) bool {
		return isBlank(l.cells) || l.width == header.width && slices.Equal(l.cells, header.cells)
	})
	if len(body) > maxMachines {
		return nil, errTooManyMachines
	}
	for _, l := range body {
		e := newEntry(unit+strconv.Itoa(l.number), l.cells...)
		e.width = l.width
		s.entries = append(s.entries, e)
	}
	netbox := s.has("site") && s.has("status") && s.has("role", "devicerole") && s.has("manufacturer", "tenant", "type", "devicetype")
	if err := s.guessColumns(netbox); err != nil {
		return nil, err
	}
	if delimited {
		s.checkLengths(netbox)
	}

	exported := s.has("providerid") // muster's own export has only machines
	for column, f := range s.reading {
		if f.Column != "name" {
			continue
		}
		for _, e := range s.entries {
			switch name := strings.ToLower(clean(e.cell(column))); {
			case len(e.Problems) > 0 || exported:
			case netbox && name == "":
				s.skipUnnamed(e)
			case strings.HasPrefix(name, "# ") && column == 0:
				e.Filtered, s.notes = true, append(s.notes, "  Left out: the comment at "+e.Location+".")
			case slices.Contains([]string{"total", "totals", "subtotal", "sum", "name", "hostname"}, foldHeading(name)):
				e.problem("it looks like a row of totals, or a second header; remove it, or import each table by itself")
			}
		}
	}
	return s, nil
}

func (s *sheet) has(headings ...string) bool {
	return slices.ContainsFunc(s.columns, func(c string) bool { return slices.Contains(headings, foldHeading(c)) })
}

func (s *sheet) guessColumns(netbox bool) error {
	s.reading = map[int]*fields.Field{}
	chosen := map[string][2]int{} // each field's column, and its rank
	exported := s.has("providerid")
	for i, heading := range s.columns {
		f, rank := fieldNamed(heading)
		if netbox && foldHeading(heading) == "type" {
			f, rank = fieldNamed("deviceType")
		}
		if f == nil {
			continue
		}
		// NetBox's ID and Cluster are its own, and a column of plain numbers is a row count.
		theirs := netbox && (f.Column == "id" || f.Column == "cluster") ||
			f.Column == "id" && !exported && !slices.ContainsFunc(s.entries, func(e entry) bool { return e.cell(i) != "" && !isNumber(e.cell(i)) })
		secret := secretHeading.MatchString(heading) || f.OnlyFromExport && !exported
		switch rival, taken := chosen[f.Column]; {
		case theirs || secret:
		case f.IsList() && slices.Index(s.columns, heading) == i:
			s.reading[i] = f
		case f.IsList() || taken && rival[1] == rank:
			return fmt.Errorf("two columns are called %s; rename or remove one", refusal.Quote(heading))
		case !taken || rank < rival[1]:
			if taken {
				delete(s.reading, rival[0])
			}
			s.reading[i], chosen[f.Column] = f, [2]int{i, rank}
		}
	}
	return nil
}

// checkLengths allows surplus cells only if every row has them alike. A row that fails
// keeps just its first cell, since the others may be a password in the wrong column.
func (s *sheet) checkLengths(netbox bool) {
	if len(s.entries) == 0 {
		return
	}
	named := len(s.columns)
	for named > 0 && s.columns[named-1] == "" {
		named--
	}
	spills := func(e entry) bool { return !isBlank(e.cells[min(len(s.columns), len(e.cells)):]) }
	secrets := slices.ContainsFunc(s.columns, secretHeading.MatchString)
	allSpill := !secrets && len(s.entries) > 1 && !slices.ContainsFunc(s.entries, func(e entry) bool { return !spills(e) })
	width := max(len(s.columns), slices.MinFunc(s.entries, func(a, b entry) int { return a.width - b.width }).width)

	spilt := false
	for i := range s.entries {
		e := &s.entries[i]
		if e.width <= width && (!spills(*e) || allSpill || netbox) && (!secrets || e.width >= named) {
			spilt = spilt || spills(*e)
			continue
		}
		e.problem("it has %d cells, but the header has %d; look for a stray or missing separator", e.width, len(s.columns))
		if e.cells = e.cells[:1]; secretHeading.MatchString(s.columns[0]) {
			e.cells = nil
		}
	}
	if spilt {
		s.notes = append(s.notes, "  Left out: the cells without a heading, at the end of every row.")
	}
}
