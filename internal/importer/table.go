package importer

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/muster-ccm/muster/internal/refusal"
)

// titleRows is how far down the header is looked for.
const titleRows = 50

var errNoHeader = errors.New("no row is a header with a column such as name or hostname; add one, or pick the column with --map name=COLUMN")

// A line is a row of a table as it was saved.
type line struct {
	location string
	cells    []string
}

func (l line) blank() bool {
	return !slices.ContainsFunc(l.cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// header returns the line that names the most fields, one of them a way to find a record, and its score.
func (c *choices) header(lines []line) (at, best int) {
	for i, l := range lines[:min(len(lines), titleRows)] {
		score, identifies := 0, false
		for _, heading := range l.cells {
			f, _, ok := fieldNamed(heading)
			if m := slices.IndexFunc(c.mapped, func(m assignment) bool { return m.text != "" && squeeze(m.text) == squeeze(heading) }); m >= 0 {
				f, ok = c.mapped[m].field, true
			}
			if ok {
				score += 1000
				identifies = identifies || slices.Contains([]string{"name", "id", "serial", "systemUuid", "macs"}, f.name)
			}
			if strings.TrimSpace(heading) != "" {
				score++
			}
		}
		// A later line must name more fields to win: a row of data may be wider than its header.
		if identifies && score/1000 > best/1000 {
			at, best = i, score
		}
	}
	return at, best
}

func (c *choices) readDelimited(text string) (*sheet, error) {
	var delimiter rune
	best := 0
	for _, candidate := range ",;\t|" {
		lines, _ := splitLines(text, candidate, true, titleRows)
		if _, score := c.header(lines); score > best {
			delimiter, best = candidate, score
		}
	}
	if best == 0 {
		return nil, errNoHeader
	}
	lines, err := splitLines(text, delimiter, false, -1)
	if errors.Is(err, csv.ErrBareQuote) { // such as a 19" rack
		lines, err = splitLines(text, delimiter, true, -1)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; check the quotes there", err)
	}
	return c.tabulate(fmt.Sprintf("a table separated by %q", delimiter), lines, true)
}

func splitLines(text string, delimiter rune, lenient bool, most int) (lines []line, _ error) {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace = delimiter, -1, lenient, delimiter != '\t'
	for len(lines) != most {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return lines, err
		}
		number, _ := r.FieldPos(0)
		// Leniently read, a quote that is never closed would swallow the rows after it.
		if lenient && most < 0 && strings.Contains(strings.Join(cells, ""), "\n") {
			return lines, fmt.Errorf("line %d has a cell that runs on into the next", number)
		}
		lines = append(lines, line{fmt.Sprint("line ", number), cells})
	}
	return lines, nil
}

func (c *choices) readWorkbook(data []byte) (*sheet, error) {
	book, err := excelize.OpenReader(bytes.NewReader(data), excelize.Options{UnzipSizeLimit: 8 * MaxBytes, UnzipXMLSizeLimit: 8 * MaxBytes})
	if err != nil {
		return nil, fmt.Errorf("it is a zip file, but not a sound .xlsx one (%w); save it as .xlsx or CSV", err)
	}
	defer book.Close()

	var names []string
	var chosen []line
	for _, name := range book.GetSheetList() {
		if visible, _ := book.GetSheetVisible(name); !visible {
			continue
		}
		lines, err := readSheet(book, name)
		if err != nil {
			return nil, fmt.Errorf("sheet %s: %w", refusal.Quote(name), err)
		}
		if _, score := c.header(lines); score > 0 {
			names, chosen = append(names, refusal.Quote(name)), lines
		}
	}
	switch len(names) {
	case 0:
		return nil, errNoHeader
	case 1:
		return c.tabulate("the sheet "+names[0], chosen, false)
	default:
		return nil, fmt.Errorf("the sheets %s all list machines; hide the others, or save the one to import as CSV", strings.Join(names, ", "))
	}
}

// readSheet takes each cell as it is shown, which keeps a serial's leading zeros, unless that drops digits.
func readSheet(book *excelize.File, name string) (lines []line, _ error) {
	shown, err := book.GetRows(name)
	if err != nil {
		return nil, err
	}
	for i, cells := range shown {
		for j, cell := range cells {
			if cells[j] = strings.ReplaceAll(cell, "\u00a0", " "); mangledByCalc.MatchString(cell) {
				at, _ := excelize.CoordinatesToCellName(j+1, i+1)
				if raw, _ := book.GetCellValue(name, at, excelize.Options{RawCellValue: true}); len(raw) <= 15 && isNumber(raw) {
					cells[j] = raw // Excel keeps 15 digits
				}
			}
		}
		lines = append(lines, line{fmt.Sprint("row ", i+1), cells})
	}
	return lines, nil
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
	s := &sheet{format: format, tabular: true}
	for _, heading := range lines[at].cells {
		s.columns = append(s.columns, strings.TrimSpace(heading))
	}
	body := slices.DeleteFunc(lines[at+1:], func(l line) bool {
		return l.blank() || slices.Equal(l.cells, lines[at].cells) || strings.HasPrefix(strings.TrimSpace(l.cells[0]), "# ")
	})
	for _, l := range body {
		s.entries = append(s.entries, newEntry(l.location, l.cells...))
	}
	netbox := s.has("site") && s.has("role", "devicerole", "manufacturer", "tenant")
	if err := s.guessColumns(netbox); err != nil {
		return nil, err
	}
	if delimited {
		s.checkLengths(netbox)
	}

	for column, f := range s.reading {
		if f.name != "name" {
			continue
		}
		for _, e := range s.entries {
			if name := strings.ToLower(clean(e.cell(column))); netbox && name == "" {
				s.skipUnnamed(e)
			} else if slices.Contains([]string{"total", "totals", "subtotal", "sum"}, name) {
				e.problem("it looks like a row of totals; remove it")
			}
		}
	}
	return s, nil
}

func (s *sheet) has(headings ...string) bool {
	return slices.ContainsFunc(s.columns, func(c string) bool { return slices.Contains(headings, squeeze(c)) })
}

func (s *sheet) guessColumns(netbox bool) error {
	s.reading = map[int]field{}
	chosen := map[string][2]int{} // each field's column, and its rank
	for i, heading := range s.columns {
		f, rank, ok := fieldNamed(heading)
		if netbox && squeeze(heading) == "type" {
			f, rank, ok = fieldNamed("deviceType")
		}
		// NetBox's ID and Cluster are its own, and a column of plain numbers is a row count.
		theirs := netbox && (f.name == "id" || f.name == "cluster") ||
			f.name == "id" && !s.has("providerid") && !slices.ContainsFunc(s.entries, func(e entry) bool { return e.cell(i) != "" && !isNumber(e.cell(i)) })
		switch rival, taken := chosen[f.name]; {
		case !ok || theirs:
		case f.list:
			s.reading[i] = f
		case taken && rival[1] == rank:
			return fmt.Errorf("two columns are called %s; rename or remove one", refusal.Quote(heading))
		case !taken || rank < rival[1]:
			maps.DeleteFunc(s.reading, func(_ int, other field) bool { return other.name == f.name })
			s.reading[i], chosen[f.name] = f, [2]int{i, rank}
		}
	}
	return nil
}

// checkLengths allows surplus cells only if every row has them. A row that fails
// keeps just its first cell, since the others may be a password in the wrong column.
func (s *sheet) checkLengths(netbox bool) {
	if len(s.entries) == 0 {
		return
	}
	width := len(s.columns)
	shortest := slices.MinFunc(s.entries, func(a, b entry) int { return len(a.cells) - len(b.cells) })
	if surplus := (line{cells: shortest.cells[min(width, len(shortest.cells)):]}); len(surplus.cells) > 0 && (netbox || len(s.entries) > 1 || surplus.blank()) {
		if width = len(shortest.cells); !surplus.blank() {
			s.notes = append(s.notes, fmt.Sprintf("  Left out: %d cells without a heading, at the end of every row.", len(surplus.cells)))
		}
	}
	named := len(s.columns)
	for named > 0 && s.columns[named-1] == "" {
		named--
	}
	secrets := slices.ContainsFunc(s.columns, secretHeading.MatchString)
	for i := range s.entries {
		if e := &s.entries[i]; len(e.cells) > width || secrets && len(e.cells) < named {
			e.problem("it has %d cells, but the header has %d; look for a stray or missing separator", len(e.cells), len(s.columns))
			if e.cells = e.cells[:1]; secretHeading.MatchString(s.columns[0]) {
				e.cells = nil
			}
		}
	}
}
