// Package serviceplan translates between a Service and the daemon: a Service into the facts that the daemon decides on,
// and the daemon's answer into a status. It is pure, and the shim and muster explain share it.
package serviceplan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-ccm/muster/internal/api/servicekeys"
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

// Gone returns the facts of a Service that does not exist. Its key is NAMESPACE/NAME.
func Gone(key string) *musterv1.ServiceFacts { return &musterv1.ServiceFacts{Service: key, Gone: true} }

// Facts returns what the daemon needs to know about a Service.
func (s Settings) Facts(service *v1.Service) *musterv1.ServiceFacts {
	key, spec := service.Namespace+"/"+service.Name, &service.Spec
	if spec.Type != v1.ServiceTypeLoadBalancer {
		return Gone(key)
	}
	f := &musterv1.ServiceFacts{
		Service:          key,
		Unmanaged:        service.DeletionTimestamp != nil || !slices.Contains(s.Classes, ptr.Deref(spec.LoadBalancerClass, "")),
		Current:          Addresses(service),
		CurrentPool:      currentPool(service),
		Requested:        requested(service),
		Pool:             strings.TrimSpace(service.Annotations[servicekeys.Pool]),
		Families:         families(spec),
		PrefersDualStack: ptr.Deref(spec.IPFamilyPolicy, "") == v1.IPFamilyPolicyPreferDualStack,
	}
	f.Annotated = f.Pool != "" || strings.TrimSpace(service.Annotations[servicekeys.Addresses]) != ""
	for _, key := range announcersPoolKeys {
		f.AnnouncersPool = cmp.Or(f.AnnouncersPool, strings.TrimSpace(service.Annotations[key]))
	}
	if len(f.Requested) > 0 {
		f.Ports, f.LocalSelector = ports(spec), localSelector(service)
	}
	return f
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
	for _, port := range spec.Ports {
		all = append(all, fmt.Sprintf("%s/%d", cmp.Or(port.Protocol, v1.ProtocolTCP), port.Port))
	}
	return all
}

// localSelector exists because a Service with the policy Local is announced only from the Nodes that have its pods.
// Two such Services with different pods would have their shared address announced from two Nodes.
func localSelector(service *v1.Service) string {
	if service.Spec.ExternalTrafficPolicy != v1.ServiceExternalTrafficPolicyLocal {
		return ""
	}
	selector := maps.Clone(service.Spec.Selector)
	if len(selector) == 0 { // its endpoints are its own
		selector = map[string]string{"": service.Name}
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", selector))
	return hex.EncodeToString(digest[:8])
}
