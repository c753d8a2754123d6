package importer

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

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

// exportHeader returns the names of an export's columns.
func exportHeader() (names []string) {
	for _, f := range fields.Columns {
		names = append(names, f.Column)
	}
	return names
}

// exportCells returns a record's text for each of those columns.
func exportCells(in *musterv1.Instance) []string {
	cells := make([]string, len(fields.Columns))
	for i, f := range fields.Columns {
		cells[i] = f.Cell(in)
	}
	return cells
}
