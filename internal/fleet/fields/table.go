package fields

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type record = musterv1.Instance

// All is the table. Its order is that of an export's columns and of a diff, so a new entry goes at the end.
var All = resolve([]*Field{
	{Path: "name", Column: "name", text: (*record).GetName,
		Headings: "hostname nodename servername devicename machinename computername host node server device machine fqdn " +
			"vm vmname virtualmachine guest instancename"},
	{Path: "id", Column: "id", text: (*record).GetId, diff: noDiff},
	{Path: "aliases", Column: "aliases", Headings: "alias", list: (*record).GetAliases,
		Flag: "alias", Usage: "other `names` that the Node may have"},
	{Path: "cluster", Column: "cluster", text: (*record).GetCluster,
		Flag: "cluster", Usage: "the cluster that may use the machine (default: any)"},
	{Path: "region", Column: "region", text: (*record).GetRegion,
		Flag: "region", Usage: "the Node's region"},
	{Path: "zone", Column: "zone", Headings: "availabilityzone az", text: (*record).GetZone,
		Flag: "zone", Usage: "the Node's zone"},
	{Path: "rack", Column: "rack", Headings: "rackname", text: (*record).GetRack,
		Flag: "rack", Usage: "the Node's rack"},
	{Path: "instanceType", Column: "instanceType", Headings: "model devicetype machinetype devicetypemodel",
		text: (*record).GetInstanceType, Flag: "instance-type", Usage: "the Node's instance type"},

	// A diff shows the addresses as one list. Each type has a column and a flag of its own.
	{Path: "addresses", diff: diffAddresses},
	addressesOfType("InternalIP", Field{Column: "ip", Flag: "ip", Usage: "internal IP `addresses`",
		Headings: "internalip ipaddress ipaddresses ipaddr ips privateip primaryip " +
			"ipv4 ipv4address primaryip4 primaryipv4 ipv6 ipv6address primaryip6 primaryipv6 addresses " +
			"primaryipaddress primaryipv4address primaryipv6address primaryip4host primaryip6host primaryip4address primaryip6address"}),
	addressesOfType("ExternalIP", Field{Column: "externalIp", Headings: "publicip",
		Flag: "external-ip", Usage: "external IP `addresses`"}),
	addressesOfType("InternalDNS", Field{Column: "internalDns", Flag: "internal-dns", Usage: "internal DNS `names`"}),
	addressesOfType("ExternalDNS", Field{Column: "externalDns", Flag: "external-dns", Usage: "external DNS `names`"}),
	addressesOfType("Hostname", Field{Column: "hostnameAddress"}),

	{Path: "hardware.systemUuid", Column: "systemUuid", Headings: "uuid smbiosuuid biosuuid productuuid hardwaresystemuuid",
		text: func(in *record) string { return in.Hardware.GetSystemUuid() },
		Flag: "uuid", Usage: "the SMBIOS system UUID"},
	{Path: "hardware.serial", Column: "serial", Headings: "serialnumber serialno servicetag sn hardwareserial",
		text: func(in *record) string { return in.Hardware.GetSerial() },
		Flag: "serial", Usage: "the serial number"},
	{Path: "hardware.macs", Column: "macs", Headings: "mac macaddress macaddresses macaddr hardwaremacs",
		list: func(in *record) []string { return in.Hardware.GetMacs() },
		Flag: "mac", Usage: "MAC `addresses`"},
	{Path: "labels", Column: "labels", list: labelItems, set: addLabel, setKey: addLabel, diff: diffLabels,
		Flag: "label", Usage: "`KEY=VALUE` sets a label, KEY- removes it"},
	{Path: "taints", Column: "taints", list: TaintTexts, set: addTaint, setKey: addTaintFlag,
		Flag: "taint", Usage: "`KEY[=VALUE]:EFFECT` sets a taint, KEY[:EFFECT]- removes it"},
	{Path: "providerId", Column: "providerId", text: (*record).GetProviderId,
		Flag: "provider-id", Usage: "the providerID that the Node already has (default muster://ID)"},
	{Path: "bmc.url", Column: "bmc", Headings: "bmcurl bmcip bmcaddress oobip ipmiip idracip iloip",
		text: func(in *record) string { return in.Bmc.GetUrl() },
		Flag: "bmc", Usage: "the management controller's `URL`"},
	// In a sheet that people keep, the column "BMC Credentials" holds the password itself.
	{Path: "bmc.credentials", Column: "bmcCredentials", OnlyFromExport: true,
		text: func(in *record) string { return in.Bmc.GetCredentials() },
		Flag: "bmc-credentials", Usage: "the `name` of its credentials"},
	{Path: "bootProfile", Column: "bootProfile", text: (*record).GetBootProfile,
		Flag: "boot-profile", Usage: "the boot profile's `name`"},
	{Path: "source", Column: "source", text: (*record).GetSource,
		Flag: "source", Usage: "the `name` of the import that manages the record"},
	// An import reads the state only so that it does not create a retired machine as an active one.
	{Path: "state", Column: "state", text: func(in *record) string { return in.State.String() }, set: setState},

	{Path: "notes", Column: "notes", FreeText: true, text: (*record).GetNotes,
		Flag: "notes", Usage: "free `text`, up to 4 KiB"},
	{Path: "rackUnit", Column: "rackUnit", OnlyFromExport: true, text: rackUnitText, set: setRackUnit,
		Flag: "rack-unit", Usage: "the machine's lowest `unit` in its rack"},
	{Path: "externalId", Column: "externalId", OnlyFromExport: true, text: (*record).GetExternalId,
		Flag: "external-id", Usage: "the machine's `id` in its source"},
	// It has no flag, because muster maintenance sets it.
	{Path: "maintenance", Column: "maintenance", OnlyFromExport: true, text: maintenanceText, set: setMaintenance},
	{Path: "pool", Column: "pool", OnlyFromExport: true, text: (*record).GetPool,
		Flag: "pool", Usage: "the `name` of the machine pool in which an autoscaler may switch it on and off"},
	{Path: "variables", Column: "variables", OnlyFromExport: true, text: variablesText, set: addVariables, setKey: addVariableFlag,
		diff: diffVariables, Flag: "variable", Usage: "`NAME=VALUE` sets a variable for boot templates, NAME- removes it"},
	{Path: "network.uplinks", Column: "uplinks", OnlyFromExport: true, list: func(in *record) []string { return in.Network.GetUplinks() },
		Flag: "uplink", Usage: "the `MACs` of the NICs that carry its addresses; several make a bond"},
	{Path: "network.bondMode", Column: "bondMode", OnlyFromExport: true, text: func(in *record) string { return in.Network.GetBondMode() },
		Flag: "bond-mode", Usage: "the bond's `mode`, such as 802.3ad (default active-backup)"},
	{Path: "bmc.bootMode", Column: "bootMode", OnlyFromExport: true, text: func(in *record) string { return in.Bmc.GetBootMode() },
		Flag: "boot-mode", Usage: "the `mode` of a network boot: uefi or legacy"},

	{Path: "hardware.facts", OutputOnly: true, diff: diffFacts},
	{Path: "maintenance.startTime", OutputOnly: true},
	{Path: "maintenance.actor", OutputOnly: true},
	{Path: "node", OutputOnly: true},
	{Path: "nodeStatus", OutputOnly: true},
	{Path: "poolStatus", OutputOnly: true},
	{Path: "install", OutputOnly: true},
	{Path: "warning", OutputOnly: true},
	{Path: "warnings", OutputOnly: true},
	{Path: "impact", OutputOnly: true},
	{Path: "sourceFields", OutputOnly: true},
	{Path: "power", OutputOnly: true, text: powerText},
	{Path: "etag", OutputOnly: true},
	{Path: "createTime", OutputOnly: true},
	{Path: "updateTime", OutputOnly: true},
	{Path: "retireTime", OutputOnly: true},
})

