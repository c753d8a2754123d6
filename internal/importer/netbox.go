package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/fields"
)

// readNetBox reads devices by their display names, which is how NetBox's CSV has them.
func readNetBox(devices []any) (*sheet, error) {
	var rows []map[string]string
	for _, device := range devices {
		row := map[string]string{}
		for key, value := range members(device) {
			row[key] = displayName(value)
		}
		for key, value := range members(at(device, "custom_fields")) {
			row["cf_"+key] = displayName(value)
		}
		row["role"] = cmp.Or(row["role"], row["device_role"])
		row["manufacturer"] = displayName(at(device, "device_type", "manufacturer"))
		rows = append(rows, row)
	}
	location := func(i int) string { return fmt.Sprint("device ", i+1) }
	s, err := sheetOf("NetBox's devices", rows, location, map[string]string{
		"name": "name", "serial": "serial", "rack": "rack", "device_type": "instanceType", "oob_ip": "bmc",
		"primary_ip": "ip", "primary_ip4": "ip", "primary_ip6": "ip",
	})
	if err != nil {
		return nil, err
	}
	for i, e := range s.entries {
		if strings.TrimSpace(rows[i]["name"]) == "" {
			s.skipUnnamed(e)
		}
	}
	return s, nil
}

// displayName returns the text by which NetBox shows a value, which may be an object or a list.
func displayName(value any) string {
	var parts []string
	for _, element := range items(value) {
		parts = append(parts, displayName(element))
	}
	return cmp.Or(textAt(value), textAt(value, "address"), textAt(value, "model"),
		textAt(value, "name"), textAt(value, "label"), strings.Join(parts, ","))
}

// skipUnnamed is for NetBox, where a device without a name is usually a shelf or a patch panel.
func (s *sheet) skipUnnamed(e entry) {
	e.Filtered = true
	s.notes = append(s.notes, "warning: "+e.Location+" has no name, and is left out")
}

// sheetOf makes a sheet from rows of named values. fieldNames has the field that a name is read into.
// Such a name gets no column if it is empty in every row.
func sheetOf(format string, rows []map[string]string, location func(int) string, fieldNames map[string]string) (
	*sheet, error,
) {
	s := &sheet{format: format, tabular: true, fieldOf: map[int]*fields.Field{}}
	names := map[string]bool{}
	for _, row := range rows {
		for name, value := range row {
			if value != "" || fieldNames[name] == "" {
				names[name] = true
			}
		}
	}
	if len(names)*len(rows) > maxCells {
		return nil, errTooManyCells
	}
	s.columns = slices.Sorted(maps.Keys(names))
	for i, name := range s.columns {
		if f, _ := fieldNamed(fieldNames[name]); f != nil {
			s.fieldOf[i] = f
		}
	}
	for i, row := range rows {
		cells := make([]string, len(s.columns))
		for j, name := range s.columns {
			cells[j] = row[name]
		}
		s.entries = append(s.entries, newEntry(location(i), cells...))
	}
	return s, nil
}
