package console

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A tally is a count that a page shows, with the address of the list that has exactly those rows.
type tally struct {
	statusBadge
	Count int
	Link  string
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

// A bar shows shares of a whole. It is 100 wide.
type bar []segment

type segment struct {
	tally
	X, Width float64
}

// barOf leaves out the empty parts.
func barOf(whole int32, parts ...tally) (b bar) {
	x := 0.0
	for _, part := range parts {
		if part.Count > 0 {
			width := 100 * float64(part.Count) / float64(whole)
			b = append(b, segment{part, x, width})
			x += width
		}
	}
	return b
}

func clusterBar(c *musterv1.Cluster) bar {
	part := func(badge statusBadge, count int32, node string) tally {
		return tally{badge, int(count), listLink("machines", "countedIn", orNone(c.Name), "state", "active", "node", node)}
	}
	return barOf(c.Machines, part(good("ready"), c.Ready, "ready"), part(bad("not ready"), c.NotReady, "notReady"),
		part(absent("without a Node"), c.WithoutNode, "none"), part(unknown("unknown"), c.Unknown, "unknown"))
}

func poolBar(p *musterv1.MachinePool) bar {
	part := func(badge statusBadge, count int32) tally {
		return tally{badge, int(count), listLink("machines", "pool", p.Name, "poolState", badge.Label)}
	}
	s := p.Status
	return barOf(s.Members, part(bad("failed"), s.Failed), part(good("serving"), s.Serving),
		part(busy("starting"), s.Starting), part(busy("stopping"), s.Stopping), part(absent("spare"), s.Spare))
}

// takenShare is the part of 100 that is not free.
func takenShare(u *musterv1.AddressUsage) float64 { return 100 * (u.Size - u.Free) / u.Size }

// addressTallies counts the rows of each pool's list. A pool's status would also count other clusters' addresses,
// which a confined token cannot list.
func (pr *pageRequest) addressTallies() (map[string][]tally, error) {
	type group struct{ pool, state string }
	counts, tallies := map[group]int{}, map[string][]tally{}
	req := &musterv1.ListAddressesRequest{PageSize: largestPage}
	err := eachPage(pr, req, &req.PageToken, func(list *musterv1.ListAddressesResponse) {
		for _, a := range list.Addresses {
			tallies[a.Pool] = nil
			counts[group{a.Pool, strings.ToLower(a.State.String())}]++
			if len(a.Conflicts) > 0 {
				counts[group{a.Pool, "conflict"}]++
			}
		}
	})
	for pool := range tallies {
		inState := func(badge statusBadge) tally {
			return tally{badge, counts[group{pool, badge.Label}], listLink("addresses", "pool", pool, "state", badge.Label)}
		}
		all := []tally{
			{bad("in conflict"), counts[group{pool, "conflict"}], listLink("addresses", "pool", pool, "conflicts", "true")},
			inState(busy("allocated")), inState(waiting("reserved")), inState(absent("released")),
		}
		tallies[pool] = slices.DeleteFunc(all, func(t tally) bool { return t.Count == 0 })
	}
	return tallies, err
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
