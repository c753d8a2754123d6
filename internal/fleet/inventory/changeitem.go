package inventory

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Kind is the kind of a record's items in the change log.
const Kind = "machine"

// The actions of those items that an undo tells apart.
const (
	Created   = "created"
	Purged    = "purged"
	Confirmed = "confirmed"
)

var actionWords = map[musterv1.HistoryEntry_Action]string{
	musterv1.HistoryEntry_CREATE:        Created,
	musterv1.HistoryEntry_UPDATE:        "updated",
	musterv1.HistoryEntry_RETIRE:        "retired",
	musterv1.HistoryEntry_REINSTATE:     "reinstated",
	musterv1.HistoryEntry_POWER:         "updated",
	musterv1.HistoryEntry_ENROLL:        "enrolled",
	musterv1.HistoryEntry_APPROVE:       "approved",
	musterv1.HistoryEntry_CONFIRM:       Confirmed,
	musterv1.HistoryEntry_REPLACE_BOARD: "replaced the board of",
}

// ActionWord returns the word that the change log has for an action, such as "retired".
func ActionWord(action musterv1.HistoryEntry_Action) string { return actionWords[action] }

// changeItem describes a stamped edit for the change log, with what an undo needs. To keep the log small, Before and
// After have only the fields and labels that changed, and Changes has only the fields' names.
func (e Edit) changeItem(changes []*musterv1.FieldChange) *musterv1.ChangeItem {
	if e.Next == nil {
		old := e.Old.Instance
		return &musterv1.ChangeItem{Kind: Kind, Action: Purged, Name: old.Name, Id: old.Id, Cluster: old.Cluster, Before: old}
	}
	item := &musterv1.ChangeItem{Kind: Kind, Action: actionWords[e.Action], Name: e.Next.Name, Id: e.Next.Id, Cluster: e.Next.Cluster}
	if e.Old == nil {
		return item
	}
	if e.Old.Cluster != e.Next.Cluster {
		item.FormerCluster = e.Old.Cluster
	}
	// The id of a purged record may be used again, so createTime says which record this was.
	item.Before = &musterv1.Instance{CreateTime: e.Old.CreateTime}
	item.After = new(musterv1.Instance)
	for _, change := range changes {
		item.Changes = append(item.Changes, &musterv1.FieldChange{Field: change.Field})
		name, _, _ := strings.Cut(change.Field, ".")
		field := e.Next.ProtoReflect().Descriptor().Fields().ByJSONName(name)
		shareField(item.Before, e.Old.Instance, field)
		shareField(item.After, e.Next, field)
	}
	if given := partsOfFields(e.Old.Given.GetGiven(), changes); len(given) > 0 { // an undo gives them back to the source
		item.Before.Source, item.Before.SourceFields = e.Old.Source, &musterv1.SourceFields{Given: given}
	}
	item.Before.Labels, item.After.Labels =
		labelsNotIn(item.Before.Labels, item.After.Labels), labelsNotIn(item.After.Labels, item.Before.Labels)
	item.Before.Variables, item.After.Variables =
		labelsNotIn(item.Before.Variables, item.After.Variables), labelsNotIn(item.After.Variables, item.Before.Variables)
	if e.Action == musterv1.HistoryEntry_RETIRE {
		item.After.RetireTime = e.Next.RetireTime
	}
	return item
}

// ChangesOf returns an item's changes with their values. Of a record's changes, the log stores only the fields' names.
func ChangesOf(item *musterv1.ChangeItem) []*musterv1.FieldChange {
	if item.Before == nil || item.After == nil {
		return item.Changes
	}
	return slices.DeleteFunc(fields.Diff(item.Before, item.After), func(found *musterv1.FieldChange) bool {
		// Before may also name the source, for an undo.
		return !slices.ContainsFunc(item.Changes, func(c *musterv1.FieldChange) bool { return c.Field == found.Field })
	})
}

// partsOfFields returns those parts that are in a changed field.
func partsOfFields(parts []string, changes []*musterv1.FieldChange) []string {
	return slices.DeleteFunc(slices.Clone(parts), func(part string) bool {
		return !slices.ContainsFunc(changes, func(c *musterv1.FieldChange) bool { return strings.HasPrefix(part, c.Field) })
	})
}

// Mention returns the item for something that is done to a machine, and not to its record, such as a power command.
func (r *Record) Mention(action string) *musterv1.ChangeItem {
	return &musterv1.ChangeItem{Kind: Kind, Action: action, Name: r.Name, Id: r.Id, Cluster: r.Cluster}
}

// IsMention reports whether Mention made an item.
func IsMention(item *musterv1.ChangeItem) bool {
	return item.Kind == Kind && item.Before == nil && !slices.Contains(slices.Collect(maps.Values(actionWords)), item.Action)
}

func shareField(to, from *musterv1.Instance, field protoreflect.FieldDescriptor) {
	if from.ProtoReflect().Has(field) {
		to.ProtoReflect().Set(field, from.ProtoReflect().Get(field))
	}
}

// labelsNotIn returns the labels that other lacks, or has another value for.
func labelsNotIn(labels, other map[string]string) map[string]string {
	differing := maps.Clone(labels)
	maps.DeleteFunc(differing, func(key, value string) bool {
		otherValue, ok := other[key]
		return ok && otherValue == value
	})
	return differing
}
