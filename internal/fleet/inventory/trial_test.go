package inventory

import (
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Any viewer may ask for previews, so they must not add up.
func TestATrialLeavesNothingInTheIndex(t *testing.T) {
	stored, err := ledger.Decode(nil, Schema)
	if err != nil {
		t.Fatal(err)
	}
	ops, err := IndexOf(stored).Try([]*Edit{new(Creation(&musterv1.Instance{Name: "n1"}))})
	if err != nil {
		t.Fatal(err)
	}
	trial, err := stored.With(ops...)
	if err != nil || IndexOf(trial).First(record.ByName.Of("n1"), All) == nil || IndexOf(stored).secondary.len() > 0 {
		t.Fatalf("%v, and %d identifiers are left", err, IndexOf(stored).secondary.len())
	}
}
