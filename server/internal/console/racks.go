package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// usualHeight is that of a rack whose machines need no more.
const usualHeight = 42

// A drawing is one rack, from the top down.
type drawing struct {
	search.Rack
	Units []unit
	// Loose has the machines whose unit is not known.
	Loose []slot
}

// A unit may have several machines, such as blades.
type unit struct {
	Number int
	Slots  []slot
}

type slot struct {
	search.Machine
	Badge statusBadge
}

// A legend gives each machine its badge, and counts them.
type legend struct {
	badgeOf func(search.Machine) statusBadge
	Entries []*segment
}

func (l *legend) place(m search.Machine) slot {
	s := slot{m, l.badgeOf(m)}
	i := slices.IndexFunc(l.Entries, func(e *segment) bool { return e.statusBadge == s.Badge })
	if i < 0 {
		i, l.Entries = len(l.Entries), append(l.Entries, &segment{statusBadge: s.Badge})
	}
	l.Entries[i].Count++
	return s
}

func (l *legend) draw(rack search.Rack) drawing {
	d, height := drawing{Rack: rack}, usualHeight
	byUnit := map[int][]slot{}
	for _, m := range slices.SortedFunc(slices.Values(rack.Machines), func(a, b search.Machine) int { return strings.Compare(a.Name, b.Name) }) {
		if at := int(m.RackUnit); at > 0 && rack.Name != "" {
			byUnit[at], height = append(byUnit[at], l.place(m)), max(height, at)
		} else {
			d.Loose = append(d.Loose, l.place(m))
		}
	}
	for number := height; number > 0 && len(byUnit) > 0; number-- {
		d.Units = append(d.Units, unit{number, byUnit[number]})
	}
	return d
}

// lettered marks the values of a field with a letter each, in the order of their names.
func lettered(zone *search.Zone, valueOf func(search.Machine) string, none string) func(search.Machine) statusBadge {
	const colours, letters = 6, 26
	seen := map[string]bool{}
	for _, rack := range append(zone.Racks, zone.Unracked) {
		for _, m := range rack.Machines {
			seen[valueOf(m)] = true
		}
	}
	delete(seen, "")
	names := slices.Sorted(maps.Keys(seen))
	return func(m search.Machine) statusBadge {
		i, found := slices.BinarySearch(names, valueOf(m))
		if !found {
			return absent(none)
		}
		return statusBadge{names[i], fmt.Sprint("series", i%colours), strings.Repeat(string(rune('A'+i%letters)), 1+i/letters)}
	}
}

func colouring(by string, zone *search.Zone) func(search.Machine) statusBadge {
	switch by {
	case "power":
		return func(m search.Machine) statusBadge { return powerBadge(m.Power) }
	case "cluster":
		return lettered(zone, search.Machine.GetCluster, "No cluster")
	case "pool":
		return lettered(zone, search.Machine.GetPool, "No pool")
	default:
		return func(m search.Machine) statusBadge {
			if m.Maintenance != nil {
				return busy("Maintenance")
			}
			return nodeBadge(m)
		}
	}
}

func (pr *pageRequest) showRacks() error {
	req := new(musterv1.ListInstancesRequest)
	if err := readFilters(pr.r.Form, req); err != nil {
		return err
	}
	zone, err := read(pr, func(ctx context.Context, caller auth.Caller) (*search.Zone, error) {
		return pr.Search.Racks(ctx, caller, req, pr.Value("after"))
	})
	if err != nil {
		return err
	}
	l := &legend{badgeOf: colouring(pr.Value("colour"), zone)}
	var racks []drawing
	for _, rack := range append(zone.Racks, zone.Unracked) {
		if len(rack.Machines) > 0 {
			racks = append(racks, l.draw(rack))
		}
	}
	slices.SortFunc(l.Entries, func(a, b *segment) int { return strings.Compare(a.Label, b.Label) })

	zones := &input{Name: "zone", Label: "Zone", Kind: "select"}
	for _, name := range zone.Zones {
		zones.Options = append(zones.Options, option{cmp.Or(name, search.NoZone), cmp.Or(name, "No zone")})
	}
	colour := &input{Name: "colour", Label: "Colour by", Kind: "select", Options: options("", "Node", "power", "Power", "cluster", "Cluster", "pool", "Pool")}
	f := pr.newForm(searchInput(), zones, colour, pr.choice("cluster", "Cluster", zone.Clusters), nodeInput())
	zones.Value = cmp.Or(zone.Name, search.NoZone)
	return pr.render(page{Name: "racks", Title: "Racks", Live: true, Data: struct {
		Zone    *search.Zone
		Filters filters
		Legend  []*segment
		Racks   []drawing
	}{zone, filters{form: f, Main: f.Inputs}, l.Entries, racks}})
}
