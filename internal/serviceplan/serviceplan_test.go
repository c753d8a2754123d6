package serviceplan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/internal/api/servicekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func service(t *testing.T, text string) *v1.Service {
	t.Helper()
	s := &v1.Service{Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{{Port: 80, Protocol: v1.ProtocolTCP}}}}
	s.Namespace, s.Name = "a", "s"
	if err := yaml.UnmarshalStrict([]byte(text), s); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestFacts(t *testing.T) {
	const asks = `'requested': ['10.0.0.1', '2001:db8::1'], 'ports': ['TCP/80']`
	for text, fields := range map[string]string{
		"spec: {loadBalancerClass: example.com/other}":                                                `'unmanaged': true`,
		"metadata: {deletionTimestamp: '2026-03-01T12:00:00Z'}":                                       `'unmanaged': true`,
		"status: {loadBalancer: {ingress: [{hostname: lb.example.com}]}}":                             `'current': ['lb.example.com']`,
		"spec: {ipFamilyPolicy: PreferDualStack}":                                                     `'prefersDualStack': true`,
		"spec: {loadBalancerIP: 10.0.0.1}":                                                            `'requested': ['10.0.0.1'], 'ports': ['TCP/80']`,
		"metadata: {annotations: {muster.internal/address-pool: ' lan'}}":                             `'pool': 'lan', 'annotated': true`,
		"metadata: {annotations: {metallb.io/address-pool: lan}}":                                     `'announcersPool': 'lan'`,
		"metadata: {annotations: {metallb.io/address-pool: a, metallb.universe.tf/address-pool: b}}":  `'announcersPool': 'a', 'otherAnnouncersPool': 'b'`,
		"metadata: {annotations: {muster.internal/addresses: '10.0.0.1, 2001:db8::1'}}":               asks + `, 'annotated': true`,
		"metadata: {annotations: {kube-vip.io/loadbalancerIPs: '10.0.0.1,2001:db8::1'}}":              asks,
		`metadata: {annotations: {projectcalico.org/loadBalancerIPs: '["10.0.0.1", "2001:db8::1"]'}}`: asks,
	} {
		want := new(musterv1.ServiceFacts)
		if err := protojson.Unmarshal([]byte(strings.ReplaceAll("{'service': 'a/s', 'families': ['IPV4'], "+fields+"}", "'", `"`)), want); err != nil {
			t.Fatal(err)
		}
		if got := DefaultSettings().Facts(service(t, text)); !proto.Equal(got, want) {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func TestNoServiceHasFactsThatCannotBeSent(t *testing.T) {
	var distinct []string
	for i := range 100_000 {
		distinct = append(distinct, fmt.Sprint("2001:db8::", i))
	}
	for _, text := range []string{strings.Repeat("é", 600_000), strings.Join(distinct, " "), "10.0.0.\xff1"} {
		s := service(t, "")
		s.Spec.LoadBalancerIP, s.Annotations = text, map[string]string{servicekeys.Pool: text}
		for _, key := range slices.Concat(addressKeys, announcersPoolKeys) {
			s.Annotations[key] = text
		}
		s.Spec.Ports = slices.Repeat(s.Spec.Ports, 100_000)
		for field := range strings.FieldsSeq(text) {
			s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, v1.LoadBalancerIngress{Hostname: field})
		}
		for _, facts := range []*musterv1.ServiceFacts{DefaultSettings().Facts(s), Claim(s)} {
			if data, err := proto.Marshal(facts); err != nil || len(data) > 32<<10 || slices.Contains(facts.Requested, "10.0.0.1") {
				t.Errorf("%.20q: %d bytes, %v", text, len(data), err)
			}
		}
	}
}

func TestTheConditionRemembersThePoolOfExactlyTheseAddresses(t *testing.T) {
	s := service(t, "")
	s.Status = Status(s, &musterv1.Assignment{Outcome: musterv1.Assignment_ASSIGNED, Addresses: []string{"2001:db8::1", "10.0.0.1"}, Pool: "lan"})
	s.Status = Status(s, &musterv1.Assignment{Outcome: musterv1.Assignment_WAITING, Reason: "Why", Message: "some; trouble"})
	want := "[2001:db8::1 10.0.0.1] False Why 10.0.0.1 and 2001:db8::1 from the address pool lan; some; trouble"
	c := s.Status.Conditions[0]
	if got := fmt.Sprintf("%s %s %s %s", Addresses(s), c.Status, c.Reason, c.Message); got != want || currentPool(s) != "lan" {
		t.Errorf("got %s, and the pool %q", got, currentPool(s))
	}
	s.Status.LoadBalancer.Ingress[0].IP = "2001:db8::2"
	if pool := currentPool(s); pool != "" {
		t.Errorf("another writer's address is from %s", pool)
	}
}

func TestOnlyPortsThatAreOutOfDateAreWritten(t *testing.T) {
	content := &musterv1.Assignment{Outcome: musterv1.Assignment_ASSIGNED, Pool: "lan"}
	for ingress, changes := range map[string]bool{
		"{ip: 10.0.0.1, ipMode: VIP}":                        false, // as MetalLB leaves it
		"{ip: 10.0.0.1, ports: [{port: 80, protocol: TCP}]}": false, // as kube-vip does
		"{ip: 10.0.0.1, ports: [{port: 81, protocol: TCP}]}": true,
	} {
		s := service(t, "status: {loadBalancer: {ingress: ["+ingress+"]}}")
		if same := equality.Semantic.DeepEqual(Status(s, content).LoadBalancer, s.Status.LoadBalancer); same == changes {
			t.Errorf("%s: the status stays the same: %v", ingress, same)
		}
	}
}
