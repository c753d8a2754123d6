package importer

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

func (r *reader) isDelimited(in *input) bool {
	_, err := r.findDelimiter(in.text)
	return err == nil
}

func (r *reader) readDelimited(in *input) (*sheet, error) {
	text := in.text
	delimiter, err := r.findDelimiter(text)
	if err != nil {
		return nil, err
	}
	if strings.Count(text, "\n") > maxLines {
		return nil, errTooManyLines
	}
	lines, err := splitLines(text, delimiter, false, -1)
	if errors.Is(err, csv.ErrBareQuote) { // such as a 19" rack
		lines, err = splitLines(text, delimiter, true, -1)
	}
	if _, misquoted := errors.AsType[*csv.ParseError](err); misquoted {
		return nil, fmt.Errorf("%w; check the quotes there", err)
	}
	if err != nil {
		return nil, err
	}
	lines = slices.DeleteFunc(lines, isCodeFence)
	if delimiter == '|' {
		lines = withoutMarkdown(lines)
	}
	return r.readTable(fmt.Sprintf("a table separated by %q", delimiter), lines, true)
}

func isCodeFence(l line) bool { return len(l.cells) == 1 && strings.HasPrefix(l.cells[0], "```") }

// withoutMarkdown removes the marks for code and bold around a table's cells.
func withoutMarkdown(lines []line) []line {
	if !slices.ContainsFunc(lines, isRule) {
		return lines
	}
	for _, l := range lines {
		for i, cell := range l.cells {
			l.cells[i] = markedUp.ReplaceAllString(strings.TrimSpace(cell), "$1$2")
		}
	}
	return lines
}

var markedUp = regexp.MustCompile("^(?:`([^`]+)`|\\*\\*([^*]+)\\*\\*)$")

// findDelimiter returns the delimiter that gives the best header.
func (r *reader) findDelimiter(text string) (delimiter rune, _ error) {
	best, failure := 0, errNoHeader
	for _, candidate := range ",;\t|" {
		lines, err := splitLines(text, candidate, true, headerSearchRows)
		if errors.Is(err, errTooManyColumns) {
			return 0, err
		}
		_, score := r.findHeader(lines)
		if score > best {
			delimiter, best = candidate, score
		}
		if i := slices.IndexFunc(lines, hasIP); i >= 0 && r.namesAField(lines[i]) {
			failure = fmt.Errorf("line %d would be the header, but a heading there is an IP address; "+
				"add a header above it, such as name,ip", lines[i].number)
		}
	}
	if best == 0 {
		return 0, failure
	}
	return delimiter, nil
}

// splitLines returns up to limit lines, or all if limit is negative. With an error, it returns those before it.
func splitLines(text string, delimiter rune, lenient bool, limit int) ([]line, error) {
	guard := &widthGuard{text: strings.NewReader(text), delimiter: []byte{byte(delimiter)}}
	r := csv.NewReader(guard)
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace = delimiter, -1, lenient, delimiter != '\t'
	r.ReuseRecord = true

	var g grid
	for len(g.lines) != limit {
		guard.seen = 0
		start := r.InputOffset()
		cells, err := r.Read()
		switch {
		case errors.Is(err, io.EOF):
			return g.lines, nil
		case guard.seen > maxRowDelimiters:
			return g.lines, fmt.Errorf("line %d: %w", lineAt(text, int(start)), errTooManyColumns)
		case err != nil:
			return g.lines, err
		}
		number, _ := r.FieldPos(0)
		// After a stray quote, one cell holds whole rows. It then has a row's worth of separators for each line break.
		holdsRows := func(cell string) bool {
			breaks := strings.Count(cell, "\n")
			return breaks > 0 && (lenient || strings.Count(cell, string(delimiter)) == breaks*(len(cells)-1))
		}
		if limit < 0 && slices.ContainsFunc(cells, holdsRows) {
			return g.lines, fmt.Errorf("line %d has a cell that runs on into the next; check the quotes there", number)
		}
		if err := g.add(number, cells); err != nil {
			return g.lines, fmt.Errorf("line %d: %w", number, err)
		}
	}
	return g.lines, nil
}

// maxRowDelimiters is far above maxColumns, because a delimiter within quotes separates nothing.
const maxRowDelimiters = 16 * maxColumns

// A widthGuard stops a csv.Reader within a row that is far too wide. The Reader takes 40 bytes for each cell, and
// would make them all before they could be counted.
type widthGuard struct {
	text      io.Reader
	delimiter []byte
	seen      int // delimiters, since the row began
}

func (g *widthGuard) Read(p []byte) (int, error) {
	if g.seen > maxRowDelimiters {
		return 0, errTooManyColumns
	}
	n, err := g.text.Read(p)
	g.seen += bytes.Count(p[:n], g.delimiter)
	return n, err
}
