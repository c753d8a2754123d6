package search

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	racksPerPage    = 12
	machinesPerRack = 120
)

// NoZone asks for the machines that have no zone. No zone can have this name.
const NoZone = "-"

// A Zone is a page of one zone's racks.
type Zone struct {
	Choices
	Name  string
	Racks []Rack
	// HasMore is true if there are racks after these.
	HasMore bool
	// Unracked has the machines that are in no rack. It is only on the first page.
	Unracked Rack
}

// A Rack has its machines, whether or not they match the filters.
type Rack struct {
	Name     string
	Machines []Machine
	// HasMore is true if it has too many machines to show them all.
	HasMore bool
}

// Racks returns the racks that come after one, in the request's zone. If no machine is in that zone, it takes the first.
func (s Service) Racks(ctx context.Context, caller auth.Caller, req *musterv1.ListInstancesRequest, after string) (*Zone, error) {
	zone := &Zone{Name: req.Zone}
	req.Zone = ""
	r, err := s.read(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	zone.Choices = r.choices(caller)
	if zone.Name == NoZone {
		zone.Name = ""
	} else if zone.Name == "" || !slices.Contains(zone.Zones, zone.Name) {
		zone.Name = cmp.Or(zone.Zones...)
	}

	visible := inventory.VisibleTo(caller)
	load := func(name string) Rack {
		rack := Rack{Name: name}
		for each := range r.records.InRack(zone.Name, name, visible) {
			if rack.HasMore = len(rack.Machines) == machinesPerRack; rack.HasMore {
				break
			}
			rack.Machines = append(rack.Machines, r.machine(each))
		}
		return rack
	}
	for name := range r.records.Racks(zone.Name, after, visible) {
		if zone.HasMore = len(zone.Racks) == racksPerPage; zone.HasMore {
			break
		}
		zone.Racks = append(zone.Racks, load(name))
	}
	if after == "" {
		zone.Unracked = load("")
	}
	return zone, nil
}
