package token

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// loggedFields are those that the change log shows. The secret must never be among them.
var loggedFields = []struct {
	name string
	text func(*musterv1.Token) string
}{
	{"role", (*musterv1.Token).GetRole},
	{"cluster", (*musterv1.Token).GetCluster},
	{"region", (*musterv1.Token).GetRegion},
	{"zone", (*musterv1.Token).GetZone},
	{"rack", (*musterv1.Token).GetRack},
	{"bootProfile", (*musterv1.Token).GetBootProfile},
	{"instance", (*musterv1.Token).GetInstance},
	{"autoApprove", func(t *musterv1.Token) string { return boolText(t.GetAutoApprove()) }},
	{"scale", func(t *musterv1.Token) string { return boolText(t.GetScale()) }},
	{"expireTime", func(t *musterv1.Token) string { return timeText(t.GetExpireTime()) }},
	{"graceEndTime", func(t *musterv1.Token) string { return timeText(t.GetGraceEndTime()) }},
}

// logChange adds an item to the change log. old is nil for a new token, and next for a revoked one.
func logChange(tx *changelog.Tx, action string, old, next *musterv1.Token) {
	token := cmp.Or(next, old)
	item := &musterv1.ChangeItem{Kind: "token", Action: action, Name: token.Name, Cluster: token.Cluster}
	if old.GetCluster() != token.Cluster {
		item.FormerCluster = old.GetCluster()
	}
	for _, field := range loggedFields {
		before, after := field.text(old), field.text(next)
		if before != after {
			item.Changes = append(item.Changes, &musterv1.FieldChange{Field: field.name, OldValue: before, NewValue: after})
		}
	}
	tx.Log(item)
}

func boolText(b bool) string {
	if !b {
		return ""
	}
	return "true"
}

func timeText(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}
