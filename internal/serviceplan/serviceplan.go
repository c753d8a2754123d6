// Package serviceplan translates between a Service and the daemon: a Service into the facts that the daemon decides on,
// and the daemon's answer into a status. It is pure, and the shim and muster explain share it.
package serviceplan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-ccm/muster/internal/api/servicekeys"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Settings is the cloud-config's loadBalancers.
type Settings struct {
	Enabled bool `yaml:"enabled"`
	// Classes are the values of spec.loadBalancerClass that the shim serves. The empty text means no class.
	Classes []string `yaml:"classes"`
}

// DefaultSettings serves the Services without a class, because every announcer takes those.
func DefaultSettings() Settings { return Settings{Classes: []string{""}} }

// Check returns an error if the settings cannot work in a cluster of that name.
func (s Settings) Check(cluster string) error {
	switch {
	case s.Enabled && cluster == "":
		return errors.New("loadBalancers: needs the key cluster, because an address belongs to one cluster")
	case s.Enabled && len(s.Classes) == 0:
		return errors.New(`loadBalancers.classes: is empty, so no Service would be served; use [""] for those without a class`)
	default:
		return nil
	}
}

// The announcers act on their own annotations, so muster takes them as requests too. Otherwise the two would disagree.
var (
	addressKeys = []string{
		servicekeys.Addresses,
		"metallb.io/loadBalancerIPs", "metallb.universe.tf/loadBalancerIPs",
		"kube-vip.io/loadbalancerIPs",
		"lbipam.cilium.io/ips", "io.cilium/lb-ipam-ips",
		"projectcalico.org/loadBalancerIPs",
	}
	announcersPoolKeys = []string{"metallb.io/address-pool", "metallb.universe.tf/address-pool"}
)

// Key returns NAMESPACE/NAME, by which the daemon and the shim's cache know a Service.
func Key(service *v1.Service) string { return service.Namespace + "/" + service.Name }

// Gone returns the facts of a Service that does not exist.
func Gone(key string) *musterv1.ServiceFacts { return &musterv1.ServiceFacts{Service: key, Gone: true} }

// Claim returns only the facts that have the daemon record a Service's addresses.
// They ignore its spec, which may be invalid.
func Claim(service *v1.Service) *musterv1.ServiceFacts {
	return &musterv1.ServiceFacts{Service: Key(service), Unmanaged: true, Current: limitAddresses(Addresses(service))}
}

// Facts returns what the daemon needs to know about a Service. They are small and valid, whatever its users have written.
func (s Settings) Facts(service *v1.Service) *musterv1.ServiceFacts {
	key, spec := Key(service), &service.Spec
	if spec.Type != v1.ServiceTypeLoadBalancer {
		return Gone(key)
	}
	f := &musterv1.ServiceFacts{
		Service:          key,
		Unmanaged:        service.DeletionTimestamp != nil || !slices.Contains(s.Classes, ptr.Deref(spec.LoadBalancerClass, "")),
		Current:          limitAddresses(Addresses(service)),
		CurrentPool:      shorten(currentPool(service)),
		Requested:        limitAddresses(requested(service)),
		Pool:             shorten(service.Annotations[servicekeys.Pool]),
		Families:         families(spec),
		PrefersDualStack: ptr.Deref(spec.IPFamilyPolicy, "") == v1.IPFamilyPolicyPreferDualStack,
	}
	f.Annotated = f.Pool != "" || strings.TrimSpace(service.Annotations[servicekeys.Addresses]) != ""
	for _, key := range announcersPoolKeys {
		name := shorten(service.Annotations[key])
		f.AnnouncersPool = cmp.Or(f.AnnouncersPool, name)
		if name != f.AnnouncersPool {
			f.OtherAnnouncersPool = name
		}
	}
	if len(f.Requested) > 0 {
		f.Ports, f.LocalSelector = ports(spec), localSelector(service)
	}
	return f
}

// shorten returns valid UTF-8. It changes only a text that is no address and no pool's name, and never makes one.
func shorten(text string) string {
	const limit = 256
	text = strings.TrimSpace(text)
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}

// limitAddresses returns the different texts, up to one more than the daemon reads.
func limitAddresses(texts []string) (kept []string) {
	for _, text := range texts {
		if text = shorten(text); !slices.Contains(kept, text) {
			kept = append(kept, text)
		}
		if len(kept) > wire.MaxServiceAddresses {
			break
		}
	}
	return kept
}

// Addresses returns the IPs and host names in a Service's status.
func Addresses(service *v1.Service) (all []string) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if address := cmp.Or(ingress.IP, ingress.Hostname); address != "" {
			all = append(all, address)
		}
	}
	return all
}

// requested reads lists with commas, and Calico's JSON array.
func requested(service *v1.Service) (all []string) {
	isSeparator := func(r rune) bool { return strings.ContainsRune(`,[]"`, r) || unicode.IsSpace(r) }
	for _, key := range addressKeys {
		all = append(all, strings.FieldsFunc(service.Annotations[key], isSeparator)...)
	}
	return append(all, strings.Fields(service.Spec.LoadBalancerIP)...)
}

func families(spec *v1.ServiceSpec) (all []musterv1.IPFamily) {
	if len(spec.IPFamilies) == 0 { // a manifest that no API server has filled in
		return []musterv1.IPFamily{musterv1.IPFamily_IPV4}
	}
	for _, family := range spec.IPFamilies {
		all = append(all, musterv1.IPFamily(musterv1.IPFamily_value[strings.ToUpper(string(family))]))
	}
	return all
}

func ports(spec *v1.ServiceSpec) (all []string) {
	for _, port := range spec.Ports[:min(len(spec.Ports), wire.MaxSharedPorts+1)] {
		all = append(all, fmt.Sprintf("%.8s/%d", cmp.Or(port.Protocol, v1.ProtocolTCP), port.Port))
	}
	return all
}

// localSelector exists because a Service with the policy Local is announced only from the Nodes that have its pods.
// Two such Services with different pods would have their shared address announced from two Nodes.
func localSelector(service *v1.Service) string {
	if service.Spec.ExternalTrafficPolicy != v1.ServiceExternalTrafficPolicyLocal {
		return ""
	}
	selector := service.Spec.Selector
	if len(selector) == 0 { // its endpoints are its own
		selector = map[string]string{"": service.Name}
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", selector))
	return hex.EncodeToString(digest[:8])
}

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

	condition := metav1.Condition{
		Type: servicekeys.Condition, Status: metav1.ConditionTrue, Reason: string(nodeplan.ReasonAddressAssigned),
	}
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
