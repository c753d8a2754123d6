package e2e

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Each replica approves another cluster's machines, so no rule of uniqueness keeps their addresses apart.
func TestApprovalsOnTwoReplicasShareNoNameAndNoAddress(t *testing.T) {
	const perCluster, singly = 80, 10 // the rest is more than one of etcd's transactions holds
	w := &world{TB: t, rig: newRig(t)}
	etcd, err := w.rig.StartEtcd(t.Context(), 1, "--unsafe-no-fsync")
	must(t, err)
	replicas := w.startReplicas([]string{"--etcd", etcd[0].URL}, []string{"--etcd", etcd[0].URL})
	w.run("subnet", "set", "lan", "--cidr", "192.0.2.0/24", "--allocate", "192.0.2.0/24")
	clusters := []string{"a", "b"}
	for i, cluster := range clusters {
		enroller := w.connectAs(strings.TrimSpace(w.run("token", "create", "--role", "enroll", "--cluster", cluster)), replicas[i])
		for n := range perCluster {
			name := fmt.Sprint(cluster, "-", n)
			facts := &musterv1.Instance{Name: name, Hardware: &musterv1.Hardware{Serial: name}}
			_, err := enroller.EnrollInstance(t.Context(), &musterv1.EnrollInstanceRequest{Instance: facts})
			must(t, err)
		}
	}

	const pattern = "n{seq:03}"
	ipFrom := []string{"lan"}
	var oneByOne errgroup.Group
	for i, cluster := range clusters {
		c := w.connect(replicas[i])
		for n := range singly {
			oneByOne.Go(func() error {
				_, err := c.ApproveInstance(t.Context(), &musterv1.ApproveInstanceRequest{Ref: fmt.Sprint(cluster, "-", n), Name: pattern, IpFrom: ipFrom})
				return err
			})
		}
	}
	must(t, oneByOne.Wait())

	var allAtOnce errgroup.Group
	for i, cluster := range clusters {
		c := w.connect(replicas[i])
		approve := &musterv1.EditInstancesRequest_Approve_{Approve: &musterv1.EditInstancesRequest_Approve{Name: pattern, IpFrom: ipFrom}}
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
		if want := fmt.Sprintf("n%03d", i+1); in.Name != want || len(in.Addresses) != 1 {
			t.Fatalf("want %s with one address, got %v", want, in)
		}
		addresses[in.Addresses[0].Address] = true
	}
	if len(addresses) != 2*perCluster {
		t.Errorf("%d machines have %d addresses", len(page.Instances), len(addresses))
	}
}
