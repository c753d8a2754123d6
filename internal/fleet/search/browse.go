package search

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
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
	clusters := r.records.CountByCluster(record.Active, record.Pending)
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

// Browse looks at every record to sort and count the list. Only a list of one rack, or one in order of name that is
// filtered by no more than cluster, state, zone and source, needs less.
func (s Service) Browse(ctx context.Context, caller auth.Caller, req *musterv1.ListInstancesRequest, w Window) (*Listing, error) {
	r, err := s.read(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	listing := r.window(w)
	if len(listing.Machines) == 0 && listing.Total > 0 {
		w.Offset = (listing.Total - 1) / w.Size * w.Size
		listing = r.window(w)
	}
	listing.Choices = r.choices()
	return listing, nil
}

func (r *reading) window(w Window) *Listing {
	column, isDescending := strings.CutPrefix(w.Sort, "-")
	var first []*inventory.Entry
	listing := &Listing{Offset: w.Offset}
	if keyOf := r.sortKeyOf(column); keyOf != nil {
		first, listing.Total = r.firstByKey(w.Offset+w.Size, keyOf, isDescending)
	} else {
		first, listing.Total = r.firstByName(w.Offset+w.Size, isDescending)
	}
	for _, each := range first[min(w.Offset, len(first)):] {
		listing.Machines = append(listing.Machines, r.machine(each))
	}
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
