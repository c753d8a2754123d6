package fields

import (
	"slices"
	"strings"
)

// A Selector picks some parts of a record. Each entry is a part's name, or the start of some followed by *.
type Selector []string

// patterns has the entry for each name of a field: its column, its path, and the path of the message that it is in.
var patterns = func() map[string]string {
	all := map[string]string{
		"addresses": "addresses.*", "labels": "labels.*", "taints": "taints.*", "variables": "variables.*",
		"ip": "addresses.InternalIP.*", "ipv4": "addresses.InternalIP.v4", "ipv6": "addresses.InternalIP.v6",
		"externalIp": "addresses.ExternalIP.*", "hostnameAddress": "addresses.Hostname",
		"internalDns": "addresses.InternalDNS", "externalDns": "addresses.ExternalDNS",
		"hardware": "hardware.*", "network": "network.*", "maintenance.reason": "maintenance.reason",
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
