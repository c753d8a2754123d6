package importer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type instance = musterv1.Instance

// A field is a part of a record as one cell of text.
type field struct {
	name string
	path string // in the API
	// headings are what else a column of it may be called, best first, as squeeze gives them.
	headings string
	get      func(*instance) string
	// set adds to a list, and replaces anything else.
	set  func(*instance, string) error
	list bool
}

func text(name, path, headings string, of func(*instance) *string) field {
	return field{name, path, headings, func(in *instance) string { return *of(in) }, func(in *instance, v string) error { *of(in) = v; return nil }, false}
}

func list(name, path, headings string, get func(*instance) []string, add func(*instance, string) error) field {
	return field{name, path, headings, func(in *instance) string { return strings.Join(get(in), " ") }, func(in *instance, cell string) error {
		for item := range strings.FieldsFuncSeq(cell, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;|", r) }) {
			if err := add(in, item); err != nil {
				return err
			}
		}
		return nil
	}, true}
}

func addresses(name, kind, headings string) field {
	return list(name, "addresses", headings, func(in *instance) (all []string) {
		for _, a := range in.Addresses {
			if a.Type == kind {
				all = append(all, a.Address)
			}
		}
		return all
	}, func(in *instance, item string) error {
		in.Addresses = append(in.Addresses, &musterv1.Address{Type: kind, Address: item})
		return nil
	})
}

func hardware(in *instance) *musterv1.Hardware {
	if in.Hardware == nil {
		in.Hardware = new(musterv1.Hardware)
	}
	return in.Hardware
}

func bmc(in *instance) *musterv1.Bmc {
	if in.Bmc == nil {
		in.Bmc = new(musterv1.Bmc)
	}
	return in.Bmc
}

// fields are in the order of an export's columns.
var fields = []field{
	text("name", "name", "hostname nodename servername devicename machinename computername host node server device machine fqdn", func(in *instance) *string { return &in.Name }),
	text("id", "id", "", func(in *instance) *string { return &in.Id }),
	list("aliases", "aliases", "alias", func(in *instance) []string { return in.Aliases }, func(in *instance, v string) error { in.Aliases = append(in.Aliases, v); return nil }),
	text("cluster", "cluster", "", func(in *instance) *string { return &in.Cluster }),
	text("region", "region", "", func(in *instance) *string { return &in.Region }),
	text("zone", "zone", "availabilityzone az", func(in *instance) *string { return &in.Zone }),
	text("rack", "rack", "rackname", func(in *instance) *string { return &in.Rack }),
	text("instanceType", "instanceType", "model devicetype machinetype", func(in *instance) *string { return &in.InstanceType }),
	addresses("ip", "InternalIP", "internalip ipaddress ipaddresses ipaddr ips privateip primaryip ipv4 ipv4address primaryip4 primaryipv4 ipv6 ipv6address primaryip6 primaryipv6 addresses"),
	addresses("externalIp", "ExternalIP", "publicip"),
	addresses("internalDns", "InternalDNS", ""),
	addresses("externalDns", "ExternalDNS", ""),
	addresses("hostnameAddress", "Hostname", ""),
	text("systemUuid", "hardware.systemUuid", "uuid smbiosuuid biosuuid productuuid hardwaresystemuuid", func(in *instance) *string { return &hardware(in).SystemUuid }),
	text("serial", "hardware.serial", "serialnumber serialno servicetag sn hardwareserial", func(in *instance) *string { return &hardware(in).Serial }),
	list("macs", "hardware.macs", "mac macaddress macaddresses macaddr hardwaremacs", func(in *instance) []string { return in.Hardware.GetMacs() },
		func(in *instance, v string) error { hardware(in).Macs = append(hardware(in).Macs, v); return nil }),
	list("labels", "labels", "", labelItems, addLabel),
	list("taints", "taints", "", taintItems, addTaint),
	text("providerId", "providerId", "", func(in *instance) *string { return &in.ProviderId }),
	text("bmc", "bmc.url", "bmcurl bmcip bmcaddress oobip ipmiip idracip iloip", func(in *instance) *string { return &bmc(in).Url }),
	text("bmcCredentials", "bmc.credentials", "", func(in *instance) *string { return &bmc(in).Credentials }),
	text("bootProfile", "bootProfile", "", func(in *instance) *string { return &in.BootProfile }),
	text("source", "source", "", func(in *instance) *string { return &in.Source }),
	// It is read only so that an exported retired machine is not created as an active one.
	{name: "state", path: "state", get: func(in *instance) string { return in.State.String() }, set: func(in *instance, v string) error {
		in.State = musterv1.Instance_State(musterv1.Instance_State_value[strings.ToUpper(v)])
		return nil
	}},
}

func labelItems(in *instance) (all []string) {
	for _, key := range slices.Sorted(maps.Keys(in.Labels)) {
		all = append(all, key+"="+in.Labels[key])
	}
	return all
}

func addLabel(in *instance, item string) error {
	key, value, ok := strings.Cut(item, "=")
	if !ok {
		return fmt.Errorf("%s is not KEY=VALUE", refusal.Quote(item))
	}
	if in.Labels == nil {
		in.Labels = map[string]string{}
	}
	in.Labels[key] = value
	return nil
}

func taintItems(in *instance) (all []string) {
	for _, t := range in.Taints {
		all = append(all, strings.TrimSuffix(t.Key+"="+t.Value, "=")+":"+t.Effect)
	}
	return all
}

func addTaint(in *instance, item string) error {
	pair, effect, _ := strings.Cut(item, ":")
	key, value, _ := strings.Cut(pair, "=")
	in.Taints = append(in.Taints, &musterv1.Taint{Key: key, Value: value, Effect: effect})
	return nil
}

var secretHeading = regexp.MustCompile(`(?i)pass|pwd|secret|token|kennwort|private.?key`)

// squeeze makes "IP Address", "ip_address" and "ipAddress" one.
func squeeze(heading string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsNumber(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

// fieldNamed returns the field that a heading or option means, and how good a
// name that is for it: 0 is its own. labels.KEY is one label.
func fieldNamed(heading string) (_ field, rank int, ok bool) {
	if prefix, key, _ := strings.Cut(strings.TrimSpace(heading), "."); key != "" && strings.EqualFold(prefix, "labels") {
		return field{name: "labels." + key, path: "labels", get: func(in *instance) string { return in.Labels[key] },
			set: func(in *instance, v string) error { return addLabel(in, key+"="+v) }}, 0, true
	}
	known, ok := knownHeadings[squeeze(heading)]
	return known.field, known.rank, ok
}

type rankedField struct {
	field field
	rank  int
}

// knownHeadings has every field under each of its names.
var knownHeadings = func() map[string]rankedField {
	known := map[string]rankedField{}
	for _, f := range fields {
		for rank, heading := range strings.Fields(strings.ToLower(f.name) + " " + f.headings) {
			known[heading] = rankedField{f, rank}
		}
	}
	return known
}()
