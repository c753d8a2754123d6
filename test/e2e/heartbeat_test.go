package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
)

// createLease writes the Lease of a kubelet whose clock is off by skew.
func (w *world) createLease(name string, skew time.Duration, seconds int32) {
	w.Helper()
	leases, now := w.cluster.CoordinationV1().Leases(v1.NamespaceNodeLease), metav1.NewMicroTime(time.Now().Add(skew))
	_, err := leases.Create(w.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       coordinationv1.LeaseSpec{RenewTime: &now, LeaseDurationSeconds: &seconds},
	}, metav1.CreateOptions{})
	must(w, err)
	w.Cleanup(func() { must(w, leases.Delete(context.Background(), name, metav1.DeleteOptions{})) })
}

// keepRenewingLease acts as a living kubelet until the test ends.
func (w *world) keepRenewingLease(name string, skew time.Duration) {
	w.Helper()
	w.createLease(name, skew, 40)
	leases := w.cluster.CoordinationV1().Leases(v1.NamespaceNodeLease)
	go wait.UntilWithContext(w.Context(), func(ctx context.Context) {
		patch := fmt.Appendf(nil, `{"spec": {"renewTime": %q}}`, time.Now().Add(skew).Format(metav1.RFC3339Micro))
		_, _ = leases.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}) // the next round tries again
	}, 200*time.Millisecond)
}

func TestAKubeletsClockDoesNotDecideAFailover(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.giveBMCCredentials()
	bmc := bmcsim.NewRedfish(t, nil)
	bmc.SetSystem("Off", machineUUID)
	w.startShim("outOfServiceTaint: true\n", "--leader-elect=false")
	goesDown := func(name string) {
		w.serving(name)
		w.setBMC(name, "redfish+http://"+bmc.Address())
		w.edit(name, notReady)
	}
	w.keepRenewingLease("behind", -time.Hour)
	goesDown("behind")
	w.createLease("ahead", time.Hour, 8)
	goesDown("ahead")

	w.subtest("a dead machine whose clock was ahead is taken out of service", func(w *world) {
		w.awaitEvent("ahead", "OutOfService")
	})
	w.subtest("a living one whose clock is behind is not", func(w *world) {
		if rig.HasTaint(w.node("behind"), outOfService) {
			w.Fatal("it was taken out of service")
		}
		w.awaitEvent("behind", "OutOfServiceHeld", "heartbeat")
	})
}
