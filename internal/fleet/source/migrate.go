package source

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// lastImportTook is how long before its noted end a source's last import may have written a record.
const lastImportTook = time.Second

// RememberFields is a migration to format 3, in which each record remembers what its source gave it.
//
// Format 2 knew only which fields a source's last import wrote in any record. One of those becomes the source's if the
// record's history shows that the source wrote it last. In doubt a value is not the source's, and so is not cleared.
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
		source := last[keyOf(in.Source, nil)]
		if confined := last[keyOf(in.Source, auth.Only(in.Cluster))]; isLater(confined, source) {
			source = confined
		}
		written, _ := fields.Select(source.GetFields())
		return slices.DeleteFunc(slices.Sorted(maps.Keys(fields.Parts(in))), func(part string) bool {
			return !written.Has(part) || !fields.IsClearable(part) || !wasLastWrittenBy(source, part, history)
		})
	})
}

func wasLastWrittenBy(source *musterv1.Source, part string, history []*musterv1.HistoryEntry) (was bool) {
	field, key, _ := strings.Cut(part, ".")
	for _, entry := range history {
		isImport := isImportOf(source, entry)
		if isAdoption(entry) {
			was = isImport && entry.Action == musterv1.HistoryEntry_CREATE
		}
		for _, change := range entry.Changes {
			// A change of labels or variables shows the keys that changed, as far as its text has room.
			showsKeys := (field == "labels" || field == "variables") && change.Field == field
			switch {
			case change.Field == part, showsKeys && strings.Contains(","+change.NewValue, ","+key+"="):
				was = isImport
			case field == "taints" && change.Field == field && isImport && !namesTaint(change.OldValue, key):
				was = !strings.HasSuffix(change.OldValue, "…") && namesTaint(change.NewValue, key)
			case change.Field == field && (!showsKeys || strings.HasSuffix(change.NewValue, "…")):
				// It may be about another part of the field. A Node's address is not worth even that much of a guess.
				was = was && isImport && field != "addresses"
			}
		}
	}
	return was
}

// isImportOf is false in doubt, because people may share the source's token.
func isImportOf(source *musterv1.Source, entry *musterv1.HistoryEntry) bool {
	age := source.GetLastImportTime().AsTime().Sub(entry.Time.AsTime())
	return entry.Actor == source.GetActor() && (isAdoption(entry) || age >= 0 && age < lastImportTook)
}

// isAdoption reports whether a change has given a record a source, if it had one then.
func isAdoption(entry *musterv1.HistoryEntry) bool {
	setsSource := func(c *musterv1.FieldChange) bool { return c.Field == "source" }
	return entry.Action == musterv1.HistoryEntry_CREATE || slices.ContainsFunc(entry.Changes, setsSource)
}

// namesTaint reports whether a diff's list of taints has the key of KEY:EFFECT.
func namesTaint(list, taint string) bool {
	key, _, _ := strings.Cut(taint, ":")
	return strings.Contains(","+list, ","+key+"=") || strings.Contains(","+list, ","+key+":")
}
