package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// usualHeight is that of a rack whose machines need no more.
const usualHeight = 42

// A rackDrawing is one rack, from the top down.
type rackDrawing struct {
	search.Rack
	Units []unit
	// Loose has the machines whose unit is not known.
	Loose []tile
}

// A unit may have several machines, such as blades.
type unit struct {
	Number int
	Slots  []tile
}

// A tile stands for one machine. Badge colours it, and Marks has what must show whatever its colour.
type tile struct {
	search.Machine
	Badge statusBadge
	Marks []statusBadge
}

// A legend explains the colours of a zone, and the marks that have been drawn.
type legend struct {
	Entries []tally
	Marks   []statusBadge
	byGroup map[string]statusBadge
}

func newLegend(zone *search.Zone, colourBy string) *legend {
	l := &legend{byGroup: map[string]statusBadge{}}
	letters := 0
	for _, group := range slices.Sorted(maps.Keys(zone.Groups)) {
		var badge statusBadge
		filters := []string{colourBy, group}
		switch {
		case colourBy == "power":
			badge = powerBadge(&musterv1.Power{State: musterv1.Power_State(musterv1.Power_State_value[group])})
			badge.Label, filters[1] = "Power "+strings.ToLower(group), strings.ToLower(group)
		case colourBy == "cluster" && group == "":
			badge, filters = absent("No cluster"), []string{"withoutCluster", "true"}
		case colourBy == "pool" && group == "":
			badge, filters = absent("No pool"), []string{"pool", search.None}
		case colourBy == "cluster" || colourBy == "pool":
			badge = letterBadge(group, letters)
			letters++
		case group == search.PendingGroup:
			badge, filters = pendingBadge, []string{"state", "pending"}
		default:
			badge, filters = readinessBadge(nodes.Status(group)), []string{"state", "active", "node", group}
		}
		link := listLink("machines", append(filters, "zone", orNone(zone.Name))...)
		l.byGroup[group] = badge
		l.Entries = append(l.Entries, tally{badge, zone.Groups[group], link})
	}
	return l
}

func letterBadge(name string, i int) statusBadge {
	const colours, letters = 6, 26
	return statusBadge{name, fmt.Sprint("series", i%colours), strings.Repeat(string(rune('A'+i%letters)), 1+i/letters)}
}

func (l *legend) tileOf(m search.Machine) tile {
	s := tile{Machine: m, Badge: l.byGroup[m.Group]}
	for _, mark := range machineBadges(m) {
		if mark == s.Badge || mark.Class == "good" || mark.Class == "plain" {
			continue
		}
		s.Marks = append(s.Marks, mark)
		if !slices.Contains(l.Marks, mark) {
			l.Marks = append(l.Marks, mark)
		}
	}
	return s
}

func (l *legend) draw(rack search.Rack) rackDrawing {
	d, height := rackDrawing{Rack: rack}, usualHeight
	byUnit := map[int][]tile{}
	for _, m := range slices.SortedFunc(slices.Values(rack.Machines), func(a, b search.Machine) int { return strings.Compare(a.Name, b.Name) }) {
		if at := int(m.RackUnit); at > 0 && rack.Name != "" {
			byUnit[at], height = append(byUnit[at], l.tileOf(m)), max(height, at)
		} else {
			d.Loose = append(d.Loose, l.tileOf(m))
		}
	}
	for number := height; number > 0 && len(byUnit) > 0; number-- {
		d.Units = append(d.Units, unit{number, byUnit[number]})
	}
	return d
}

// A zoneMatch says where some of the machines are that match the filters. Link lists them, and Racks draws them.
type zoneMatch struct {
	*search.ZoneMatch
	Link  string
	Racks []option
}

func (pr *pageRequest) zoneMatches(zone *search.Zone) (all []zoneMatch) {
	for _, match := range zone.Matches {
		name := orNone(match.Zone)
		_, filters, _ := strings.Cut(pr.Link("zone", name, "colour", ""), "?")
		f := zoneMatch{ZoneMatch: match, Link: "/ui/machines?" + filters}
		for _, number := range match.Pages {
			link := pr.Link("zone", name, "page", number)
			switch {
			case match.Zone == zone.Name && number == zone.Page:
			case match.Zone != zone.Name && len(match.Pages) == 1:
				f.Racks = append(f.Racks, option{link, "Show its racks"})
			default:
				f.Racks = append(f.Racks, option{link, fmt.Sprint("Page ", number)})
			}
		}
		all = append(all, f)
	}
	return all
}

type rackPage struct {
	Zone     *search.Zone
	Filters  filters
	Findings []zoneMatch
	Legend   *legend
	Racks    []rackDrawing
}

func (pr *pageRequest) showRacks() error {
	req := new(musterv1.ListInstancesRequest)
	if err := readFilters(pr.r.Form, req); err != nil {
		return err
	}
	zone, err := readRecords(pr, func(ctx context.Context, caller auth.Caller) (*search.Zone, error) {
		return pr.Search.Racks(ctx, caller, req, search.RackPage{Number: pr.pageNumber(), GroupBy: pr.Value("colour")})
	})
	if err != nil {
		return err
	}
	shown := rackPage{Zone: zone, Findings: pr.zoneMatches(zone), Legend: newLegend(zone, pr.Value("colour"))}
	for _, rack := range zone.Racks {
		shown.Racks = append(shown.Racks, shown.Legend.draw(rack))
	}

	zones := &input{Name: "zone", Label: "Zone", Kind: "select"}
	for _, name := range zone.Zones {
		zones.Options = append(zones.Options, option{orNone(name), cmp.Or(name, "No zone")})
	}
	colour := selectInput("colour", "Colour by", "", "Node", "power", "Power", "cluster", "Cluster", "pool", "Pool")
	f := pr.newForm(searchInput(machineSearchHint), zones, colour, pr.choiceInput("cluster", "Cluster", zone.Clusters), nodeInput(), installInput())
	zones.Value = orNone(zone.Name)
	shown.Filters = filters{form: f, Main: f.Inputs}
	return pr.render(page{Name: "racks", Title: "Racks", Live: true, Data: shown})
}