func setState(in *record, name string) error {
	in.State = musterv1.Instance_State(musterv1.Instance_State_value[strings.ToUpper(name)])
	return nil
}

func powerText(in *record) string {
	if in.Power == nil {
		return ""
	}
	return in.Power.State.String()
}

func rackUnitText(in *record) string {
	if in.RackUnit == 0 {
		return ""
	}
	return strconv.Itoa(int(in.RackUnit))
}

// setRackUnit also takes "U12", and "12.0" as NetBox writes it.
func setRackUnit(in *record, text string) error {
	digits := strings.TrimSuffix(strings.TrimPrefix(strings.ToUpper(text), "U"), ".0")
	unit, err := strconv.ParseInt(digits, 10, 32)
	if err != nil && text != "" {
		return fmt.Errorf("%s is not a rack unit; use a whole number, such as 12", refusal.Quote(text))
	}
	in.RackUnit = int32(unit)
	return nil
}

// Addresses returns a record's addresses of one type, such as InternalIP.
func Addresses(in *record, addressType string) (all []string) {
	for _, a := range in.Addresses {
		if a.Type == addressType {
			all = append(all, a.Address)
		}
	}
	return all
}

// addressesOfType completes the entry for one type of address.
func addressesOfType(addressType string, f Field) *Field {
	f.Path, f.diff = "addresses", noDiff
	f.list = func(in *record) []string { return Addresses(in, addressType) }
	f.set = func(in *record, address string) error {
		in.Addresses = append(in.Addresses, &musterv1.Address{Type: addressType, Address: address})
		return nil
	}
	return &f
}

func diffAddresses(a, b *record) (before, after string) { return addressesText(a), addressesText(b) }

func addressesText(in *record) string {
	var parts []string
	for _, a := range in.Addresses {
		if a.Type == "InternalIP" {
			parts = append(parts, a.Address)
		} else {
			parts = append(parts, a.Type+"="+a.Address)
		}
	}
	return strings.Join(parts, ",")
}
