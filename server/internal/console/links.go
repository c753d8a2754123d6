package console

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func machineLink(ref string) string { return "/ui/machines/" + url.PathEscape(ref) }

func changeLink(ref string) string { return "/ui/changes/" + url.PathEscape(ref) }

func addressOf(path string, query url.Values) string {
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// listLink returns the address of a list. It takes the name of each filter before its value.
func listLink(list string, filters ...string) string {
	query := url.Values{}
	for pair := range slices.Chunk(filters, 2) {
		query.Set(pair[0], pair[1])
	}
	return "/ui/" + list + "?" + query.Encode()
}

// orNone returns the value of a filter for a zone, rack or pool. An empty one would be no filter.
func orNone(name string) string { return cmp.Or(name, search.None) }

// Link returns this page's address with some parameters changed, on its first page unless they name another.
func (pr *pageRequest) Link(namesAndValues ...any) string {
	query := pr.r.URL.Query()
	query.Del("page")
	for pair := range slices.Chunk(namesAndValues, 2) {
		query.Set(fmt.Sprint(pair[0]), fmt.Sprint(pair[1]))
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return addressOf(pr.r.URL.Path, query)
}

// attentionLink returns the page that shows what an item is about, or "" if there is none. Pages take the filters of
// their routes.
func attentionLink(item *musterv1.Attention) string {
	switch item.List {
	case "instances":
		return "/ui/machines?" + item.Filter
	case "nodes", "addresses":
		return "/ui/" + item.List + "?" + item.Filter
	case "clusters":
		return listLink("machines", "countedIn", orNone(item.Cluster), "state", "active")
	case "machinePools":
		return "/ui/pools"
	case "rolls":
		return "/ui/rolls"
	case "addressPools":
		return "/ui/addresses"
	default:
		return ""
	}
}
