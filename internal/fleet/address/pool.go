package address

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const allClusters = "*"

// A pool is a definition with its ranges parsed, and its state.
type pool struct {
	*musterv1.AddressPool
	state *stored.AddressPool // nil if the pool is not paused
	// all is the ranges without what is excluded. usable also lacks the ends of each IPv4 CIDR.
	all, usable *netipx.IPSet
}

// newPool takes a definition that has been checked.
func newPool(s *ledger.Snapshot, definition *musterv1.AddressPool) *pool {
	var all, usable netipx.IPSetBuilder
	for _, text := range definition.Ranges {
		r, _ := parseSpan(text)
		all.AddRange(r.IPRange)
		if r.skipEnds {
			r.IPRange = netipx.IPRangeFrom(r.From().Next(), r.To().Prev())
		}
		usable.AddRange(r.IPRange)
	}
	for _, text := range definition.Exclude {
		r, _ := parseSpan(text)
		all.RemoveRange(r.IPRange)
		usable.RemoveRange(r.IPRange)
	}
	p := &pool{AddressPool: definition, state: poolStates.Get(s, definition.Name)}
	p.all, _ = all.IPSet()
	p.usable, _ = usable.IPSet()
	return p
}

func isOpenTo(p *musterv1.AddressPool, cluster string) bool {
	return slices.Contains(p.Clusters, cluster) || slices.Contains(p.Clusters, allClusters)
}

func (p *pool) isOpenTo(cluster string) bool { return isOpenTo(p.AddressPool, cluster) }

func (p *pool) servesNamespace(namespace string) bool {
	return len(p.Namespaces) == 0 || slices.Contains(p.Namespaces, namespace)
}

// usableRanges returns the ranges of a family that may be handed out.
func (p *pool) usableRanges(family musterv1.IPFamily) []netipx.IPRange {
	return slices.DeleteFunc(p.usable.Ranges(), func(r netipx.IPRange) bool { return familyOf(r.From()) != family })
}

// pools is every pool, in order of name.
type pools []*pool

func loadPools(s *ledger.Snapshot) (all pools) {
	for _, definition := range Table.All(s) {
		all = append(all, newPool(s, definition))
	}
	return all
}

// of returns the pool that has an address, or nil.
func (all pools) of(ip netip.Addr) *pool {
	return all.find(func(p *pool) bool { return p.all.Contains(ip) })
}

// named returns the pool with a name, or nil.
func (all pools) named(name string) *pool {
	return all.find(func(p *pool) bool { return p.Name == name })
}

func (all pools) find(matches func(*pool) bool) *pool {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i]
	}
	return nil
}

// poolsVersion changes whenever a pool is made, changed or deleted. It is the same on every replica.
func poolsVersion(s *ledger.Snapshot) string {
	digest := sha256.New()
	for _, definition := range Table.All(s) {
		digest.Write([]byte(definition.Etag))
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
}
