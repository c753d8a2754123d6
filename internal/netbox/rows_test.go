package netbox

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/importer"
)

func TestASyncRefusesItsOwnFieldsInAnySpelling(t *testing.T) {
	for _, typed := range []string{"state=retired", "state =retired", "external_id=7", "External ID=7"} {
		err := Rules{Options: importer.Options{Set: []string{typed}}}.Check()
		if err == nil || !strings.Contains(err.Error(), "by itself") {
			t.Errorf("--set %s: got %v", typed, err)
		}
	}
}

func TestASyncOwnsOnlyTheLabelsOfTagsInAnySpelling(t *testing.T) {
	for _, typed := range []string{"labels=tags", "Labels=tags", "labels = tags"} {
		columns := map[string]string{"name": "n1", "status": "active", "tags": "gpu"}
		listing := &Listing{Machines: []Machine{{ExternalID: "device/1", Columns: columns}}}
		file, err := Rules{Options: importer.Options{Map: []string{typed}}}.Rows(listing)
		if err != nil {
			t.Fatal(err)
		}
		if file.Rows[0].Instance.Labels["tags.netbox/gpu"] != "true" || slices.Contains(file.Replace, "labels") {
			t.Errorf("--map %s: got %v, which replaces %v", typed, file.Rows[0], file.Replace)
		}
	}
}
