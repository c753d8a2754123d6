package importer

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// readTinkerbell reads Hardware, with the BMC of its Machine if that is in the same file.
func readTinkerbell(_ *reader, in *input) (*sheet, error) {
	all, machines := objectsOfKind(in, "Hardware"), objectsByName(in, "Machine")
	var rows []SourceRow
	for i, hardware := range all {
		if version := textAt(hardware, "apiVersion"); version != "" && !strings.HasSuffix(version, "/v1alpha1") {
			return nil, fmt.Errorf("it has Hardware of the version %s, and muster reads only Tinkerbell's v1alpha1", refusal.Quote(version))
		}
		row, spec := objectRow(hardware), at(hardware, "spec")
		var ips, macs []string
		name := textAt(spec, "metadata", "instance", "hostname")
		for _, nic := range items(at(spec, "interfaces")) {
			name = cmp.Or(name, textAt(nic, "dhcp", "hostname"))
			ips, macs = append(ips, textAt(nic, "dhcp", "ip", "address")), append(macs, textAt(nic, "dhcp", "mac"))
		}
		row["metadata.name"] = textAt(hardware, "metadata", "name")
		row["hostname"], row["ip"], row["macs"] = cmp.Or(name, row["metadata.name"]), joinDistinct(ips), joinDistinct(macs)
		row["serialNumber"] = textAt(hardware, "status", "attributes", "outOfBand", "product", "serialNumber")
		row["facility_code"] = textAt(spec, "metadata", "facility", "facility_code")
		row["plan_slug"] = textAt(spec, "metadata", "facility", "plan_slug")
		row["bmc"] = textAt(machines[row["namespace"]+"/"+textAt(spec, "bmcRef", "name")], "spec", "connection", "host")
		if strings.Contains(row["bmc"], "@") { // it has a password in it
			row["bmc"] = ""
		}
		rows = append(rows, SourceRow{"Hardware " + cmp.Or(row["metadata.name"], fmt.Sprint(i+1)), row})
	}
	s, err := sheetOf("Tinkerbell's Hardware", rows, map[string]string{
		"hostname": "name", "ip": "ip", "macs": "macs", "serialNumber": "serial", "plan_slug": "instanceType", "bmc": "bmc",
	})
	if err == nil {
		s.blankIsUnknown = true
		s.mayBePartial(whyPartialObjects(in.documents))
	}
	return s, err
}
