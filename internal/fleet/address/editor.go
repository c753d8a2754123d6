package address

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// An editor plans the changes of one commit. It works on a fork of the index, so each step sees the ones before it.
type editor struct {
	*index
	pools    pools
	machines *inventory.Index
	now      time.Time

	changed []netip.Addr
	items   []*musterv1.ChangeItem

	// These two save a preview of many Services from scanning a pool for each of them.
	counts    map[poolAndCluster]int
	exhausted map[poolAndFamily][]*entry
}

type poolAndCluster struct {
	pool    *pool
	cluster string
}

func newEditor(s *ledger.Snapshot, now time.Time) *editor {
	return &editor{
		index: indexOf(s).Fork().(*index), pools: loadPools(s), machines: inventory.IndexOf(s), now: now.Truncate(time.Microsecond),
		counts: map[poolAndCluster]int{}, exhausted: map[poolAndFamily][]*entry{},
	}
}

// edit changes an address's entry, or makes one. An entry that is left with no use and no reservation is released.
func (ed *editor) edit(ip netip.Addr, change func(*stored.Address)) {
	old, next := ed.at(ip), &entry{ip, new(stored.Address)}
	if old != nil {
		next.Address = proto.CloneOf(old.Address)
	}
	change(next.Address)
	if next.state() != released {
		next.Last = nil
	} else if old != nil && old.state() != released {
		cluster, services := old.owner()
		next.Last = &stored.Use{Cluster: cluster, Service: strings.Join(services[:min(len(services), 1)], "")}
	}
	if old == nil || old.state() != next.state() {
		next.SinceTime = timestamppb.New(ed.now)
	}
	if old != nil && proto.Equal(old.Address, next.Address) {
		return
	}
	ed.forget(ip)
	ed.add(next)
	ed.recount(next, +1)
}

// forget deletes an address's entry.
func (ed *editor) forget(ip netip.Addr) {
	if old := ed.at(ip); old != nil {
		ed.recount(old, -1)
		ed.remove(ip)
	}
	ed.changed = append(ed.changed, ip)
}

// removeUses takes some of an address's uses away, and logs each.
func (ed *editor) removeUses(e *entry, matches func(*stored.Use) bool) {
	for _, use := range e.Uses {
		if matches(use) {
			ed.log("released", e.ip, use.Cluster, use.Service, "")
		}
	}
	ed.edit(e.ip, func(a *stored.Address) { a.Uses = slices.DeleteFunc(a.Uses, matches) })
}

func (ed *editor) log(action string, ip netip.Addr, cluster, oldService, newService string) *musterv1.ChangeItem {
	item := &musterv1.ChangeItem{Kind: Kind, Action: action, Name: ip.String(), Cluster: cluster}
	if oldService != newService {
		item.Changes = []*musterv1.FieldChange{{Field: "service", OldValue: oldService, NewValue: newService}}
	}
	ed.items = append(ed.items, item)
	return item
}

// wouldExceedLimit reports whether giving a cluster some addresses of a pool would take it over maxPerCluster,
// even after it has given up the number that it is leaving.
func (ed *editor) wouldExceedLimit(p *pool, cluster string, leaving int, ips ...netip.Addr) bool {
	added := 0
	for _, ip := range ips {
		if !slices.Contains(ed.at(ip).clusters(), cluster) {
			added++
		}
	}
	if p.MaxPerCluster == 0 || cluster == "" || added == 0 {
		return false
	}
	key := poolAndCluster{p, cluster}
	if _, counted := ed.counts[key]; !counted {
		ed.counts[key] = 0
		for _, e := range ed.ofCluster(cluster) {
			if p.all.Contains(e.ip) && slices.Contains(e.clusters(), cluster) {
				ed.counts[key]++
			}
		}
	}
	return ed.counts[key]+added-leaving > int(p.MaxPerCluster)
}

func (ed *editor) recount(e *entry, change int) {
	for _, cluster := range e.clusters() {
		key := poolAndCluster{ed.pools.of(e.ip), cluster}
		if _, counted := ed.counts[key]; counted {
			ed.counts[key] += change
		}
	}
}

// writeTo adds the changes to a transaction. A commit that changes anything also deletes a few expired entries.
func (ed *editor) writeTo(tx *changelog.Tx) error {
	if len(ed.changed) == 0 {
		return nil
	}
	const forgetAtOnce = 8
	for range forgetAtOnce {
		if oldest, found := ed.byReleaseTime.Min(); found && oldest.expired(ed.now) {
			ed.forget(oldest.ip)
		}
	}
	slices.SortFunc(ed.changed, netip.Addr.Compare)
	for _, ip := range slices.Compact(ed.changed) {
		op := store.Op{Bucket: addressBucket, Key: ip.String()}
		if e := ed.at(ip); e != nil {
			var err error
			if op.Value, err = proto.Marshal(e.Address); err != nil {
				return err
			}
		}
		tx.Write(op)
	}
	for _, item := range ed.items {
		tx.Log(item)
	}
	return nil
}
