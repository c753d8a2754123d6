package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/muster-ccm/muster/internal/api/servicekeys"
	"github.com/muster-ccm/muster/internal/serviceplan"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const withLoadBalancers = "loadBalancers: {enabled: true}\n"

// The tests' Services are in the namespace default.
func (w *world) services() corev1.ServiceInterface {
	return w.cluster.CoreV1().Services(metav1.NamespaceDefault)
}

// cleanUpServices leaves a shared cluster without them when the test ends.
func (w *world) cleanUpServices() {
	w.Cleanup(func() {
		ctx := context.Background()
		list, err := w.services().List(ctx, metav1.ListOptions{})
		must(w, err)
		for _, s := range list.Items {
			if s.Name != "kubernetes" {
				must(w, w.services().Delete(ctx, s.Name, metav1.DeleteOptions{}))
			}
		}
	})
}

// startServiceShim serves the Services of a cluster with any name.
func (w *world) startServiceShim(cluster string) (s *shim, config string) {
	w.Helper()
	config, err := w.daemon.CloudConfig(w.Context(), cluster)
	must(w, err)
	return w.startShimWith(config+withLoadBalancers, "--leader-elect=false"), config + withLoadBalancers
}

func (w *world) expose(name string, edits ...func(*v1.Service)) *v1.Service {
	w.Helper()
	s := rig.NewService(name)
	for _, edit := range edits {
		edit(s)
	}
	s, err := w.services().Create(w.Context(), s, metav1.CreateOptions{})
	must(w, err)
	return s
}

func asksFor(ips string) func(*v1.Service) {
	return func(s *v1.Service) { s.Annotations[servicekeys.Addresses] = ips }
}

func (w *world) service(name string) *v1.Service {
	w.Helper()
	s, err := w.services().Get(w.Context(), name, metav1.GetOptions{})
	must(w, err)
	return s
}

func (w *world) deleteService(name string) {
	w.Helper()
	must(w, w.services().Delete(w.Context(), name, metav1.DeleteOptions{}))
}

func (w *world) patchService(name, patch string, subresource ...string) {
	w.Helper()
	_, err := w.services().Patch(w.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	must(w, err)
}

// request sets the annotation of the addresses that a Service asks for.
func (w *world) request(name, ips string) {
	w.Helper()
	w.patchService(name, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, servicekeys.Addresses, ips))
}

// writeAddress does what another allocator would.
func (w *world) writeAddress(name, ip string) {
	w.Helper()
	w.patchService(name, fmt.Sprintf(`{"status": {"loadBalancer": {"ingress": [{"ip": %q}]}}}`, ip), "status")
}

func ipsOf(s *v1.Service) string { return strings.Join(serviceplan.Addresses(s), " ") }

// reasonOf returns the reason of muster's condition, or "" if the Service has none.
func reasonOf(s *v1.Service) string {
	if c := meta.FindStatusCondition(s.Status.Conditions, servicekeys.Condition); c != nil {
		return c.Reason
	}
	return ""
}

// awaitService waits for a condition's reason, and for addresses that begin with a text. It returns the addresses.
func (w *world) awaitService(name, reason, prefix string) (ips string) {
	w.Helper()
	w.await(func() error {
		s := w.service(name)
		ips = ipsOf(s)
		return unless(reasonOf(s) == reason && strings.HasPrefix(ips, prefix), "%s has %v, want %s and %s", name, s.Status, reason, prefix)
	})
	return ips
}

func (w *world) awaitAddress(name, prefix string) string {
	w.Helper()
	return w.awaitService(name, "AddressAssigned", prefix)
}

// allocated returns what the daemon has allocated, as sorted lines of "IP CLUSTER NAME".
func (w *world) allocated() (lines []string) {
	w.Helper()
	var list musterv1.ListAddressesResponse
	must(w, protojson.Unmarshal([]byte(w.rest("GET", "/v1/addresses?state=ALLOCATED", "")), &list))
	for _, a := range list.Addresses {
		for _, service := range a.Services {
			lines = append(lines, strings.Join(append([]string{a.Ip, a.Cluster, strings.TrimPrefix(service, "default/")}, a.Conflicts...), " "))
		}
	}
	slices.Sort(lines)
	return lines
}

func (w *world) awaitAllocated(want ...string) {
	w.Helper()
	slices.Sort(want)
	w.await(func() error {
		got := w.allocated()
		return unless(slices.Equal(got, want), "the daemon has %q, want %q", got, want)
	})
}

// neverMoves watches the Services that exist. The function that it returns checks that none has had other addresses since.
func (w *world) neverMoves() (check func()) {
	list, err := w.services().List(w.Context(), metav1.ListOptions{})
	must(w, err)
	return func() {
		w.Helper()
		want := map[types.UID]string{}
		for _, s := range list.Items {
			want[s.UID] = ipsOf(&s)
		}
		history, err := w.services().Watch(w.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
		must(w, err)
		defer history.Stop()
		end := w.expose("end-of-history", func(s *v1.Service) { s.Spec = v1.ServiceSpec{ClusterIP: v1.ClusterIPNone} })
		w.deleteService(end.Name)
		for event := range history.ResultChan() {
			s := event.Object.(*v1.Service)
			if s.UID == end.UID {
				return
			}
			if before, existed := want[s.UID]; existed && ipsOf(s) != before {
				w.Errorf("%s had %q, and then %q", s.Name, before, ipsOf(s))
			}
		}
		w.Fatal("the watch has ended")
	}
}
