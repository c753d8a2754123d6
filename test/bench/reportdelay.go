package main

import (
	"fmt"
	"os"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	nodesInCluster = 1000
	nodeChanges    = 20
	restarts       = 3
	// longOutage lets the shim's waits between attempts to connect grow to their longest.
	longOutage = 5 * time.Second
)

// A tally is what the daemon should say of one cluster.
type tally struct{ ready, notReady, withoutNode int32 }

// reportDelay measures how long the daemon's view is wrong. Two clusters report to the first of two replicas.
func (b *bench) reportDelay() {
	etcd := must(b.StartEtcd(b.ctx, 1))[0].URL
	inv := b.newInventory("--etcd", etcd)
	second := b.NewDaemon("--etcd", etcd)
	check(os.CopyFS(second.DataDir, os.DirFS(inv.DataDir))) // for the admin token
	other := b.startInventory(second)
	inv.fill(nodesInCluster + nodeChanges)

	c, edge := b.clusterWithNewNodes(nodesInCluster), b.clusterWithNewNodes(fewNodes)
	defer c.close()
	defer edge.close()
	must(edge.StartShim(edge.Kubeconfig, must(inv.CloudConfig(b.ctx, "edge"))))
	c.initialise(func() *rig.Process { return must(c.StartShim(c.Kubeconfig, must(inv.CloudConfig(b.ctx, cluster)))) })
	c.watch.Stop()
	want := tally{ready: nodesInCluster, withoutNode: nodeChanges}
	inv.awaitTally(want)

	slowest := map[string]float64{}
	var order []string
	note := func(work string, began time.Time) {
		if _, seen := slowest[work]; !seen {
			order = append(order, work)
		}
		slowest[work] = max(slowest[work], time.Since(began).Seconds())
	}
	change := func(work string, do func()) {
		began := time.Now()
		do()
		inv.awaitTally(want)
		note("a Node "+work, began)
		other.awaitTally(want)
		note("a Node "+work+", on another replica", began)
	}
	nodes := c.CoreV1().Nodes()
	for n := nodesInCluster; n < nodesInCluster+nodeChanges; n++ {
		change("joins", func() {
			must(nodes.Create(b.ctx, kubeletNode(n), metav1.CreateOptions{}))
			want.withoutNode, want.ready = want.withoutNode-1, want.ready+1
		})
		change("fails", func() {
			patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": %q, "status": "Unknown"}]}}`, v1.NodeReady)
			must(nodes.Patch(b.ctx, nameOf(n), types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"))
			want.ready, want.notReady = want.ready-1, want.notReady+1
		})
		change("is deleted", func() {
			check(nodes.Delete(b.ctx, nameOf(n), metav1.DeleteOptions{}))
			want.notReady, want.withoutNode = want.notReady-1, want.withoutNode+1
		})
	}
	other.Kill()

	// A Node is deleted during each outage, so that what the daemon has stored is wrong.
	restart := func(work string) {
		inv.Kill()
		check(nodes.Delete(b.ctx, nameOf(int(want.ready)-1), metav1.DeleteOptions{}))
		want.ready, want.withoutNode = want.ready-1, want.withoutNode+1
		time.Sleep(longOutage)
		check(inv.Start(b.ctx))
		began := time.Now()
		inv.muster("", "token", "resume", "--all") // a restore suspends the benchmark's token, but not the shims'
		inv.connect()                              // the old connection would wait before it tried again
		inv.awaitTally(want)
		note(work, began)
	}
	for n := range restarts {
		restart("the daemon restarts")
		file, store := fmt.Sprint("backup-", n), []string{"--etcd", etcd, "--etcd-prefix", fmt.Sprint("/restored-", n)}
		inv.muster("", "backup", file)
		inv.muster("", append([]string{"restore", file}, store...)...)
		inv.Args = store
		restart("the daemon starts from a backup")
	}

	for _, work := range order {
		b.addWithTarget("Slowest report after "+work, measurement{slowest[work], " s"}, atMost(2))
	}
}

// awaitTally waits until the answers behind muster status and muster list --node none are right for both clusters.
func (inv *inventory) awaitTally(want tally) {
	check(rig.Await(inv.ctx, func() error {
		all := must(inv.fleet.ListClusters(inv.ctx, new(musterv1.ListClustersRequest))).Clusters
		if len(all) != 2 || all[0].NodesWithoutMachine != fewNodes {
			return fmt.Errorf("the clusters are %v", all)
		}
		none := must(inv.ListInstances(inv.ctx, &musterv1.ListInstancesRequest{Node: "none"})).Instances
		got := tally{all[1].Ready, all[1].NotReady, all[1].WithoutNode}
		if got != want || len(none) != int(want.withoutNode) {
			return fmt.Errorf("the daemon has %+v, and lists %d without a Node; want %+v", got, len(none), want)
		}
		return nil
	}))
}
