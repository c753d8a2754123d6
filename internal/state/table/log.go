package table

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// changeItem describes a write for the change log. old is nil for a new resource, and next for a deleted one.
// It names every field that changed, but has only the values that Summary shows.
func (t *Table[R]) changeItem(old, next R) *musterv1.ChangeItem {
	var none R
	item := &musterv1.ChangeItem{Kind: t.Noun, Action: "updated", Name: next.GetName(), Cluster: clusterOf(next)}
	switch {
	case old == none:
		item.Action = "created"
	case next == none:
		item.Action, item.Name, item.Cluster = "deleted", old.GetName(), clusterOf(old)
	case clusterOf(old) != item.Cluster:
		item.FormerCluster = clusterOf(old)
	}
	shown := func(resource R, field protoreflect.FieldDescriptor) string {
		if resource != none && t.Summary != nil {
			resource = t.Summary(resource)
		}
		if !resource.ProtoReflect().Has(field) {
			return ""
		}
		return fmt.Sprintf("%.512s", valueText(resource.ProtoReflect().Get(field)))
	}
	fields := next.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		same := old.ProtoReflect().Get(field).Equal(next.ProtoReflect().Get(field))
		if !same && field.Name() != "name" && field.Name() != "etag" {
			item.Changes = append(item.Changes,
				&musterv1.FieldChange{Field: field.JSONName(), OldValue: shown(old, field), NewValue: shown(next, field)})
		}
	}
	return item
}

func valueText(value protoreflect.Value) string {
	var items []string
	switch v := value.Interface().(type) {
	case protoreflect.List:
		for i := range v.Len() {
			items = append(items, valueText(v.Get(i)))
		}
	case protoreflect.Map:
		for key, item := range v.Range {
			items = append(items, key.String()+"="+valueText(item))
		}
		slices.Sort(items)
	case protoreflect.Message:
		if duration, ok := v.Interface().(*durationpb.Duration); ok {
			return duration.AsDuration().String()
		}
		return fmt.Sprint(v.Interface())
	default:
		return value.String()
	}
	return strings.Join(items, ",")
}
