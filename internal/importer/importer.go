// Package importer reads the inventories that people already have, and writes
// muster's own. It only takes files apart: the daemon judges the values, and
// decides which record each row is.
//
// Every format becomes a sheet of entries with named cells, so that picking rows
// and columns works alike for all. A silent misread is the worst fault here.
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

// Options are the user's say in how a file is read. Each entry is as it was typed.
type Options struct {
	Map   []string // FIELD=COLUMN
	Set   []string // FIELD=VALUE, for rows that lack the field
	Where []string // COLUMN=VALUE or COLUMN!=VALUE
	Only  []string // FIELD
	// Path is the file, if it is one. Ansible finds variables beside it.
	Path string
}

// A File is what was made of an inventory.
type File struct {
	Rows []*musterv1.ImportRow
	// Only is Options.Only in the API's terms.
	Only []string
	// Partial means that the file may be a part of a longer listing, and must prune nothing.
	Partial bool
	// Report says how it was read, a line for each point.
	Report []string
}

// A sheet is a file in the form that all formats share.
type sheet struct {
	format  string
	columns []string
	entries []entry
	// reading is the field for each column that has one.
	reading map[int]*fields.Field
	// tabular sheets are reported column by column, and have no fields beyond their cells.
	tabular bool
	partial bool
	// retyped sheets have been through a program that reads 0123 as 83, and no as false.
	retyped bool
	notes   []string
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

func (e entry) problem(format string, args ...any) {
	e.Problems = append(e.Problems, fmt.Sprintf(format, args...))
}

// Read recognises a file's format by its content.
func Read(ctx context.Context, data []byte, options Options) (*File, error) {
	c, err := parseOptions(options)
	if err != nil {
		return nil, err
	}
	err = FileLimit.Check(int64(len(data)))
	if err != nil {
		return nil, err
	}
	s, err := c.recognise(ctx, data)
	if err != nil {
		return nil, err
	}
	return c.apply(s)
}

var (
	iniSection = regexp.MustCompile(`^\s*\[[\w.:-]+\]\s*([#;].*)?$`)
	iniHost    = regexp.MustCompile(`(?m)^\S+[ \t]+.*\bansible_\w+=`)
	yamlStart  = regexp.MustCompile(`\A(\s*#.*\n|\s*\n)*\s*(---|%YAML|- |-\n|[\[{]|["']?[\w.-]+["']?:\s)`)
	yamlKey    = regexp.MustCompile(`(?m)^[ -]*\w+:$`)
	jsonStart  = regexp.MustCompile(`\A\s*(\{|\[\s*[\]{])`)
)

func (c *choices) recognise(ctx context.Context, data []byte) (*sheet, error) {
	switch {
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return c.readWorkbook(data)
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

	var treeErr error
	start := text[:min(len(text), 64<<10)]
	switch {
	case jsonStart.MatchString(start):
		documents, err := parseJSON(text)
		if err != nil {
			return nil, err
		}
		return c.readTrees(ctx, documents, text)
	case hasINISection(text) || iniHost.MatchString(start):
		if s, err := c.readDelimited(text); err == nil && len(s.reading) > 1 { // a group called node is no header
			return s, nil
		}
		if longestINISection(text) > maxMachines {
			return nil, errTooManyMachines
		}
		return c.runAnsible(ctx, "ini", text)
	case yamlStart.MatchString(start):
		var documents []any
		if documents, treeErr = parseYAML(text); treeErr == nil && !isTitle(documents) {
			return c.readTrees(ctx, documents, text)
		}
	}
	// A title such as "Site: Frankfurt" looks like YAML, so this may be a table all the same.
	if treeErr != nil && !c.hasHeader(text) {
		return nil, treeErr
	}
	return c.readDelimited(text)
}

// hasHeader reports whether text that is not valid YAML has a table's header. A key such as "macs:" is none.
func (c *choices) hasHeader(text string) bool {
	_, err := c.findDelimiter(yamlKey.ReplaceAllString(text[:min(len(text), 1<<20)], ""))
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
