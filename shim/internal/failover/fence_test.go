package failover

import (
	"errors"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

func TestAFenceNeedsOnlyASilentKubelet(t *testing.T) {
	for _, c := range []struct {
		promise string
		edit    func(*world)
		tainted bool
		held    string
	}{
		{"no setting, BMC or shutdown taint is needed", func(*world) {}, true, ""},
		{"a live Lease holds it", func(w *world) { w.answerLeaseWith(nil) }, false, "still renews its Lease"},
		{"so does one that cannot be read", func(w *world) { w.answerLeaseWith(errors.New("forbidden")) }, false, "cannot read"},
		{"it is not for a later outage", func(w *world) { w.node.Status.Conditions[0].LastTransitionTime = metav1.Now() }, false, ""},
		{"nor for a frozen Node", func(w *world) { w.plan = nodeplan.Plan{Outcome: nodeplan.Frozen} }, false, ""},
	} {
		inWorld(t, c.promise, func(t *testing.T, w *world) {
			w.Planner.OutOfServiceTaint, w.power, w.node.Spec.Taints = false, nil, nil
			w.fencedOutage = nodeplan.NotReadyTime(w.node)
			c.edit(w)
			w.checks(t.Context(), 30)
			if tainted := strings.Contains(strings.Join(w.Patches(), ""), v1.TaintNodeOutOfService); tainted != c.tainted {
				t.Errorf("the patches are %s", w.Patches())
			}
			held := w.controller.FenceHeld(w.node)
			if (held != nil) != (c.held != "") || held != nil && !strings.Contains(held.Message, c.held) {
				t.Errorf("it is held by %v", held)
			}
		})
	}
}

// The report shows FenceHeld before any other notice, so an old one would hide why the Node is frozen.
func TestAFenceIsNoLongerShownAsHeldOnceTheNodeIsFrozen(t *testing.T) {
	inWorld(t, "and the report is told", func(t *testing.T, w *world) {
		w.fencedOutage = nodeplan.NotReadyTime(w.node)
		w.answerLeaseWith(nil)
		w.checks(t.Context(), 3)
		if w.controller.FenceHeld(w.node) == nil {
			t.Fatal("a live Lease does not hold the fence")
		}

		told := 0
		w.controller.OnFenceHeld = func(string) { told++ }
		w.plan = nodeplan.Plan{Outcome: nodeplan.Frozen}
		w.checks(t.Context(), 3)
		if held := w.controller.FenceHeld(w.node); held != nil || told != 1 {
			t.Errorf("it is held by %v, and the report was told %d times", held, told)
		}
	})
}
