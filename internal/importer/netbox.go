package importer

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

func isNetBox(_ *reader, in *input) bool {
	return hasNetBoxMachines(in) || someHave(in.documents, "results") && len(in.machines) > 0
}

func hasNetBoxMachines(in *input) bool {
	return someHave(in.machines, "device_type") || someHave(in.machines, "vcpus")
}

// readNetBox reads devices and virtual machines by their display names, which is how NetBox's CSV has them.
func readNetBox(_ *reader, in *input) (*sheet, error) {
	if !hasNetBoxMachines(in) && len(in.machines) > 0 {
		return nil, errors.New("it is a NetBox list, but not of devices or virtual machines; " +
			"fetch /api/dcim/devices/ or /api/virtualization/virtual-machines/ without brief=1")
	}
	devices, noun := in.machines, "device"
	if !someHave(devices, "device_type") {
		noun = "virtual machine"
	}
	var rows []SourceRow
	for i, device := range devices {
		row := map[string]string{}
		for key, value := range members(device) {
			row[key] = displayName(value)
		}
		for key, value := range members(at(device, "custom_fields")) {
			row["cf_"+key] = displayName(value)
		}
		delete(row, "config_context") // these two often hold secrets
		delete(row, "local_context_data")
		row["role"] = cmp.Or(row["role"], row["device_role"])
		row["manufacturer"] = displayName(at(device, "device_type", "manufacturer"))
		rows = append(rows, SourceRow{in.locate(device, fmt.Sprint(noun, " ", i+1)), row})
	}
	s, err := sheetOf("NetBox's "+noun+"s", rows, map[string]string{
		"name": "name", "serial": "serial", "rack": "rack", "device_type": "instanceType", "oob_ip": "bmc",
		"primary_ip": "ip", "primary_ip4": "ip", "primary_ip6": "ip",
	})
	if err != nil {
		return nil, err
	}
	for i := range s.entries {
		if strings.TrimSpace(rows[i].Cells["name"]) == "" {
			s.entries[i].skipUnnamed()
		}
	}
	s.mayBePartial(whyPartialNetBox(in.documents, devices))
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
func (e *entry) skipUnnamed() { e.Filtered, e.warning = true, "a device without a name is left out" }
