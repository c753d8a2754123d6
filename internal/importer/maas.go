package importer

import (
	"cmp"
	"fmt"
	"slices"
)

func isMAAS(_ *reader, in *input) bool { return someHave(in.machines, "system_id") }

// readMAAS reads the list of machines. It copies only the values that it names, so no power parameter goes further.
func readMAAS(_ *reader, in *input) (*sheet, error) {
	var rows []SourceRow
	for i, machine := range in.machines {
		row := map[string]string{"zone": textAt(machine, "zone", "name"), "pool": textAt(machine, "pool", "name")}
		for _, key := range []string{"hostname", "fqdn", "system_id", "hardware_uuid", "status_name", "architecture", "description", "tag_names"} {
			row[key] = displayName(at(machine, key))
		}
		for _, key := range []string{"system_serial", "system_product", "system_vendor"} {
			if value := textAt(machine, "hardware_info", key); value != "Unknown" {
				row[key] = value
			}
		}
		if row["zone"] == "default" { // MAAS puts a machine there that has been given none
			row["zone"] = ""
		}
		row["ip_addresses"], row["macs"] = maasAddresses(machine)
		rows = append(rows, SourceRow{in.locate(machine, "machine "+cmp.Or(row["hostname"], fmt.Sprint(i+1))), row})
	}
	return sheetOf("MAAS's machines", rows, map[string]string{
		"hostname": "name", "ip_addresses": "ip", "macs": "macs", "hardware_uuid": "systemUuid",
		"system_serial": "serial", "system_product": "instanceType", "zone": "zone",
	})
}

// maasAddresses returns the cells of a machine's IPs and MACs, with those of its boot interface first.
func maasAddresses(machine any) (ipCell, macCell string) {
	var ips, macs []string
	for _, nic := range slices.Concat([]any{at(machine, "boot_interface")}, items(at(machine, "interface_set"))) {
		kind := textAt(nic, "type")
		if kind == "bridge" && len(items(at(nic, "parents"))) == 0 {
			continue // such as virbr0 or docker0, which has the same address on every host
		}
		if kind == "physical" {
			macs = append(macs, textAt(nic, "mac_address"))
		}
		for _, link := range items(at(nic, "links")) {
			ips = append(ips, textAt(link, "ip_address"))
		}
	}
	if !hasKey(machine, "interface_set") {
		return displayName(at(machine, "ip_addresses")), joinDistinct(macs)
	}
	return joinDistinct(withoutLinkLocal(ips)), joinDistinct(macs)
}
