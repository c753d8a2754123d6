package fields

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A part is the smallest piece of a record that a write sets or keeps. Its name is one of these:
//
//	zone, hardware.macs, maintenance            a field's path
//	labels.KEY, variables.NAME, taints.KEY:EFFECT
//	addresses.InternalIP.v4, addresses.Hostname  the addresses of one type and IP family

// whole are the fields that are one part each.
var whole = slices.DeleteFunc(slices.Clone(Columns), func(f *Field) bool {
	return slices.Contains([]string{"id", "state", "addresses", "labels", "taints", "variables"}, f.Path)
})

// AddressPart returns the name of the part that has an address.
func AddressPart(a *musterv1.Address) string {
	switch {
	case !strings.HasSuffix(a.Type, "IP"):
		return "addresses." + a.Type
	case strings.Contains(a.Address, ":"):
		return "addresses." + a.Type + ".v6"
	default:
		return "addresses." + a.Type + ".v4"
	}
}

func taintPart(t *musterv1.Taint) string { return "taints." + t.Key + ":" + t.Effect }

// Parts returns the parts that a normalised record has, each with its value as text.
func Parts(in *record) map[string]string {
	parts := make(map[string]string, len(whole))
	for _, f := range whole {
		if text := f.Cell(in); text != "" {
			parts[f.Path] = text
		}
	}
	for _, a := range in.Addresses {
		parts[AddressPart(a)] += a.Address + " "
	}
	for _, t := range in.Taints {
		parts[taintPart(t)] = t.Value
	}
	for key, value := range in.Labels {
		parts["labels."+key] = value
	}
	for name, value := range in.Variables {
		parts["variables."+name] = value
	}
	return parts
}

// Merge returns a copy of old with each part that given has. Both are normalised. The copy shares given's addresses and taints.
//
// The first address of a type is the one that a Node uses. With reorder, the given addresses come in their own order.
// Otherwise each family keeps its place, since the order of a table's columns means nothing.
func Merge(old, given *record, reorder bool) *record {
	next := old.CloneVT()
	addresses := mergeInPlace(next.Addresses, given.Addresses, AddressPart, reorder)
	taints := mergeInPlace(next.Taints, given.Taints, taintPart, false)
	clearListsThatAreIn(given.ProtoReflect(), next.ProtoReflect())
	proto.Merge(next, given)
	next.Addresses, next.Taints = addresses, taints
	if drain := given.Maintenance.GetDrain(); drain != nil { // its permissions are one value, so that a write can take one away
		next.Maintenance.Drain = drain.CloneVT()
	}
	return next
}

// clearListsThatAreIn prepares for proto.Merge, which appends to a list where a write replaces it.
func clearListsThatAreIn(given, next protoreflect.Message) {
	for field, value := range given.Range {
		switch {
		case field.IsList():
			next.Clear(field)
		case field.Message() != nil && !field.IsMap() && next.Has(field):
			clearListsThatAreIn(value.Message(), next.Mutable(field).Message())
		}
	}
}

// mergeInPlace puts the given items in the places of the old ones of their parts. Those that are left over come last.
func mergeInPlace[T any](old, given []T, partOf func(T) string, reorder bool) (merged []T) {
	if len(given) == 0 {
		return old
	}
	waiting, replaced := slices.Clone(given), map[string]bool{}
	for _, item := range given {
		replaced[partOf(item)] = true
	}
	for _, item := range old {
		part := partOf(item)
		if !replaced[part] {
			merged = append(merged, item)
		} else if i := slices.IndexFunc(waiting, func(w T) bool { return reorder || partOf(w) == part }); i >= 0 {
			merged = append(merged, waiting[i])
			waiting = slices.Delete(waiting, i, i+1)
		}
	}
	return append(merged, waiting...)
}

