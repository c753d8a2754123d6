// Package importer reads the inventories that people already have, and writes muster's CSV export. It only takes
// files apart: the daemon checks the values, and decides which record each row belongs to.
//
// Every format is first read into a sheet, which has named columns and an entry for each machine. So --map, --where,
// --set and --only work in the same way for all formats. Where a file could be misread, it is refused.
package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/text/decode"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A File is the result of reading an inventory.
type File struct {
	Rows []*musterv1.ImportRow
	// Only has the API's paths of the fields to write. Empty means all.
	Only []string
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
	// tabular means that the entries have only cells. Otherwise they are records already, and the cells are a copy.
	tabular bool
	partial bool
	// fromAnsible means that the values may not be what was typed: Ansible reads 0123 as 83, and no as false.
	fromAnsible bool
	notes       []string
}

// An entry is one machine. Its cells line up with the sheet's columns, or end early.
type entry struct {
	*musterv1.ImportRow
	cells []string
	// width is how many cells its row in a table had, with the empty ones at the end.
	width int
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

// Read recognises a file's format by its content.
func Read(ctx context.Context, data []byte, options Options) (*File, error) {
	r, err := newReader(options)
	if err != nil {
		return nil, err
	}
	if err := FileLimit.Check(int64(len(data))); err != nil {
		return nil, err
	}
	s, err := r.readAnyFormat(ctx, data)
	if err != nil {
		return nil, err
	}
	return r.makeRows(s)
}

var (
	iniSection = regexp.MustCompile(`^\s*\[[\w.:-]+\]\s*([#;].*)?$`)
	iniHost    = regexp.MustCompile(`(?m)^\S+[ \t]+.*\bansible_\w+=`)
	yamlStart  = regexp.MustCompile(`\A(\s*#.*\n|\s*\n)*\s*(---|%YAML|- |-\n|[\[{]|["']?[\w.-]+["']?:\s)`)
	yamlKey    = regexp.MustCompile(`(?m)^[ -]*\w+:$`)
	jsonStart  = regexp.MustCompile(`\A\s*(\{|\[\s*[\]{])`)
)

func (r *reader) readAnyFormat(ctx context.Context, data []byte) (*sheet, error) {
	switch {
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return r.readWorkbook(data)
	case bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")):
		return nil, errors.New("it is an old or encrypted Excel file; save it as .xlsx or CSV, without a password")
	}
	text, err := plainText(data)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return &sheet{format: "an empty file"}, nil
	}

	start := text[:min(len(text), 64<<10)]
	switch {
	case jsonStart.MatchString(start):
		documents, err := parseJSON(text)
		if err != nil {
			return nil, err
		}
		return r.readTrees(ctx, documents, text)
	case hasINISection(text) || iniHost.MatchString(start):
		// It is a table only if it has two known columns, because a group such as [node] looks like one.
		s, err := r.readDelimited(text)
		if err == nil && len(s.fieldOf) > 1 {
			return s, nil
		}
		if longestINISection(text) > maxMachines {
			return nil, errTooManyMachines
		}
		return r.runAnsible(ctx, "ini", text)
	case strings.HasPrefix(start, "```") && !r.hasHeader(text):
		return nil, errors.New("it starts with ```, as a Markdown code block does; remove that line and the closing one")
	case yamlStart.MatchString(start):
		// A table with a title such as "Site: Frankfurt" starts like YAML too.
		documents, err := parseYAML(text)
		if err == nil && !isTitle(documents) {
			return r.readTrees(ctx, documents, text)
		}
		if err != nil && !r.hasHeader(text) {
			return nil, err
		}
	}
	return r.readDelimited(text)
}

// hasHeader reports whether text that is not valid YAML has a table's header. A key such as "macs:" does not count.
func (r *reader) hasHeader(text string) bool {
	_, err := r.findDelimiter(yamlKey.ReplaceAllString(text[:min(len(text), 1<<20)], ""))
	return err == nil
}

// isTitle reports whether YAML is just "Key: text", where the text may be a whole table.
func isTitle(documents []any) bool {
	top, _ := append(documents, nil)[0].(map[string]any)
	for key, value := range top {
		if _, isText := value.(string); isText && len(top) == 1 && !slices.Contains([]string{"name", "id"}, key) {
			return true
		}
	}
	return false
}

// plainText returns the text of a file with Unix line ends, and without the invisible characters that come with
// pasted cells.
func plainText(data []byte) (string, error) {
	text := strings.TrimRight(string(decode.Text(data, decode.Spreadsheet)), "\x00\x1a")
	if strings.ContainsRune(text, 0) {
		return "", errors.New("it is neither text nor an .xlsx file")
	}
	// Unlike a Replacer, ReplaceAll does not copy a text that needs no change.
	for _, pair := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}, {"\ufeff", ""}, {"\u200b", ""}} {
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return text, nil
}
