package source

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// RememberFields is a migration to format 3, in which each record remembers what its source gave it.
//
// Format 2 knew only which fields a source's last import wrote in any record. Those become the source's, unless the
// record's history shows that somebody else has changed them. In doubt a value is not the source's, and so is not cleared.
func RememberFields(entries []store.Op) ([]store.Op, error) {
	last := map[string]*musterv1.Source{}
	for _, entry := range entries {
		if entry.Bucket == bucket {
			last[entry.Key] = new(musterv1.Source)
			if err := proto.Unmarshal(entry.Value, last[entry.Key]); err != nil {
				return nil, fmt.Errorf("source %q: %w", entry.Key, err)
			}
		}
	}
	return inventory.AddSourceFields(entries, func(in *musterv1.Instance, history []*musterv1.HistoryEntry) []string {
		source := last[keyOf(in.Source, "")]
		if confined := last[keyOf(in.Source, in.Cluster)]; isLater(confined, source) {
			source = confined
		}
		history = slices.DeleteFunc(history, func(entry *musterv1.HistoryEntry) bool {
			return entry.Actor == source.GetActor() && !entry.Time.AsTime().After(source.GetLastImportTime().AsTime())
		})
		written, _ := fields.Select(source.GetFields())
		return slices.DeleteFunc(slices.Sorted(maps.Keys(fields.Parts(in))), func(part string) bool {
			// The list does not say which types of address were written. Nearly every source has only this one.
			isOtherAddress := strings.HasPrefix(part, "addresses.") && !strings.HasPrefix(part, "addresses.InternalIP.")
			return !written.Has(part) || !fields.IsClearable(part) || isOtherAddress || mayHaveChanged(history, part)
		})
	})
}

func mayHaveChanged(history []*musterv1.HistoryEntry, part string) bool {
	field, key, _ := strings.Cut(part, ".")
	for _, entry := range history {
		for _, change := range entry.Changes {
			// A change of labels or variables shows the keys that changed, as far as its text has room.
			showsKeys := (field == "labels" || field == "variables") && !strings.HasSuffix(change.NewValue, "…")
			if change.Field == part || change.Field == field && (!showsKeys || strings.Contains(","+change.NewValue, ","+key+"=")) {
				return true
			}
		}
	}
	return false
}