// Remove clears some of a record's parts. A maintenance's reason and drain can be cleared on their own.
func Remove(in *record, isUnwanted func(part string) bool) {
	for _, f := range whole {
		if isUnwanted(f.Path) {
			f.clear(in)
		}
	}
	if isUnwanted("bmc.url") { // its credentials are of no use without it
		in.Bmc = nil
	}
	if in.Maintenance != nil && isUnwanted("maintenance.reason") {
		in.Maintenance.Reason = ""
	}
	if in.Maintenance != nil && isUnwanted("maintenance.drain") {
		in.Maintenance.Drain = nil
	}
	in.Addresses = slices.DeleteFunc(in.Addresses, func(a *musterv1.Address) bool { return isUnwanted(AddressPart(a)) })
	in.Taints = slices.DeleteFunc(in.Taints, func(t *musterv1.Taint) bool { return isUnwanted(taintPart(t)) })
	maps.DeleteFunc(in.Labels, func(key, _ string) bool { return isUnwanted("labels." + key) })
	maps.DeleteFunc(in.Variables, func(name, _ string) bool { return isUnwanted("variables." + name) })
}

// A Selector picks some parts of a record. Each entry is a part's name, or the start of some followed by *.
type Selector []string

// patterns has the entry for each name of a field: its column, its path, and the path of the message that it is in.
var patterns = func() map[string]string {
	all := map[string]string{
		"addresses": "addresses.*", "labels": "labels.*", "taints": "taints.*", "variables": "variables.*",
		"ip": "addresses.InternalIP.*", "ipv4": "addresses.InternalIP.v4", "ipv6": "addresses.InternalIP.v6",
		"externalIp": "addresses.ExternalIP.*", "hostnameAddress": "addresses.Hostname",
		"internalDns": "addresses.InternalDNS", "externalDns": "addresses.ExternalDNS",
		"hardware": "hardware.*", "network": "network.*",
		"maintenance.reason": "maintenance.reason", "maintenance.drain": "maintenance.drain",
		"id": "id", "state": "state", // nothing clears these
	}
	for _, f := range All {
		if f.OutputOnly || slices.Contains(whole, f) {
			all[f.Path] = f.Path
		}
	}
	for _, f := range whole {
		all[f.Column] = f.Path
	}
	return all
}()

// Select reads names such as zone, ip, hardware.serial, labels.KEY, labels.PREFIX* and taints.KEY.
// It also returns those that it does not know.
func Select(names []string) (s Selector, unknown []string) {
	for _, name := range names {
		field, key, _ := strings.Cut(name, ".")
		taintKey, effect, hasEffect := strings.Cut(key, ":")
		switch {
		case patterns[name] != "":
			s = append(s, patterns[name])
		case slices.ContainsFunc(All, func(f *Field) bool { return f.OutputOnly && f.Path == field }):
		case key == "":
			unknown = append(unknown, name)
		case field == "labels" || field == "variables":
			s = append(s, name)
		case field == "taints" && !hasEffect:
			s = append(s, name+":*")
		case field == "taints":
			s = append(s, "taints."+taintKey+":"+spellEffect(effect))
		default:
			unknown = append(unknown, name)
		}
	}
	return s, unknown
}

func spellEffect(effect string) string {
	for _, known := range []string{"NoSchedule", "PreferNoSchedule", "NoExecute"} {
		if strings.EqualFold(effect, known) {
			return known
		}
	}
	return effect
}

// Has reports whether the selector picks a part.
func (s Selector) Has(part string) bool {
	return slices.ContainsFunc(s, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return part == pattern || isPrefix && strings.HasPrefix(part, prefix)
	})
}

// neverCleared are the columns that say which machine a record is, or that an import sets in other ways.
// A Node cannot change its providerID, so clearing that would freeze the Node.
var neverCleared = []string{"name", "id", "state", "source", "providerId"}

// IsClearable reports whether an import or a source may clear a column or a part.
func IsClearable(name string) bool { return !slices.Contains(neverCleared, name) }
