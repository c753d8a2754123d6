package loadbalancer

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/serviceplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller/controllertest"
)

// An Event that waited for a later sync would be lost in a restart.
func TestTheSyncThatWritesAnAddressPostsItsEvent(t *testing.T) {
	env := controllertest.NewEnv(t)
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
	if err := env.API.Tracker().Add(service); err != nil {
		t.Fatal(err)
	}
	c := New(env.Env, serviceplan.Settings{})
	answer := &musterv1.Assignment{Outcome: musterv1.Assignment_ASSIGNED, Addresses: []string{"192.0.2.1"}, Pool: "lan"}
	if err := c.apply(t.Context(), service, answer); err != nil {
		t.Fatal(err)
	}
	events, err := env.API.CoreV1().Events("shop").List(t.Context(), metav1.ListOptions{})
	if err != nil || len(events.Items) != 1 || events.Items[0].Reason != "AddressAssigned" {
		t.Errorf("got %v, and the error %v", events, err)
	}
}
