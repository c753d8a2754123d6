package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/text/words"
)

// readMetal3 reads BareMetalHosts, with their HardwareData if that is in the same file.
func readMetal3(_ *reader, in *input) (*sheet, error) {
	hosts, inspected := objectsOfKind(in, "BareMetalHost"), objectsByName(in, "HardwareData")
	var rows []SourceRow
	var otherBMCs []string
	for i, host := range hosts {
		row := objectRow(host)
		row["name"], row["state"] = textAt(host, "metadata", "name"), textAt(host, "status", "provisioning", "state")
		hardware := at(host, "status", "hardware")
		if data := at(inspected[row["namespace"]+"/"+row["name"]], "spec", "hardware"); data != nil {
			hardware = data
		}
		ips, macs := []string{}, []string{textAt(host, "spec", "bootMACAddress")}
		for _, nic := range items(at(hardware, "nics")) {
			ips, macs = append(ips, textAt(nic, "ip")), append(macs, textAt(nic, "mac"))
		}
		row["ip"], row["macs"] = joinDistinct(withoutLinkLocal(ips)), joinDistinct(macs)
		row["hostname"] = textAt(hardware, "hostname")
		row["serialNumber"] = textAt(hardware, "systemVendor", "serialNumber")
		row["productName"], _, _ = strings.Cut(textAt(hardware, "systemVendor", "productName"), " (") // Dell adds its SKU

		address := bmc.WithScheme(textAt(host, "spec", "bmc", "address"))
		if address != "" && !strings.Contains(address, "://") {
			address = "ipmi://" + address // as Metal3 reads a bare host
		}
		if known, _ := bmc.Identify(address); known != "" {
			row["bmc"] = address
		} else if address != "" {
			otherBMCs = append(otherBMCs, row["name"])
		}
		rows = append(rows, SourceRow{"BareMetalHost " + cmp.Or(row["name"], fmt.Sprint(i+1)), row})
	}

	s, err := sheetOf("Metal3's BareMetalHosts", rows, map[string]string{
		"name": "name", "ip": "ip", "macs": "macs", "serialNumber": "serial", "productName": "instanceType", "bmc": "bmc",
	})
	if err != nil {
		return nil, err
	}
	s.blankIsUnknown = true
	if len(otherBMCs) > 0 { // the address is not quoted, because it may have a password in it
		s.warn("the BMC of %s is left out, because its address is not a plain one of Redfish or IPMI", words.FirstN(otherBMCs))
	}
	if slices.ContainsFunc(rows, func(row SourceRow) bool { return row.Cells["ip"] != "" }) {
		s.warn("the addresses are from each host's inspection, and may be DHCP leases; --map ip= leaves them out")
	}
	s.mayBePartial(whyPartialObjects(in.documents))
	return s, nil
}
