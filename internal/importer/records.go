package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/apijson"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// readTrees reads JSON or YAML from Ansible, kubectl, NetBox or muster.
func (r *reader) readTrees(ctx context.Context, documents []any, text string) (*sheet, error) {
	if len(documents) == 1 && isAnsible(documents[0]) {
		if hasKey(documents[0], "_meta") {
			return readAnsible(documents[0])
		}
		return r.runAnsible(ctx, "yaml", text)
	}

	var all []any
	nodes := false
	for _, document := range documents {
		list, err := machinesOf(document)
		if err != nil {
			return nil, err
		}
		all = append(all, list...)
		nodes = nodes || hasKey(document, "kind")
	}

	var s *sheet
	var whyPartial string
	var err error
	switch {
	case nodes || slices.ContainsFunc(all, func(tree any) bool { return hasKey(tree, "kind") }):
		whyPartial = whyPartialNodes(documents)
		s, err = readNodes(all)
	case slices.ContainsFunc(all, func(tree any) bool { return hasKey(tree, "device_type") }):
		whyPartial = whyPartialNetBox(documents, all)
		s, err = readNetBox(all)
	case slices.ContainsFunc(documents, func(tree any) bool { return hasKey(tree, "results") }) && len(all) > 0:
		err = errors.New("it is a NetBox list, but not of devices; fetch /api/dcim/devices/ without brief=1")
	default:
		whyPartial = whyPartialRecords(documents, all)
		s = readRecords(all)
	}
	if err == nil && whyPartial != "" {
		s.partial = true
		s.notes = append(s.notes, "warning: nothing is pruned, because "+whyPartial)
	}
	return s, err
}

// machinesOf returns the machines that a document lists, or else the document itself.
func machinesOf(document any) ([]any, error) {
	list, isList := document.([]any)
	for _, key := range []string{"instances", "results", "items"} {
		if !hasKey(document, key) {
			continue
		}
		list, isList = items(at(document, key)), true
		if list == nil && at(document, key) != nil {
			return nil, fmt.Errorf("its %s must be a list", key)
		}
	}
	if !isList {
		return []any{document}, nil
	}
	return list, nil
}

// readRecords reads muster's own records.
func readRecords(all []any) *sheet {
	s := &sheet{format: "muster's records", columns: exportHeader()}
	for i, tree := range all {
		e := newEntry(fmt.Sprint("record ", i+1))
		for j, address := range items(at(tree, "addresses")) {
			if bare, ok := address.(string); ok {
				items(at(tree, "addresses"))[j] = map[string]any{"address": bare}
			}
		}
		data, _ := json.Marshal(tree) // it holds only what JSON can
		if err := apijson.Unmarshal(data, e.Instance); err != nil {
			e.Problems = strings.Split(strings.TrimPrefix(err.Error(), "body: "), "\n")
			// The id and the name are enough to keep its record from being pruned.
			e.Instance = &musterv1.Instance{Id: textAt(tree, "id"), Name: textAt(tree, "name")}
		}
		s.addRecord(e)
	}
	return s
}

// addRecord adds an entry that is a record already. It gets the cells of an export, for --where and --map.
func (s *sheet) addRecord(e entry) {
	// The daemon remembers a digest of each row of its seed, and released versions gave such a row these two messages
	// even if they were empty. Without them, an upgrade would register purged machines again.
	e.Instance.Hardware = cmp.Or(e.Instance.Hardware, new(musterv1.Hardware))
	e.Instance.Bmc = cmp.Or(e.Instance.Bmc, new(musterv1.Bmc))
	e.cells = exportCells(e.Instance)
	s.entries = append(s.entries, e)
}
