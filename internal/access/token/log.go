package token

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// loggedFields are those that the change log shows. The secret must never be among them.
var loggedFields = []string{
	"role", "cluster", "region", "zone", "rack", "bootProfile", "instance", "autoApprove", "scale",
	"expireTime", "graceEndTime",
}

// logChange adds an item to the change log. old is nil for a new token, and next for a revoked one.
func logChange(tx *changelog.Tx, action string, old, next *musterv1.Token) {
	token := cmp.Or(next, old)
	item := &musterv1.ChangeItem{Kind: "token", Action: action, Name: token.Name, Cluster: token.Cluster}
	if old.GetCluster() != token.Cluster {
		item.FormerCluster = old.GetCluster()
	}
	for _, field := range loggedFields {
		before, after := fieldText(old, field), fieldText(next, field)
		if before != after {
			item.Changes = append(item.Changes, &musterv1.FieldChange{Field: field, OldValue: before, NewValue: after})
		}
	}
	tx.Log(item)
}

// fieldText returns "" for a field that is not set.
func fieldText(token *musterv1.Token, name string) string {
	m := token.ProtoReflect()
	switch field := m.Descriptor().Fields().ByJSONName(name); {
	case !m.Has(field):
		return ""
	case field.Message() != nil:
		return timeText(m.Get(field).Message().Interface().(*timestamppb.Timestamp))
	default:
		return m.Get(field).String()
	}
}

func timeText(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.RFC3339) }
