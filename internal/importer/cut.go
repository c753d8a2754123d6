package importer

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// A copy that fails, or a disk that fills, leaves the start of a file. JSON and workbooks then do not parse, and an
// export marks its end. Any other text gives only one sign, a last line without a line end, and some programs save a
// whole file that way too. So the daemon is told, and takes from such a row only what a cut cannot have caused.

const (
	noLineEnd = "its last line has no line end; if the file is whole, add one"
	shortRow  = "the file may be cut, because this row is short and has no line end; if the file is whole, add one"
)

// endsWithinLine reports whether the text stops in a line that says something.
func (in *input) endsWithinLine() bool {
	return strings.Trim(in.text[strings.LastIndexByte(in.text, '\n')+1:], " \t,;|`") != ""
}

// checkYAMLExport comes before parsing, which a cut may or may not upset.
func (in *input) checkYAMLExport() error {
	if strings.HasPrefix(in.text, YAMLExportStart) && !strings.Contains(in.text, "\ntotalSize:") {
		return errors.New("this export is cut, because it does not end with its totalSize; copy or export it again")
	}
	return nil
}

// checkEnd marks the entries that a cut may have changed, or refuses a file that is certainly cut.
func (s *sheet) checkEnd(in *input) error {
	switch {
	case len(s.entries) == 0 || isWorkbook(nil, in):
		return nil
	case s.typedByPeople:
		s.checkEndOfTable(in)
		return nil
	case in.isJSON:
		isWhole := strings.HasSuffix(in.text, "\n") && strings.HasSuffix(strings.TrimRight(in.text, "\n"), "}")
		if !isWhole && isStored(in.documents[0]) && isExport(in.machines) { // it is an export in JSON Lines
			s.lacksEnd("this export lacks its last record; if you have removed that, put a line end right after the last }")
		}
		return nil
	default:
		return s.checkEndOfLines(in)
	}
}

func (s *sheet) checkEndOfTable(in *input) {
	if column := slices.IndexFunc(s.columns, isLastRowHeading); column >= 0 && s.isMusterExport() {
		isLast := func(e entry) bool { return strings.EqualFold(cleanCell(e.cell(column)), "yes") }
		if slices.ContainsFunc(s.entries, isLast) {
			return
		}
		s.lacksEnd("this export lacks its last row; if you have removed that, put yes in the column " + lastRowColumn + " of another")
	}
	if !in.endsWithinLine() {
		return
	}
	last := s.entries[len(s.entries)-1]
	isShort := !isBlank(s.columns[min(last.width, len(s.columns)):])
	if isShort && !last.Filtered {
		last.addProblem(shortRow)
	}
	if isShort || !strings.HasSuffix(in.text, `"`) {
		last.MayBeCut = noLineEnd
	}
}

// checkEndOfLines is for YAML and INI.
func (s *sheet) checkEndOfLines(in *input) error {
	last := append([]any{nil}, in.documents...)[len(in.documents)]
	why := ""
	switch {
	case hasKey(last, "items") && hasKey(last, "apiVersion") && textAt(last, "kind") == "": // kubectl prints that after the items
		return errors.New("it may be cut, because its list of items has no kind; run kubectl again, or add the line kind: List")
	case hasKey(last, "instances") && !hasKey(last, "totalSize") && slices.ContainsFunc(in.machines, isStored):
		why = "it lacks the totalSize with which muster ends a list; if the file is whole, add that line"
	case hasKey(last, "totalSize"):
	case in.endsWithinLine() && !strings.HasSuffix(in.text, "}") && !strings.HasSuffix(in.text, "]"):
		why = noLineEnd
	}
	if n := len(s.entries); why == noLineEnd && n > 1 && !s.scattered && countValues(in.machines[n-1]) < countValues(in.machines[n-2]) {
		s.entries[n-1].addProblem(shortRow)
	}
	affected := s.entries[len(s.entries)-1:]
	if s.scattered {
		affected = s.entries
	}
	for _, e := range affected {
		e.MayBeCut = why
	}
	return nil
}

func countValues(tree any) (count int) {
	for _, child := range append(slices.Collect(maps.Values(members(tree))), items(tree)...) {
		count += countValues(child)
	}
	if textAt(tree) != "" {
		count++
	}
	return count
}

// lacksEnd notes that rows may be missing after the last entry, which is itself whole.
func (s *sheet) lacksEnd(why string) {
	s.missingEnd = why
	s.warn("the file may be cut: %s", why)
}

// How each kind of export shows that it is whole. No mark adds a row or a record, so other programs read past them.
const (
	// lastRowColumn ends a CSV export's header. It is yes in the last row, and no in the others.
	lastRowColumn = "lastRow"
	// YAMLExportStart is the first line of a YAML export.
	YAMLExportStart = "# A muster export. It is whole if it ends with totalSize.\n"
	// MoreJSONLines ends each line of JSON Lines but the last.
	MoreJSONLines = " \n"
)

func isLastRowHeading(heading string) bool { return foldHeading(heading) == foldHeading(lastRowColumn) }
