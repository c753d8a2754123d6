package search_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/search"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestBrowsingSortsAndCountsWhatTheCallerSees(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','cluster':'prod','zone':'z','rackUnit':10,`+fleettest.IP(10)+`}`,
		`{'name':'b','cluster':'edge','zone':'z','rackUnit':9,`+fleettest.IP(100)+`}`,
		`{'name':'c','state':'PENDING','zone':'y',`+fleettest.IP(9)+`}`, `{'name':'gone','state':'RETIRED'}`)
	f.Later = time.Minute
	f.OK(f.Patch("b", "{'notes':'changed last'}"))
	for _, c := range []struct {
		promise, cluster, filter string
		window                   search.Window
		want                     string
	}{
		{"an unknown column means the name", "", "{}", search.Window{Sort: "colour", Size: 9}, "a b c of 3"},
		{"a minus reverses the order", "", "{}", search.Window{Sort: "-name", Size: 9}, "c b a of 3"},
		{"addresses sort as numbers", "", "{}", search.Window{Sort: "address", Size: 9}, "c a b of 3"},
		{"and so do rack units", "", "{}", search.Window{Sort: "place", Size: 9}, "c b a of 3"},
		{"the latest change comes first", "", "{}", search.Window{Sort: "updated", Size: 1}, "b of 3"},
		{"the total is more than the window", "", "{}", search.Window{Offset: 1, Size: 1}, "b of 3"},
		{"a window after the end is the last page", "", "{}", search.Window{Offset: 8, Size: 2}, "c of 3"},
		{"under a filter too", "", "{'zone':'z'}", search.Window{Size: 1}, "a of 2"},
		{"retired machines count if they are asked for", "", "{'state':['RETIRED','PENDING']}", search.Window{Size: 1}, "c of 2"},
		{"another cluster's machines do not count", "prod", "{}", search.Window{Size: 1}, "a of 2"},
	} {
		filter := fleettest.Parse(t, new(musterv1.ListInstancesRequest), c.filter)
		listing, err := f.Search.Browse(t.Context(), auth.Caller{Clusters: auth.Only(c.cluster)}, filter, c.window)
		fleettest.Must(t, err)
		var names []string
		for _, m := range listing.Machines {
			names = append(names, m.Name)
		}
		if got := fmt.Sprint(strings.Join(names, " "), " of ", listing.Total); got != c.want {
			t.Errorf("%s: got %s, want %s", c.promise, got, c.want)
		}
	}
}

func TestSortedPagesHaveEachMachineOnceAndEqualOnesByName(t *testing.T) {
	var records []string
	for i, model := range strings.Split("zxyxzzyxxyz", "") {
		records = append(records, fmt.Sprintf(`{'name':'%c','instanceType':'%s'}`, 'a'+i, model))
	}
	f := fleettest.Open(t, records...)
	for order, want := range map[string]string{"type": "bdhicgjaefk", "-type": "aefkcgjbdhi", "-name": "kjihgfedcba"} {
		for size := 1; size <= len(records); size++ {
			got := ""
			for offset := 0; offset < len(records); offset += size {
				window := search.Window{Sort: order, Offset: offset, Size: size}
				listing, err := f.Search.Browse(t.Context(), fleettest.Tester, new(musterv1.ListInstancesRequest), window)
				fleettest.Must(t, err)
				for _, m := range listing.Machines {
					got += m.Name
				}
			}
			if got != want {
				t.Errorf("by %s in pages of %d: got %s, want %s", order, size, got, want)
			}
		}
	}
}
