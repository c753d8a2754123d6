package netbox

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/importer"
)

func TestASyncKeepsTwoHallsRacksApart(t *testing.T) {
	device := func(name, location, rack string) Machine {
		return Machine{ExternalID: "device/" + name, Columns: map[string]string{
			"name": name, "status": "active", "site": "fra", "location": location, "rack": rack,
		}}
	}
	listing := &Listing{Machines: []Machine{
		device("a", "hall-1", "R12"), device("b", "hall-2", "R12"), device("c", "hall-1", "R13"),
		{ExternalID: "vm/1", Columns: map[string]string{"name": "v", "status": "active", "site": "fra"}},
	}}
	for mapping, want := range map[string][]string{
		"zone=site":              {"R12?", "R12?", "R13", ""},
		"rack={location}.{rack}": {"hall-1.R12", "hall-2.R12", "hall-1.R13", ""},
	} {
		file, err := Rules{Options: importer.Options{Map: []string{mapping}}}.Rows(listing)
		if err != nil {
			t.Fatal(err)
		}
		for i, row := range file.Rows {
			isKept := slices.Contains(row.Keep, "rack") // NetBox says nothing about a virtual machine's rack
			if row.Instance.Rack+strings.Repeat("?", len(row.Doubts)) != want[i] || len(row.Problems) > 0 || isKept != (want[i] == "") {
				t.Errorf("with --map %s: got %v, want the rack %q", mapping, row, want[i])
			}
		}
	}
}
