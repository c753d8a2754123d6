package search

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	racksPerPage    = 12
	machinesPerRack = 120
)

// A Zone is a page of one zone's racks.
type Zone struct {
	Choices
	Name string
	// The first page ends with the machines that are in no rack, as a rack without a name.
	Racks []Rack
	// Page counts from 1.
	Page, Pages int
	// Groups counts the machines of the whole zone, whether or not they match the filters.
	Groups map[string]int
	// Matches has each zone where the filters match a machine, if there are any filters.
	IsFiltered bool
	Matches    []*ZoneMatch
}

// A Rack has its machines, whether or not they match the filters.
type Rack struct {
	Name string
	// Machines has fewer than Total if the rack has too many to draw.
	Machines []Machine
	Total    int
}

// A ZoneMatch says where the machines of one zone are that match the filters.
type ZoneMatch struct {
	Zone  string
	Count int
	// Pages has the pages of racks that they are on.
	Pages []int
}

// A RackPage asks for a page of racks.
type RackPage struct {
	// Number counts from 1. One that is too high means the last page.
	Number int
	// GroupBy is power, cluster or pool. Any other text means the machine's Node.
	GroupBy string
}

// Racks returns a page of the request's zone. If no machine is in that zone, it takes the first.
func (s Service) Racks(ctx context.Context, caller auth.Caller, req *musterv1.ListInstancesRequest, page RackPage) (*Zone, error) {
	asked := req.Zone
	req.Zone = ""
	r, err := s.read(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	zone := &Zone{Choices: r.choices(), Groups: map[string]int{}, IsFiltered: len(r.names) > 0}
	zone.Name = cmp.Or(zone.Zones...)
	if asked != "" && slices.Contains(zone.Zones, valueOf(asked)) {
		zone.Name = valueOf(asked)
	}

	pages := r.rackPages(zone.Name)
	zone.Pages = len(pages)
	zone.Page = min(max(page.Number, 1), zone.Pages)
	for i, racks := range pages {
		for _, name := range racks {
			var records []*inventory.Entry
			for each := range r.records.InRack(zone.Name, name, caller.Clusters) {
				zone.Groups[r.groupOf(each, page.GroupBy)]++
				if i+1 == zone.Page {
					records = append(records, each)
				}
			}
			if len(records) > 0 {
				zone.Racks = append(zone.Racks, r.rack(name, records, page.GroupBy))
			}
		}
	}
	if zone.IsFiltered {
		zone.Matches = r.findInZones(zone.Zones)
	}
	return zone, nil
}

// rackPages returns the names of a zone's racks, page by page. The first page also has the rack without a name.
func (r *reading) rackPages(zone string) [][]string {
	pages := slices.Collect(slices.Chunk(r.records.Racks(zone, r.caller.Clusters), racksPerPage))
	if len(pages) == 0 {
		return [][]string{{""}}
	}
	pages[0] = append(pages[0], "")
	return pages
}

// rack leaves out what a rack has too many of. It keeps the machines that match, and then those that are not Ready.
func (r *reading) rack(name string, records []*inventory.Entry, groupBy string) Rack {
	rack := Rack{Name: name, Total: len(records)}
	if len(records) > machinesPerRack {
		var matching, notReady, others []*inventory.Entry
		for _, each := range records {
			switch status, _ := r.nodes.StatusOfEntry(each); {
			case len(r.names) > 0 && r.keeps(each):
				matching = append(matching, each)
			case status == nodes.NotReady:
				notReady = append(notReady, each)
			default:
				others = append(others, each)
			}
		}
		records = slices.Concat(matching, notReady, others)[:machinesPerRack]
	}
	for _, each := range records {
		m := r.machine(each)
		m.Group = r.groupOf(each, groupBy)
		rack.Machines = append(rack.Machines, m)
	}
	return rack
}

// PendingGroup is the group of the pending machines, when the others are grouped by their Node.
const PendingGroup = "pending"

// groupOf returns the value with which the filter of that name finds a record.
func (r *reading) groupOf(e *inventory.Entry, filter string) string {
	switch {
	case filter == "power":
		return e.Power.String()
	case filter == "cluster":
		return e.Cluster
	case filter == "pool":
		return e.Pool
	case !e.Active():
		return PendingGroup
	default:
		status, _ := r.nodes.StatusOfEntry(e)
		return string(status)
	}
}

func (r *reading) findInZones(zones []string) (found []*ZoneMatch) {
	for _, zone := range zones {
		match := &ZoneMatch{Zone: zone}
		for i, racks := range r.rackPages(zone) {
			before := match.Count
			for _, rack := range racks {
				for each := range r.records.InRack(zone, rack, r.caller.Clusters) {
					if r.keeps(each) {
						match.Count++
					}
				}
			}
			if match.Count > before {
				match.Pages = append(match.Pages, i+1)
			}
		}
		if match.Count > 0 {
			found = append(found, match)
		}
	}
	return found
}
