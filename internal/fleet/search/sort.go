package search

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// firstByName returns the first n records that match, and counts them all.
func (r *reading) firstByName(n int, isDescending bool) (first []*inventory.Entry, total int) {
	candidates := r.candidates.All()
	if isDescending {
		candidates = r.candidates.Backward()
	}
	known := r.knownTotal()
	for each := range candidates {
		if known != nil && len(first) == min(n, *known) {
			return first, *known
		}
		if !r.keeps(each) {
			continue
		}
		total++
		if len(first) < n {
			first = append(first, each)
		}
	}
	return first, total
}

// firstByKey is firstByName for another column. Records with equal keys stay in order of name.
// It holds at most 2n records, so that a first page does not sort the whole fleet.
func (r *reading) firstByKey(n int, keyOf func(*inventory.Entry) sortKey, isDescending bool) (first []*inventory.Entry, total int) {
	type row struct {
		entry    *inventory.Entry
		key      sortKey
		position int
	}
	direction := 1
	if isDescending {
		direction = -1
	}
	compare := func(a, b row) int { return cmp.Or(direction*a.key.compare(b.key), a.position-b.position) }

	var rows []row
	isCut := false // once it is set, rows[n-1] is the last row that can still be on the page
	for each := range r.candidates.All() {
		if !r.keeps(each) {
			continue
		}
		total++
		next := row{each, keyOf(each), total}
		if isCut && compare(next, rows[n-1]) > 0 {
			continue
		}
		rows = append(rows, next)
		if len(rows) == 2*n {
			slices.SortFunc(rows, compare)
			rows, isCut = rows[:n], true
		}
	}
	slices.SortFunc(rows, compare)
	for _, row := range rows[:min(n, len(rows))] {
		first = append(first, row.entry)
	}
	return first, total
}

// A sortKey is compared field by field. Each column sets only the fields that it needs.
type sortKey struct {
	text, moreText string
	number         int64
	ip             netip.Addr
}

func (a sortKey) compare(b sortKey) int {
	return cmp.Or(
		strings.Compare(a.text, b.text), strings.Compare(a.moreText, b.moreText), cmp.Compare(a.number, b.number), a.ip.Compare(b.ip))
}

// sortKeyOf returns nil for the order of name.
func (r *reading) sortKeyOf(column string) func(*inventory.Entry) sortKey {
	return map[string]func(*inventory.Entry) sortKey{
		"cluster": func(e *inventory.Entry) sortKey { return sortKey{text: e.Cluster} },
		"type":    func(e *inventory.Entry) sortKey { return sortKey{text: e.InstanceType} },
		"power":   func(e *inventory.Entry) sortKey { return sortKey{text: e.Power.String()} },
		"place": func(e *inventory.Entry) sortKey {
			return sortKey{text: e.Zone, moreText: e.Rack, number: int64(e.Part("rack_unit").RackUnit)}
		},
		"updated": func(e *inventory.Entry) sortKey { // the latest first
			return sortKey{number: -e.Part("update_time").UpdateTime.AsTime().UnixNano()}
		},
		"address": func(e *inventory.Entry) sortKey {
			ip, _ := netip.ParseAddr(cmp.Or(fields.Addresses(e.Part("addresses"), record.InternalIP)...))
			return sortKey{ip: ip}
		},
		"node": func(e *inventory.Entry) sortKey {
			status, _ := r.nodes.StatusOfEntry(e)
			return sortKey{text: e.State.String(), moreText: string(status)}
		},
		"poolProblem": func(e *inventory.Entry) sortKey { // false sorts before true
			status := r.pools.WithStatus(e.Record().Instance).PoolStatus
			return sortKey{text: fmt.Sprint(status.GetState() != musterv1.PoolStatus_FAILED, status.GetProblem() == "")}
		},
	}[column]
}
