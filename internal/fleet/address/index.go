package address

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/btree"
	"go4.org/netipx"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

const addressBucket store.Bucket = "addresses"

// An index is all the entries, as of one snapshot. Its trees are copy-on-write, so a fork costs nothing until it is changed.
type index struct {
	byIP *btree.BTreeG[*entry]
	// byService has an entry under the key of each of its uses, of its reservation and of its former uses.
	byService *btree.Map[string, *entry]
	// byReleaseTime and releasedByIP have only the released entries.
	byReleaseTime, releasedByIP *btree.BTreeG[*entry]
	// byCluster has each address once for every cluster that uses it or has reserved it.
	byCluster *btree.BTreeG[holding]
	// uses counts each cluster's uses.
	uses *btree.Map[string, int]

	forking *sync.Mutex // copying a tree writes to it, and a preview forks while the writer does
}

type holding struct {
	cluster string
	ip      netip.Addr
}

func (h holding) compare(other holding) int {
	return cmp.Or(strings.Compare(h.cluster, other.cluster), h.ip.Compare(other.ip))
}

func newIndex() ledger.Table {
	const degree = 12 // small nodes, because each commit copies every node that it touches
	options := btree.Options{Degree: degree, NoLocks: true}
	isLower := func(a, b *entry) bool { return a.ip.Less(b.ip) }
	return &index{
		byIP:          btree.NewBTreeGOptions(isLower, options),
		releasedByIP:  btree.NewBTreeGOptions(isLower, options),
		byCluster:     btree.NewBTreeGOptions(func(a, b holding) bool { return a.compare(b) < 0 }, options),
		byService:     btree.NewMap[string, *entry](degree),
		byReleaseTime: btree.NewBTreeGOptions(func(a, b *entry) bool { return releasedEarlier(a, b) < 0 }, options),
		uses:          new(btree.Map[string, int]),
		forking:       new(sync.Mutex),
	}
}

func releasedEarlier(a, b *entry) int {
	return cmp.Or(a.SinceTime.AsTime().Compare(b.SinceTime.AsTime()), a.ip.Compare(b.ip))
}

func indexOf(s *ledger.Snapshot) *index { return s.Table(addressBucket).(*index) }

// Fork implements ledger.Table.
func (ix *index) Fork() ledger.Table {
	ix.forking.Lock()
	defer ix.forking.Unlock()
	return &index{
		ix.byIP.Copy(), ix.byService.Copy(), ix.byReleaseTime.Copy(), ix.releasedByIP.Copy(), ix.byCluster.Copy(), ix.uses.Copy(), ix.forking,
	}
}

// Apply implements ledger.Table.
func (ix *index) Apply(key string, value []byte) error {
	ip, err := netip.ParseAddr(key)
	if err != nil {
		return err
	}
	ix.remove(ip)
	if len(value) == 0 {
		return nil
	}
	e := &entry{ip, new(stored.Address)}
	if err := proto.Unmarshal(value, e.Address); err != nil {
		return err
	}
	ix.add(e)
	return nil
}

func (ix *index) add(e *entry) {
	ix.byIP.Set(e)
	for _, key := range serviceKeys(e) {
		ix.byService.Set(key, e)
	}
	if e.state() == released {
		ix.byReleaseTime.Set(e)
		ix.releasedByIP.Set(e)
	}
	for _, cluster := range e.clusters() {
		ix.byCluster.Set(holding{cluster, e.ip})
	}
	ix.countUses(e, +1)
}

func (ix *index) remove(ip netip.Addr) {
	e := ix.at(ip)
	if e == nil {
		return
	}
	ix.byIP.Delete(e)
	for _, key := range serviceKeys(e) {
		ix.byService.Delete(key)
	}
	ix.byReleaseTime.Delete(e)
	ix.releasedByIP.Delete(e)
	for _, cluster := range e.clusters() {
		ix.byCluster.Delete(holding{cluster, ip})
	}
	ix.countUses(e, -1)
}

func (ix *index) countUses(e *entry, change int) {
	for _, use := range e.Uses {
		count, _ := ix.uses.Get(use.Cluster)
		if count+change == 0 {
			ix.uses.Delete(use.Cluster)
		} else {
			ix.uses.Set(use.Cluster, count+change)
		}
	}
}

// serviceKeys are a cluster, a Service and the address, with a space after each of the first two.
func serviceKeys(e *entry) (keys []string) {
	add := func(cluster, service string) { keys = append(keys, cluster+" "+service+" "+e.ip.String()) }
	for _, use := range e.Uses {
		add(use.Cluster, use.Service)
	}
	if e.Reservation != nil {
		add(e.Reservation.Cluster, e.Reservation.Service)
	}
	if e.Last != nil {
		add(e.Last.Cluster, e.Last.Service)
	}
	for _, use := range e.Former {
		add(use.Cluster, use.Service)
	}
	return keys
}

// at returns the entry of an address, or nil.
func (ix *index) at(ip netip.Addr) *entry {
	e, _ := ix.byIP.Get(&entry{ip: ip})
	return e
}

// from yields a tree's entries in numeric order, starting at an address.
func from(byIP *btree.BTreeG[*entry], ip netip.Addr) iter.Seq[*entry] {
	return func(yield func(*entry) bool) { byIP.Ascend(&entry{ip: ip}, yield) }
}

// within yields a tree's entries in some ranges.
func within(byIP *btree.BTreeG[*entry], ranges []netipx.IPRange) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, r := range ranges {
			for e := range from(byIP, r.From()) {
				if !r.Contains(e.ip) {
					break
				}
				if !yield(e) {
					return
				}
			}
		}
	}
}

// inUse returns the entries of a pool that are allocated or reserved.
func (ix *index) inUse(p *pool) []*entry {
	return slices.DeleteFunc(slices.Collect(within(ix.byIP, p.all.Ranges())), func(e *entry) bool { return e.state() == released })
}

// ofService returns the entries that name a Service in any way.
func (ix *index) ofService(cluster, service string) []*entry {
	return ix.withPrefix(cluster + " " + service + " ")
}

// ofCluster returns the entries that name a cluster in any way.
func (ix *index) ofCluster(cluster string) []*entry { return ix.withPrefix(cluster + " ") }

func (ix *index) withPrefix(prefix string) (entries []*entry) {
	seen := map[*entry]bool{}
	ix.byService.Ascend(prefix, func(key string, e *entry) bool {
		matches := strings.HasPrefix(key, prefix)
		if matches && !seen[e] {
			entries, seen[e] = append(entries, e), true
		}
		return matches
	})
	return entries
}
