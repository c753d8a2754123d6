package importer

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

func (c *choices) readDelimited(text string) (*sheet, error) {
	delimiter, err := c.findDelimiter(text)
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
	return c.tabulate(fmt.Sprintf("a table separated by %q", delimiter), lines, true)
}

// findDelimiter returns the one that gives the best header.
func (c *choices) findDelimiter(text string) (delimiter rune, _ error) {
	best := 0
	for _, candidate := range ",;\t|" {
		lines, err := splitLines(text, candidate, true, titleRows)
		if errors.Is(err, errTooManyColumns) {
			return 0, err
		}
		_, score := c.header(lines)
		if score > best {
			delimiter, best = candidate, score
		}
	}
	if best == 0 {
		return 0, errNoHeader
	}
	return delimiter, nil
}

// splitLines returns the first lines, or all if most is negative. With an error, it returns those before it.
func splitLines(text string, delimiter rune, lenient bool, most int) ([]line, error) {
	guard := &widthGuard{text: strings.NewReader(text), delimiter: []byte{byte(delimiter)}}
	r := csv.NewReader(guard)
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace = delimiter, -1, lenient, delimiter != '\t'
	r.ReuseRecord = true

	var g grid
	for len(g.lines) != most {
		guard.seen = 0
		start := r.InputOffset()
		cells, err := r.Read()
		switch {
		case errors.Is(err, io.EOF):
			return g.lines, nil
		case guard.seen > maxRowDelimiters:
			return g.lines, fmt.Errorf("line %d: %w", 1+strings.Count(text[:start], "\n"), errTooManyColumns)
		case err != nil:
			return g.lines, err
		}
		number, _ := r.FieldPos(0)
		// A stray quote swallows whole rows, and with them as many separators as they have.
		swallows := func(cell string) bool {
			breaks := strings.Count(cell, "\n")
			return breaks > 0 && (lenient || strings.Count(cell, string(delimiter)) == breaks*(len(cells)-1))
		}
		if most < 0 && slices.ContainsFunc(cells, swallows) {
			return g.lines, fmt.Errorf("line %d has a cell that runs on into the next; check the quotes there", number)
		}
		err = g.add(number, cells)
		if err != nil {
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
