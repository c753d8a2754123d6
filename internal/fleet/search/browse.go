package search

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has what the console shows and the API does not: sorted pages with numbers.

// A Machine is a record as it is shown.
type Machine struct {
	*musterv1.Instance
	// Matches is false for a machine that is shown although the filters leave it out.
	Matches bool
	// Group is set in a rack. It is a key of Zone.Groups.
	Group string
}

func (r *reading) machine(e *inventory.Entry) Machine {
	return Machine{Instance: r.withStatus(e.Record().Instance), Matches: r.keeps(e)}
}

// Choices are the values that a caller can filter by.
type Choices struct{ Clusters, Zones []string }

func (r *reading) choices() Choices {
	clusters := maps.Collect(r.records.ActiveByCluster())
	maps.Insert(clusters, r.records.PendingByCluster())
	maps.DeleteFunc(clusters, func(name string, _ int) bool { return name == "" || !r.caller.Sees(name) })
	return Choices{slices.Sorted(maps.Keys(clusters)), r.records.Zones(r.caller.Clusters)}
}

// A Window is the part of a list to return.
type Window struct {
	// Sort is a column, with a - in front for descending order. Any other text means the name.
	Sort         string
	Offset, Size int
}

// A Listing is a window on the machines that match.
type Listing struct {
	Choices
	Machines []Machine
	// Offset is the window's, unless the list ends before that. Then it is that of the last page.
	Offset, Total int
}

// Browse looks at every record, unless the list is in order of name, and filtered by no more than cluster and state.
func (s Service) Browse(ctx context.Context, caller auth.Caller, req *musterv1.ListInstancesRequest, w Window) (*Listing, error) {
	r, err := s.read(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	listing := r.window(req, w)
	if len(listing.Machines) == 0 && listing.Total > 0 {
		w.Offset = (listing.Total - 1) / w.Size * w.Size
		listing = r.window(req, w)
	}
	listing.Choices = r.choices()
	return listing, nil
}

func (r *reading) window(req *musterv1.ListInstancesRequest, w Window) *Listing {
	total, isCounted := r.storedCount(req)
	listing, seen := &Listing{Offset: w.Offset}, 0
	for each := range r.sorted(w.Sort) {
		if isCounted && (seen == total || len(listing.Machines) == w.Size) {
			break
		}
		if !r.keeps(each) {
			continue
		}
		if seen >= w.Offset && len(listing.Machines) < w.Size {
			listing.Machines = append(listing.Machines, r.machine(each))
		}
		seen++
	}
	listing.Total = max(total, seen)
	return listing
}

// SilentClusters returns the clusters of whose Nodes the caller can know nothing now.
func (s Service) SilentClusters(ctx context.Context, caller auth.Caller) ([]*musterv1.Cluster, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	return nodes.NewView(snapshot, caller, s.Now()).SilentClusters(), nil
}

// storedCount returns how many records match, if the inventory keeps that number.
func (r *reading) storedCount(req *musterv1.ListInstancesRequest) (total int, isCounted bool) {
	isOther := func(filter string) bool { return filter != "cluster" && filter != "state" }
	if slices.ContainsFunc(r.names, isOther) || slices.Contains(req.State, record.Retired) {
		return 0, false
	}
	counts := map[musterv1.Instance_State]iter.Seq2[string, int]{
		record.Active: r.records.ActiveByCluster(), record.Pending: r.records.PendingByCluster(),
	}
	for state, byCluster := range counts {
		for cluster, n := range byCluster {
			if r.keeps(&inventory.Entry{Summary: &inventory.Summary{State: state, Cluster: cluster}}) {
				total += n
			}
		}
	}
	return total, true
}

// sortKey returns nil for the order of name.
func (r *reading) sortKey(column string) func(*inventory.Entry) string {
	return map[string]func(*inventory.Entry) string{
		"cluster": func(e *inventory.Entry) string { return e.Cluster },
		"type":    func(e *inventory.Entry) string { return e.InstanceType },
		"power":   func(e *inventory.Entry) string { return e.Power.String() },
		"place": func(e *inventory.Entry) string {
			return fmt.Sprintf("%s %s %03d", e.Zone, e.Rack, e.Part("rack_unit").RackUnit)
		},
		"updated": func(e *inventory.Entry) string {
			return fmt.Sprintf("%020d", math.MaxInt64-e.Part("update_time").UpdateTime.AsTime().UnixNano())
		},
		"address": func(e *inventory.Entry) string {
			ip, _ := netip.ParseAddr(cmp.Or(fields.Addresses(e.Part("addresses"), record.InternalIP)...))
			return fmt.Sprintf("%03d%s", ip.BitLen(), ip.AsSlice())
		},
		"node": func(e *inventory.Entry) string {
			status, _ := r.nodes.StatusOfEntry(e)
			return fmt.Sprint(e.State, status)
		},
		"poolProblem": func(e *inventory.Entry) string { // false sorts before true
			status := r.pools.WithStatus(e.Record().Instance).PoolStatus
			return fmt.Sprint(status.GetState() != musterv1.PoolStatus_FAILED, status.GetProblem() == "")
		},
	}[column]
}

// sorted may yield records that do not match.
func (r *reading) sorted(order string) iter.Seq[*inventory.Entry] {
	column, isDescending := strings.CutPrefix(order, "-")
	keyOf := r.sortKey(column)
	switch {
	case keyOf == nil && isDescending:
		return r.candidates.Backward()
	case keyOf == nil:
		return r.candidates.All()
	}
	groups := map[string][]*inventory.Entry{}
	for each := range r.candidates.All() {
		if r.keeps(each) {
			key := keyOf(each)
			groups[key] = append(groups[key], each)
		}
	}
	keys := slices.Sorted(maps.Keys(groups))
	if isDescending {
		slices.Reverse(keys)
	}
	var all []*inventory.Entry
	for _, key := range keys {
		all = append(all, groups[key]...)
	}
	return slices.Values(all)
}
