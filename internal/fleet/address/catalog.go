package address

import (
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"net/netip"
	"slices"
	"sort"

	"github.com/tidwall/btree"
	"go4.org/netipx"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A catalog is every pool, parsed and indexed. Snapshots share it until a definition changes.
type catalog struct {
	all    []*pool // in order of name, as are the lists in the maps
	byName map[string]*pool
	ranges []poolRange // in numeric order
	// The pools that are not manual are in byNamespace if they list namespaces, and otherwise in byCluster.
	byNamespace, byCluster map[string][]*pool
	digest                 string
}

type poolRange struct {
	netipx.IPRange
	pool *pool
}

func catalogOf(s *ledger.Snapshot) *catalog {
	return ledger.Derive(s, table.NewRows[*musterv1.AddressPool](Table.Bucket).Map, newCatalog)
}

func newCatalog(definitions *btree.Map[string, *musterv1.AddressPool]) *catalog {
	c := &catalog{byName: map[string]*pool{}, byNamespace: map[string][]*pool{}, byCluster: map[string][]*pool{}}
	digest := sha256.New()
	for name, definition := range definitions.Scan {
		digest.Write([]byte(definition.Etag))
		p := newPool(definition)
		c.all, c.byName[name] = append(c.all, p), p
		for _, r := range p.all.Ranges() {
			c.ranges = append(c.ranges, poolRange{r, p})
		}
		switch {
		case p.Manual:
		case len(p.Namespaces) > 0:
			fileUnder(c.byNamespace, p.Namespaces, p)
		case p.isOpenTo(allClusters):
			fileUnder(c.byCluster, []string{allClusters}, p)
		default:
			fileUnder(c.byCluster, p.Clusters, p)
		}
	}
	slices.SortFunc(c.ranges, func(a, b poolRange) int { return a.From().Compare(b.From()) })
	c.digest = hex.EncodeToString(digest.Sum(nil)[:8])
	return c
}

func fileUnder(lists map[string][]*pool, keys []string, p *pool) {
	for _, key := range keys {
		lists[key] = append(lists[key], p)
	}
}

// of returns the pool that has an address, or nil.
func (c *catalog) of(ip netip.Addr) *pool {
	if found := c.overlapping(netipx.IPRangeFrom(ip, ip)); len(found) > 0 {
		return found[0].pool
	}
	return nil
}

// overlapping returns the pools' ranges that have an address in common with a range.
func (c *catalog) overlapping(r netipx.IPRange) []poolRange {
	first := sort.Search(len(c.ranges), func(i int) bool { return !c.ranges[i].To().Less(r.From()) })
	end := sort.Search(len(c.ranges), func(i int) bool { return r.To().Less(c.ranges[i].From()) })
	return c.ranges[first:end]
}

// automatic yields the pools for a Service that asks for none: first those that name its namespace.
func (c *catalog) automatic(who user) iter.Seq[*pool] {
	return func(yield func(*pool) bool) {
		for _, p := range c.byNamespace[namespaceOf(who.service)] {
			if p.isOpenTo(who.cluster) && !yield(p) {
				return
			}
		}
		for first, second := c.byCluster[who.cluster], c.byCluster[allClusters]; len(first)+len(second) > 0; first = first[1:] {
			if len(first) == 0 || len(second) > 0 && second[0].Name < first[0].Name {
				first, second = second, first
			}
			if !yield(first[0]) {
				return
			}
		}
	}
}
