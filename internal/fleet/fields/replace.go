package fields

import (
	"maps"
	"slices"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// neverCleared are the columns that say which machine a record is, or that an import sets in other ways.
// A Node cannot change its providerID, so clearing that would freeze the Node.
var neverCleared = []string{"name", "id", "state", "source", "providerId"}

// Clearable returns the field of a column that an import may clear, or nil.
// labels.PREFIX* means every label with that prefix, and ipv4 and ipv6 mean one family of ip.
func Clearable(column string) *Field {
	if column == "ipv4" || column == "ipv6" {
		both := Clearable("ip")
		one := *both
		one.list = func(in *record) []string {
			return slices.DeleteFunc(both.list(in), func(ip string) bool { return strings.Contains(ip, ":") != (column == "ipv6") })
		}
		return &one
	}
	if key, isLabel := strings.CutPrefix(column, "labels."); isLabel && key != "" {
		return Label(key)
	}
	if name, isVariable := strings.CutPrefix(column, "variables."); isVariable && name != "" {
		return Variable(name)
	}
	i := slices.IndexFunc(Columns, func(f *Field) bool { return f.Column == column })
	if i < 0 || slices.Contains(neverCleared, column) {
		return nil
	}
	return Columns[i]
}

// RemoveMissing removes from a record whatever of this field another one lacks. It leaves the order of the rest as it is.
func (f *Field) RemoveMissing(in, given *record) {
	switch {
	case f.Path == "labels":
		key, _ := strings.CutPrefix(strings.TrimPrefix(f.Column, "labels"), ".")
		prefix, isPrefix := strings.CutSuffix(key, "*")
		maps.DeleteFunc(in.Labels, func(own, _ string) bool {
			_, isGiven := given.Labels[own]
			return !isGiven && (own == key || (isPrefix || key == "") && strings.HasPrefix(own, prefix))
		})
	case f.Path == "variables":
		maps.DeleteFunc(in.Variables, func(name, _ string) bool {
			_, isGiven := given.Variables[name]
			return !isGiven && (f.Column == "variables" || f.Column == "variables."+name)
		})
	case f.Path == "addresses":
		in.Addresses = slices.DeleteFunc(in.Addresses, func(a *musterv1.Address) bool {
			return len(f.list(&record{Addresses: []*musterv1.Address{a}})) > 0 && !slices.Contains(f.list(given), a.Address)
		})
	case f.Cell(given) != "":
	case f.Path == "bmc.url": // its credentials are of no use without it
		in.Bmc = nil
	default:
		f.clear(in)
	}
}
