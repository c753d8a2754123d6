package importer

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// isRecords reports whether at least half of the keys are a record's. A few misspelt ones are then reported one by one.
func isRecords(_ *reader, in *input) bool {
	record, known, unknown := new(musterv1.Instance).ProtoReflect().Descriptor(), 0, 0
	for _, machine := range in.machines {
		for key, value := range members(machine) {
			switch {
			case apijson.Field(record, key) != nil:
				known++
			case len(in.machines) == 1 && isListOfMappings(value): // another program's machines
				return false
			default:
				unknown++
			}
		}
	}
	return known >= unknown || someHave(in.documents, "instances")
}

// placeInJSON begins an error about the JSON that readRecords has made, which is no place in the user's file.
var placeInJSON = regexp.MustCompile(`^body: (\(line \d+:\d+\): )?`)

// readRecords reads muster's own records.
func readRecords(_ *reader, in *input) (*sheet, error) {
	s := &sheet{format: "muster's records", columns: exportHeader()}
	for i, tree := range in.machines {
		e := newEntry(in.locate(tree, fmt.Sprint("record ", i+1)))
		for j, address := range items(at(tree, "addresses")) {
			if bare, ok := address.(string); ok {
				items(at(tree, "addresses"))[j] = map[string]any{"address": bare}
			}
		}
		for _, f := range fields.All { // the tree has their numbers and booleans as text
			path := strings.Split(f.Path, ".")
			if last := len(path) - 1; f.OutputOnly && members(at(tree, path...)) != nil {
				members(at(tree, path[:last]...))[path[last]] = nil
			}
		}
		restoreBooleans(members(at(tree, "maintenance", "drain")))
		data, _ := json.Marshal(tree) // it holds only what JSON can
		if err := apijson.Unmarshal(data, e.Instance); err != nil {
			e.Problems = strings.Split(placeInJSON.ReplaceAllString(err.Error(), ""), "\n")
			// The id and the name are enough to keep its record from being pruned.
			e.Instance = &musterv1.Instance{Id: textAt(tree, "id"), Name: textAt(tree, "name")}
		}
		s.addRecord(e)
	}
	s.mayBePartial(whyPartialRecords(in.documents, in.machines))
	// An export may leave out a field that is empty, but it speaks for every field.
	exported := isExport(in.machines)
	s.findRecordFields(func(f *fields.Field) bool {
		return exported || f.Column == f.Path && someHave(in.machines, f.Path)
	})
	return s, nil
}

// restoreBooleans is for a message that has only booleans. Any other text stays, and is then refused.
func restoreBooleans(message map[string]any) {
	for key, value := range message {
		if value == "true" || value == "false" {
			message[key] = value == "true"
		}
	}
}

// findRecordFields notes the fields for which some record has a value, and those that the format has anyway.
func (s *sheet) findRecordFields(hasAnyway func(*fields.Field) bool) {
	for i, f := range fields.Columns {
		if hasAnyway(f) || slices.ContainsFunc(s.entries, func(e entry) bool { return e.cell(i) != "" }) {
			s.recordFields = append(s.recordFields, f)
		}
	}
}

// addRecord adds an entry that is a record already. It gets the cells of an export, for --where and --map.
func (s *sheet) addRecord(e entry) {
	e.cells = exportCells(e.Instance)
	s.entries = append(s.entries, e)
}
