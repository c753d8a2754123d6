package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cores"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Some cells of a table are valid, but probably not what anybody meant. The daemon refuses their rows, unless the record
// agrees already. An apostrophe before a cell says that it is meant.

func (e entry) addDoubt(field, format string, args ...any) {
	e.Doubts = append(e.Doubts, &musterv1.ImportRow_Doubt{Field: field, Problem: fmt.Sprintf(format, args...)})
}

// datePattern has the forms in which spreadsheets show a date. A month comes first only with a capital, since mar-01 may
// be in Marseille.
const datePattern = `^(\d\d?[-/. ] ?(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|` +
	`mär|mrz|mai|okt|dez|ene|abr|ago|dic|janv|févr|mars|avr|juin|juil|août|sept|déc)\.?([-/ ]\d{2,4})?|` +
	`(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[- ]\d\d?|` +
	`\d\d?/\d\d?/\d{2,4}|\d\d?\.\d\d?\.(19|20)\d\d|(19|20)\d\d[-/]\d\d?[-/]\d\d?)([ T]\d\d?:\d\d.*)?$`

// alterations are what spreadsheets and scripts make of a value.
var alterations = []struct {
	pattern *regexp.Regexp
	cause   string
	// anyField is false if a label or a variable may well have such a value.
	anyField bool
}{
	{regexp.MustCompile(`^(nan|NaN|NaT|<NA>)$`), "a script's word for a blank", true},
	{regexp.MustCompile(`^(None|undefined)$`), "a script's word for a blank", false},
	{regexp.MustCompile(`^\d+[.,]0+$`), "a whole number to which a spreadsheet has added decimals", false},
	{regexp.MustCompile(datePattern), "a date that a spreadsheet has made of a value such as 1-2", false},
}

// identifiers are the fields whose values are names, and never measures or dates.
var identifiers = []string{"name", "aliases", "cluster", "region", "zone", "rack", "instanceType", "serial", "bootProfile", "pool"}

// alterationOf says what has probably become of a cell, or returns "".
func alterationOf(f *fields.Field, cell string) string {
	if f.FreeText || cell == "" {
		return ""
	}
	for _, a := range alterations {
		if (a.anyField || slices.Contains(identifiers, f.Column)) && a.pattern.MatchString(cell) {
			return a.cause
		}
	}
	return ""
}

func (s *sheet) doubtAlteredValues(taken []entry, column int) {
	f := s.fieldOf[column]
	for _, part := range s.partsOf(column) {
		cores.ForEach(taken, func(e entry) {
			cell := strings.TrimSpace(e.cell(part))
			if cause := alterationOf(f, cell); cause != "" {
				e.addDoubt(f.Column, "%s: %s looks like %s; enter the real value as text, or if this is it, write '%[2]s",
					s.columns[part], cell, cause)
			}
		})
	}
}

var digits = regexp.MustCompile(`\d+`)

// doubtTitles looks for a section's title, such as "Workers": a row that says less than the others, and whose name
// is not formed like theirs.
func (s *sheet) doubtTitles(taken []entry, nameColumn int) {
	isIdentified := func(e entry) bool { return len(e.Instance.Addresses) > 0 || proto.Size(e.Instance.Hardware) > 0 }
	hasOnlyName := func(e entry) bool {
		// A title that is merged across a workbook's columns gives each of them its text.
		return !slices.ContainsFunc(e.cells, func(cell string) bool { return cleanCell(cell) != "" && cell != e.cell(nameColumn) })
	}
	someAreIdentified := slices.ContainsFunc(taken, isIdentified)
	var machines, others []entry
	for _, e := range taken {
		if hasOnlyName(e) || someAreIdentified && !isIdentified(e) {
			others = append(others, e)
		} else {
			machines = append(machines, e)
		}
	}
	if len(others) == 0 || len(machines) == 0 {
		return
	}

	formOf := func(e entry) string { return digits.ReplaceAllString(strings.ToLower(e.Instance.Name), "0") }
	forms, allAreNumbered := map[string]bool{}, true
	for _, e := range machines {
		forms[formOf(e)] = true
		allAreNumbered = allAreNumbered && digits.MatchString(e.Instance.Name)
	}
	var unsure []string
	for _, e := range others {
		switch name := strings.TrimSpace(e.cell(nameColumn)); {
		case e.Instance.Name == "" || forms[formOf(e)] || strings.HasPrefix(name, "'"):
		case hasOnlyName(e) || allAreNumbered && !digits.MatchString(name):
			e.addDoubt("", "%s looks like the title of a section, since it has no address, serial or MAC; "+
				"remove the row, or if it is a machine, put an apostrophe before its name", refusal.Quote(name))
		default:
			unsure = append(unsure, fmt.Sprintf("%s (%s)", refusal.Quote(name), e.Location))
		}
	}
	if len(unsure) > 0 {
		s.warn("no address, serial or MAC is given for %s; if that is the title of a section, remove it", words.FirstN(unsure))
	}
}
