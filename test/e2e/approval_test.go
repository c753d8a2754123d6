package e2e

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// No rule of uniqueness keeps the addresses of different clusters apart. The clusters a and b also compete for names, and c does not.
func TestApprovalsOnTwoReplicasShareNoNameAndNoAddress(t *testing.T) {
	t.Parallel()
	const perCluster, singly = 120, 5 // the rest is more than one of etcd's transactions holds
	w := bare(t)
	etcd, err := w.rig.StartEtcd(t.Context(), 1, "--unsafe-no-fsync")
	must(t, err)
	replicas := w.startReplicas([]string{"--etcd", etcd[0].URL}, []string{"--etcd", etcd[0].URL})
	w.run("subnet", "set", "lan", "--cidr", "198.18.0.0/23", "--allocate", "198.18.0.0/23")
	clusters := []string{"a", "b", "c"}
	var enrolments errgroup.Group
	enrolments.SetLimit(32)
	for i, cluster := range clusters {
		enroller := w.connectAs(strings.TrimSpace(w.run("token", "create", "--role", "enroll", "--cluster", cluster)), replicas[i%2])
		for n := range perCluster {
			name := fmt.Sprint(cluster, "-", n)
			facts := &musterv1.Instance{Name: name, Hardware: &musterv1.Hardware{Serial: name}}
			enrolments.Go(func() error {
				_, err := enroller.EnrollInstance(t.Context(), &musterv1.EnrollInstanceRequest{Instance: facts})
				return err
			})
		}
	}
	must(t, enrolments.Wait())

	patterns := []string{"n{seq:03}", "n{seq:03}", "other{seq}"}
	ipFrom := []string{"lan"}
	var oneByOne errgroup.Group
	for i, cluster := range clusters {
		c := w.connect(replicas[i%2])
		for n := range singly {
			oneByOne.Go(func() error {
				req := &musterv1.ApproveInstanceRequest{Ref: fmt.Sprint(cluster, "-", n), Name: patterns[i], IpFrom: ipFrom}
				_, err := c.ApproveInstance(t.Context(), req)
				return err
			})
		}
	}
	must(t, oneByOne.Wait())

	var allAtOnce errgroup.Group
	for i, cluster := range clusters {
		c := w.connect(replicas[i%2])
		approve := &musterv1.EditInstancesRequest_Approve_{Approve: &musterv1.EditInstancesRequest_Approve{Name: patterns[i], IpFrom: ipFrom}}
		req := &musterv1.EditInstancesRequest{Filter: &musterv1.ListInstancesRequest{Cluster: cluster}, Action: approve}
		allAtOnce.Go(func() error {
			for { // a machine whose values the other replica takes after the first commit is refused
				answer, err := c.EditInstances(t.Context(), req)
				if err != nil || answer.Impact.Refused == 0 {
					return err
				}
				t.Logf("the cluster %s has %d machines left", cluster, answer.Impact.Refused)
			}
		})
	}
	must(t, allAtOnce.Wait())

	page, err := w.connect(replicas[0]).ListInstances(t.Context(), new(musterv1.ListInstancesRequest))
	must(t, err)
	addresses := map[string]bool{}
	for i, in := range page.Instances {
		if want := fmt.Sprintf("n%03d", i+1); in.Cluster != "c" && in.Name != want {
			t.Errorf("want %s, got %s", want, in.Name)
		}
		for _, a := range in.Addresses {
			addresses[a.Address] = true
		}
	}
	if len(addresses) != len(clusters)*perCluster {
		t.Errorf("%d machines have %d addresses", len(page.Instances), len(addresses))
	}
}
