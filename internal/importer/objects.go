package importer

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// This file has what the readers of Kubernetes objects share. They copy only the values
// that they name, so a Secret or a user-data that is in the same file goes no further.

func hasKind(kind string) func(*reader, *input) bool {
	return func(_ *reader, in *input) bool { return len(objectsOfKind(in, kind)) > 0 }
}

// objectsOfKind also finds the items of a list from the API server, which have no kind of their own.
func objectsOfKind(in *input, kind string) (found []any) {
	for _, document := range in.documents {
		list, _ := machinesOf(document) // parse has checked it
		for _, object := range list {
			if cmp.Or(textAt(object, "kind"), strings.TrimSuffix(textAt(document, "kind"), "List")) == kind {
				found = append(found, object)
			}
		}
	}
	return found
}

// objectsByName returns the objects of a kind by NAMESPACE/NAME.
func objectsByName(in *input, kind string) map[string]any {
	byName := map[string]any{}
	for _, object := range objectsOfKind(in, kind) {
		byName[textAt(object, "metadata", "namespace")+"/"+textAt(object, "metadata", "name")] = object
	}
	return byName
}

// objectRow begins the row of an object, with its namespace and labels for --where and --map.
func objectRow(object any) map[string]string {
	row := map[string]string{"namespace": textAt(object, "metadata", "namespace")}
	for key, value := range members(at(object, "metadata", "labels")) {
		row["metadata.labels."+key] = textAt(value)
	}
	return row
}

// joinDistinct makes a list's cell, without blanks and repeats.
func joinDistinct(values []string) string {
	var distinct []string
	seen := map[string]bool{"": true}
	for _, value := range values {
		if !seen[strings.ToLower(value)] {
			distinct, seen[strings.ToLower(value)] = append(distinct, value), true
		}
	}
	return strings.Join(distinct, ",")
}

// withoutLinkLocal drops the addresses that every interface has by itself.
func withoutLinkLocal(ips []string) []string {
	return slices.DeleteFunc(ips, func(text string) bool {
		ip, err := netip.ParseAddr(text)
		return err == nil && (ip.IsLinkLocalUnicast() || ip.IsLoopback())
	})
}
