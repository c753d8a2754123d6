package address

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// An editor plans the changes of one commit. It works on a fork of the index, so each step sees the ones before it.
type editor struct {
	*index
	snapshot *ledger.Snapshot
	pools    *catalog
	now      time.Time
	// isPreview has every pool act as if it were neither paused nor waiting for claims.
	isPreview bool

	changed []netip.Addr
	items   []*musterv1.ChangeItem
}

func newEditor(s *ledger.Snapshot, now time.Time) *editor {
	return &editor{index: indexOf(s).Fork().(*index), snapshot: s, pools: catalogOf(s), now: now.Truncate(time.Microsecond)}
}

// fork returns an editor on which to try something out.
func (ed *editor) fork() *editor {
	return &editor{index: ed.Fork().(*index), snapshot: ed.snapshot, pools: ed.pools, now: ed.now, isPreview: ed.isPreview}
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
	cluster, _ := next.owner()
	next.Former = slices.DeleteFunc(next.Former, func(use *stored.FormerUse) bool { return use.Cluster != cluster })
	next.Former = next.Former[max(0, len(next.Former)-maxUses):]
	if old == nil || old.state() != next.state() {
		next.SinceTime, next.NoticeTime = timestamppb.New(ed.now), nil
	}
	if old != nil && proto.Equal(old.Address, next.Address) {
		return
	}
	ed.forget(ip)
	ed.add(next)
}

// noticeFutureReleases starts the hold of a few addresses that were released in the future. See holdLeft.
func (ed *editor) noticeFutureReleases() {
	const atOnce = 8
	var ips []netip.Addr
	for e := range ed.byReleaseTime.Reverse {
		if !isFuture(e.SinceTime, ed.now) || len(ips) == atOnce {
			break
		}
		if e.NoticeTime == nil || isFuture(e.NoticeTime, ed.now) {
			ips = append(ips, e.ip)
		}
	}
	for _, ip := range ips {
		ed.edit(ip, func(a *stored.Address) { a.NoticeTime = timestamppb.New(ed.now) })
	}
}

// forget deletes an address's entry.
func (ed *editor) forget(ip netip.Addr) {
	ed.remove(ip)
	ed.changed = append(ed.changed, ip)
}

// removeUses takes some of an address's uses away, and logs each.
func (ed *editor) removeUses(e *entry, matches func(*stored.Use) bool) {
	var former []*stored.FormerUse
	for _, use := range e.Uses {
		if !matches(use) {
			continue
		}
		ed.log("released", e.ip, use.Cluster, use.Service, "")
		if e.mayGetBack(use) {
			former = append(former, &stored.FormerUse{
				Cluster: use.Cluster, Service: use.Service, Requested: use.Requested, EndTime: timestamppb.New(ed.now),
			})
		}
	}
	ed.edit(e.ip, func(a *stored.Address) {
		a.Uses = slices.DeleteFunc(a.Uses, matches)
		a.Former = append(a.Former, former...)
	})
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
	return ed.countHeld(p, cluster)+added-leaving > int(p.MaxPerCluster)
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
	for _, ip := range newSortedIPs(ed.changed) {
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
