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

func (r *reading) machine(of *inventory.Record) Machine {
	return Machine{Instance: r.withStatus(of.Instance), Matches: r.keeps(of)}
}

// Choices are the values that a caller can filter by.
type Choices struct{ Clusters, Zones []string }

func (r *reading) choices(caller auth.Caller) Choices {
	clusters := maps.Collect(r.records.ActiveByCluster())
	maps.Insert(clusters, r.records.PendingByCluster())
	maps.DeleteFunc(clusters, func(name string, _ int) bool { return name == "" || !caller.Sees(name) })
	return Choices{slices.Sorted(maps.Keys(clusters)), r.records.Zones(inventory.VisibleTo(caller))}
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
	listing.Choices = r.choices(caller)
	return listing, nil
}

func (r *reading) window(req *musterv1.ListInstancesRequest, w Window) *Listing {
	total, isCounted := r.storedCount(req)
	listing, seen := &Listing{Offset: w.Offset}, 0
	for each := range r.sorted(req, w.Sort) {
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
			if r.keeps(&inventory.Record{Instance: &musterv1.Instance{State: state, Cluster: cluster}}) {
				total += n
			}
		}
	}
	return total, true
}

// sortKey returns nil for the order of name.
func (r *reading) sortKey(column string) func(*inventory.Record) string {
	return map[string]func(*inventory.Record) string{
		"cluster": func(in *inventory.Record) string { return in.Cluster },
		"type":    func(in *inventory.Record) string { return in.InstanceType },
		"power":   func(in *inventory.Record) string { return in.Power.GetState().String() },
		"place":   func(in *inventory.Record) string { return fmt.Sprintf("%s %s %03d", in.Zone, in.Rack, in.RackUnit) },
		"updated": func(in *inventory.Record) string {
			return fmt.Sprintf("%020d", math.MaxInt64-in.UpdateTime.AsTime().UnixNano())
		},
		"address": func(in *inventory.Record) string {
			ip, _ := netip.ParseAddr(cmp.Or(fields.Addresses(in.Instance, record.InternalIP)...))
			return fmt.Sprintf("%03d%s", ip.BitLen(), ip.AsSlice())
		},
		"node": func(in *inventory.Record) string {
			status, _ := r.nodes.StatusOf(in.Instance)
			return fmt.Sprint(in.State, status)
		},
		"poolProblem": func(in *inventory.Record) string { // false sorts before true
			status := r.pools.WithStatus(in.Instance).PoolStatus
			return fmt.Sprint(status.GetState() != musterv1.PoolStatus_FAILED, status.GetProblem() == "")
		},
	}[column]
}

// sorted may yield records that do not match.
func (r *reading) sorted(req *musterv1.ListInstancesRequest, order string) iter.Seq[*inventory.Record] {
	column, isDescending := strings.CutPrefix(order, "-")
	keyOf := r.sortKey(column)
	switch {
	case keyOf == nil && isDescending:
		return r.records.Backward()
	case keyOf == nil:
		return r.records.All()
	}
	groups := map[string][]*inventory.Record{}
	for each := range r.candidates(req) {
		if r.keeps(each) {
			key := keyOf(each)
			groups[key] = append(groups[key], each)
		}
	}
	keys := slices.Sorted(maps.Keys(groups))
	if isDescending {
		slices.Reverse(keys)
	}
	var all []*inventory.Record
	for _, key := range keys {
		all = append(all, groups[key]...)
	}
	return slices.Values(all)
}

// candidates yields every record that may match, in order of name.
func (r *reading) candidates(req *musterv1.ListInstancesRequest) iter.Seq[*inventory.Record] {
	if valueOf(req.Pool) == "" || len(req.State) > 0 {
		return r.records.All()
	}
	byName := func(a, b *inventory.Record) int { return strings.Compare(a.Name, b.Name) }
	return slices.Values(slices.SortedFunc(r.records.Find(record.ByPool.Of(req.Pool), inventory.All), byName))
}
