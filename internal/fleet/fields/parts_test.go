package fields_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func parse(t *testing.T, text string) *musterv1.Instance {
	return fleettest.Parse(t, new(musterv1.Instance), "{"+text+"}")
}

func TestMergeKeepsEachFamilyInItsPlaceUnlessItReorders(t *testing.T) {
	withIPs := func(ips string) *musterv1.Instance {
		in := new(musterv1.Instance)
		for ip := range strings.SplitSeq(ips, ",") {
			in.Addresses = append(in.Addresses, &musterv1.Address{Type: "InternalIP", Address: ip})
		}
		return in
	}
	for _, c := range []struct {
		promise, old, given string
		reorder             bool
		want                string
	}{
		{"the first family stays first", "2001:db8::1,192.0.2.1", "192.0.2.2,2001:db8::2", false, "2001:db8::2,192.0.2.2"},
		{"unless the order is given", "2001:db8::1,192.0.2.1", "192.0.2.2,2001:db8::2", true, "192.0.2.2,2001:db8::2"},
		{"one family alone does not move", "2001:db8::1,192.0.2.1", "192.0.2.2", true, "2001:db8::1,192.0.2.2"},
		{"a new family comes last", "2001:db8::1", "192.0.2.1", true, "2001:db8::1,192.0.2.1"},
		{"so does a further address", "192.0.2.1,2001:db8::1", "192.0.2.2,192.0.2.3", false, "192.0.2.2,2001:db8::1,192.0.2.3"},
		{"a family is replaced whole", "192.0.2.1,2001:db8::1,192.0.2.2", "192.0.2.2", false, "192.0.2.2,2001:db8::1"},
	} {
		old := withIPs(c.old)
		got := fleettest.AddressesText(fields.Merge(old, withIPs(c.given), c.reorder).Addresses)
		if after := fleettest.AddressesText(old.Addresses); got != c.want || after != c.old {
			t.Errorf("%s: got %s, want %s; the old record has %s", c.promise, got, c.want, after)
		}
	}
}

const manyParts = `'name':'n','zone':'z','hardware':{'serial':'S','macs':['m']},'bmc':{'url':'u','credentials':'c'},
	'labels':{'gpu':'','gpu-kind':'k','example.com/a':'1'},'variables':{'gpu':'1'},'maintenance':{'reason':'disk'},
	'taints':[{'key':'k','effect':'NoSchedule'},{'key':'k','effect':'NoExecute'},{'key':'kk','effect':'NoExecute'}],
	'addresses':[{'type':'InternalIP','address':'192.0.2.1'},{'type':'InternalIP','address':'2001:db8::1'},
		{'type':'ExternalIP','address':'203.0.113.1'},{'type':'Hostname','address':'n'}]`

func TestANameClearsItsPartsAndNoOthers(t *testing.T) {
	for name, want := range map[string]string{
		"zone":                 "zone",
		"serial":               "hardware.serial",
		"hardware.serial":      "hardware.serial",
		"hardware":             "hardware.macs hardware.serial",
		"bmc":                  "bmc.credentials bmc.url",
		"bmc.credentials":      "bmc.credentials",
		"labels.gpu":           "labels.gpu",
		"labels.gpu*":          "labels.gpu labels.gpu-kind",
		"labels.example.com/a": "labels.example.com/a",
		"variables":            "variables.gpu",
		"taints.k":             "taints.k:NoExecute taints.k:NoSchedule",
		"taints.k:noexecute":   "taints.k:NoExecute",
		"ip":                   "addresses.InternalIP.v4 addresses.InternalIP.v6",
		"ipv6":                 "addresses.InternalIP.v6",
		"hostnameAddress":      "addresses.Hostname",
		"maintenance":          "maintenance",
		"maintenance.reason":   "",
		"power.state":          "",
	} {
		selector, unknown := fields.Select([]string{name})
		in := parse(t, manyParts)
		lost := fields.Parts(in)
		fields.Remove(in, selector.Has)
		for part := range fields.Parts(in) {
			delete(lost, part)
		}
		if got := strings.Join(slices.Sorted(maps.Keys(lost)), " "); got != want || len(unknown) > 0 {
			t.Errorf("%s clears %q, want %q; unknown are %q", name, got, want, unknown)
		}
		if keepsReason := in.Maintenance.GetReason() != ""; keepsReason == strings.HasPrefix(name, "maintenance") {
			t.Errorf("%s leaves the maintenance %v", name, in.Maintenance)
		}
	}
}

func TestAMistypedNameIsReportedAndSelectsNothing(t *testing.T) {
	names := []string{"", "*", "zome", "zone.x", "labels.", "hardware.colour", "hardware.*", "label.a"}
	if selector, unknown := fields.Select(names); len(selector) > 0 || !slices.Equal(unknown, names) {
		t.Errorf("they select %q, and only %q are unknown", selector, unknown)
	}
}
