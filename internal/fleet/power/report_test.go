package power_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestPowerMovesNeitherEtagNorUpdateTime(t *testing.T) {
	f := fleettest.Open(t)
	before := f.Seed(`{'name':'n'}`)
	f.OK(f.ReportPower("n", musterv1.Power_OFF))
	after := f.OK(f.ReportPower("n", musterv1.Power_OFF))
	if after.Power.State != musterv1.Power_OFF || after.Power.ObserveTime == nil || f.Revision() != 2 ||
		after.Etag != before.Etag || !proto.Equal(after.UpdateTime, before.UpdateTime) {
		t.Errorf("%v became %v, at revision %d", before, after, f.Revision())
	}
	_, err := f.ReportPower("n", musterv1.Power_STATE_UNSPECIFIED)
	fleettest.Refused(t, err, refusal.Invalid, "ON, OFF or UNKNOWN")
}
