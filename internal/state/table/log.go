package table

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// changeItem describes a write for the change log. old is nil for a new resource, and next for a deleted one.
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
	item.Changes = Changes(old, next, t.Summary)
	return item
}

// notSettings are the fields that the daemon fills in.
var notSettings = []protoreflect.Name{"name", "etag", "status", "paused", "warning", "usage"}

// IsSetting reports whether a resource's field is one that a write gives.
func IsSetting(field protoreflect.FieldDescriptor) bool {
	return !slices.Contains(notSettings, field.Name())
}

// Changes returns the settings that differ between two versions of a resource, either of which may be nil. summary is
// that of its Table. A value that it leaves out is shown as a hash.
func Changes[R proto.Message](old, next R, summary func(R) R) (changes []*musterv1.FieldChange) {
	shown := func(resource R, field protoreflect.FieldDescriptor) string {
		const maxText = 512
		if !resource.ProtoReflect().Has(field) {
			return ""
		}
		text := valueText(resource.ProtoReflect().Get(field))
		switch {
		case summary != nil && !summary(resource).ProtoReflect().Has(field):
			return hashText(text)
		case len(text) > maxText: // the difference may be in the rest
			return strings.ToValidUTF8(text[:maxText], "") + "… " + hashText(text)
		default:
			return text
		}
	}
	fields := next.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !IsSetting(field) {
			continue
		}
		if before, after := shown(old, field), shown(next, field); before != after {
			changes = append(changes, &musterv1.FieldChange{Field: field.JSONName(), OldValue: before, NewValue: after})
		}
	}
	return changes
}

// hashText returns the start of what sha256sum prints.
func hashText(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("sha256:%x", sum[:6])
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
