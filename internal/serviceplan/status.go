package serviceplan

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/api/servicekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Status returns the status that a Service should have after the daemon's answer. It never clears an address.
func Status(service *v1.Service, answer *musterv1.Assignment) v1.ServiceStatus {
	if answer.Outcome == musterv1.Assignment_FOREIGN {
		return WithoutCondition(service)
	}
	next := service.DeepCopy()
	ingress := &next.Status.LoadBalancer.Ingress
	if len(answer.Addresses) > 0 {
		*ingress = nil
		for _, ip := range answer.Addresses {
			*ingress = append(*ingress, v1.LoadBalancerIngress{IP: ip, Ports: portStatuses(service)})
		}
	}
	// kube-vip drops an address whose ports are out of date. MetalLB removes the ports, so missing ones are not put back.
	for i, entry := range *ingress {
		if len(entry.Ports) > 0 && !samePorts(entry.Ports, portStatuses(service)) {
			(*ingress)[i].Ports = portStatuses(service)
		}
	}

	condition := metav1.Condition{Type: servicekeys.Condition, Status: metav1.ConditionTrue, Reason: string(nodeplan.ReasonAddressAssigned)}
	if answer.Outcome != musterv1.Assignment_ASSIGNED {
		condition.Status, condition.Reason = metav1.ConditionFalse, answer.Reason
	}
	parts := []string{Origin(Addresses(next), cmp.Or(answer.Pool, currentPool(next))), answer.Message}
	condition.Message = strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
	meta.SetStatusCondition(&next.Status.Conditions, condition)
	return next.Status
}

// WithoutCondition returns the status of a Service that muster does not serve.
func WithoutCondition(service *v1.Service) v1.ServiceStatus {
	status := service.Status.DeepCopy()
	meta.RemoveStatusCondition(&status.Conditions, servicekeys.Condition)
	return *status
}

// HasCondition reports whether the shim has written to a Service.
func HasCondition(service *v1.Service) bool {
	return meta.FindStatusCondition(service.Status.Conditions, servicekeys.Condition) != nil
}

// Origin is how the condition's message begins. It is empty without a pool.
//
// The shim reads it back. A daemon that has lost its pools can then tell a Service whose request has
// changed from one that merely has an address which the daemon does not know.
func Origin(addresses []string, pool string) string {
	if pool == "" {
		return ""
	}
	return originPrefix(addresses) + pool
}

func originPrefix(addresses []string) string {
	return strings.Join(slices.Sorted(slices.Values(addresses)), " and ") + " from the address pool "
}

// currentPool returns the pool that the condition names, if the condition is about the current addresses.
func currentPool(service *v1.Service) string {
	condition := meta.FindStatusCondition(service.Status.Conditions, servicekeys.Condition)
	if condition == nil {
		return ""
	}
	rest, isCurrent := strings.CutPrefix(condition.Message, originPrefix(Addresses(service)))
	if !isCurrent {
		return ""
	}
	pool, _, _ := strings.Cut(rest, ";")
	return pool
}

func portStatuses(service *v1.Service) (all []v1.PortStatus) {
	for _, port := range service.Spec.Ports {
		all = append(all, v1.PortStatus{Port: port.Port, Protocol: port.Protocol})
	}
	return all
}

func samePorts(a, b []v1.PortStatus) bool {
	return slices.EqualFunc(a, b, func(x, y v1.PortStatus) bool { return x.Port == y.Port && x.Protocol == y.Protocol })
}
