package inventory

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestUpdateTimeRisesThoughTheClockGoesBack(t *testing.T) {
	old := &Record{Instance: &musterv1.Instance{Name: "n", UpdateTime: timestamppb.Now()}}
	got := old.Edit(musterv1.HistoryEntry_UPDATE).stamp(time.Now().Add(-time.Hour)).AsTime()
	if !got.After(old.UpdateTime.AsTime()) {
		t.Errorf("%v is not after %v", got, old.UpdateTime.AsTime())
	}
}
