package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/testing/scaling"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestAnOldBackupOrAnEmptyStoreSwitchesNothing(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.allowControl()
	a := w.startScalingShim()
	wasStopping, wasSpare := w.newPool("stopping", "redfish")[0], w.newPool("spare", "redfish")[0]
	w.run("pool", "set", "stopping", "--force-off")
	w.bringUp(a, "stopping", 1)
	w.awaitGroup(a, "spare", "0-1, 0:")

	// The old state has a release that is not yet carried out. Then the drain is called off, and both machines get work.
	w.run("pool", "pause", "stopping")
	must(t, w.giveUp(a, "stopping", wasStopping))
	a.shim.Kill()
	w.run("pool", "resume", "stopping")
	w.run("backup", "old.backup")
	oldDisk := w.copyOfData()
	w.edit(wasStopping.Name, undrained)
	wasSpare.SetPower(true)
	a.shim = w.startShimWith(a.config)
	bothServe := func() {
		t.Helper()
		w.awaitMember(wasStopping, "SERVING", "")
		w.awaitMember(wasSpare, "SERVING", "")
		// If the store went back before the shim had listed these states, it would see no change until its next resync.
		w.await(func() error { return a.Refresh(t.Context()) })
	}
	bothServe()

	w.restartOn(oldDisk)
	bothServe()

	restored := filepath.Join(t.TempDir(), "restored")
	if output, err := w.muster("", "restore", "old.backup", "--data-dir", restored); err != nil || !strings.Contains(output, "pool is paused") {
		t.Fatalf("%v: %s", err, output)
	}
	copyFile(w, w.daemon.TokenFile(), filepath.Join(restored, filepath.Base(w.daemon.TokenFile())))
	w.restartOn(restored)
	bothServe()
	w.awaitNode(wasSpare.Name, "was protected by the pause", isKept)

	w.daemon.Kill()
	if a.Refresh(t.Context()) == nil {
		t.Error("without a daemon, Refresh succeeds")
	}
	if _, err := a.GroupOf(t.Context(), w.node(wasSpare.Name)); err == nil {
		t.Error("without a daemon, a Node's group is taken from an old listing")
	}
	a.shim.Kill()
	must(t, os.RemoveAll(w.daemon.DataDir))
	must(t, w.daemon.Start(t.Context()))
	a = w.startScalingShim()
	if groups, err := a.Groups(t.Context()); err != nil || len(groups) > 0 || w.giveUp(a, "spare", wasSpare) == nil {
		t.Errorf("an empty store has the groups %v (%v), or releases a machine", groups, err)
	}
	w.got(wasStopping, bmcsim.On)
	w.got(wasSpare)
}

func TestOfSeveralReplicasOnlyOneSendsACommand(t *testing.T) {
	t.Parallel()
	w := bare(t)
	etcd, err := w.rig.StartEtcd(t.Context(), 1)
	must(t, err)
	args := []string{"--etcd", etcd[0].URL, w.controlCredentials()}
	replicas := w.startReplicas(args, args, args)
	w.run("pool", "set", "p", "--cluster", "prod")
	h := w.newHost("n1", "redfish", "--pool", "p")
	h.SetPower(true)
	h.Ignore(bmcsim.Shutdown)

	daemon := w.connect(replicas[0])
	record, err := daemon.GetInstance(t.Context(), &musterv1.GetInstanceRequest{Ref: "n1"})
	must(t, err)
	seen := &musterv1.Observation{Id: "n1", Etag: record.Etag, JustRead: true, Node: &musterv1.ObservedNode{
		Name: "n1", Uid: "u", Ready: true, Managed: true, SystemUuid: h.UUID,
	}}
	advance := &musterv1.AdvancePoolMemberRequest{Ref: "p", Observation: seen}
	_, err = daemon.AdvancePoolMember(t.Context(), advance)
	must(t, err)
	seen.Node.AutoscalerTaint = new("1")
	_, err = daemon.ReleasePoolMembers(t.Context(), &musterv1.ReleasePoolMembersRequest{Ref: "p", Drained: []*musterv1.Observation{seen}})
	must(t, err)

	var calls sync.WaitGroup
	for i := range 12 {
		replica := w.connect(replicas[i%len(replicas)])
		calls.Go(func() {
			if _, err := replica.AdvancePoolMember(t.Context(), advance); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	w.got(h, bmcsim.Shutdown)
}

func TestLiesSwitchNoMachineOff(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.allowControl()
	a := w.startScalingShim()

	w.subtest("an editor points a member's record at a busy machine", func(w *world) {
		member, busy := w.newPool("edit", "redfish")[0], w.newHost("busy", "redfish")
		busy.SetPower(true)
		w.bringUp(a, "edit", 1)
		w.run("pool", "pause", "edit")
		must(w, w.giveUp(a, "edit", member))

		editor := strings.TrimSpace(w.run("token", "create", "--role", "editor"))
		w.run("set", "busy", "--uuid=", "--bmc=", "--bmc-credentials=", "--token", editor)
		w.run("set", member.Name, "--uuid", busy.UUID, "--bmc", "redfish://"+busy.redfish.Address(), "--token", editor)
		w.run("pool", "resume", "edit")
		w.awaitMember(member, "STOPPING", "its Node has the UUID")
		for _, command := range []string{"set busy --pool edit", "power busy --off --force"} {
			if output, _ := w.muster("", strings.Fields(command+" --token "+editor)...); !strings.Contains(output, "operator") {
				w.Errorf("%s: %s", command, output)
			}
		}
		w.got(busy)
	})

	w.subtest("a hostile Node claims a busy member's record", func(w *world) {
		h := w.newPool("claim", "redfish")[0]
		w.bringUp(a, "claim", 1)
		hostile := w.join("hostile", providerID(h.providerID()), systemUUID(h.UUID), running("192.0.2.66"), drained)
		w.awaitMember(h, "SERVING", "two Nodes")
		if err := a.Delete(w.Context(), "claim", hostile); err == nil {
			w.Error("the machine was released for another Node than its own")
		}
		w.awaitMember(h, "SERVING", "two Nodes")
		w.got(h, bmcsim.On)
	})

	w.subtest("a Node that was not drained is given up", func(w *world) {
		h := w.newPool("undrained", "redfish")[0]
		w.bringUp(a, "undrained", 1)
		if err := a.Delete(w.Context(), "undrained", w.node(h.Name)); err == nil || !strings.Contains(err.Error(), "has not been drained") {
			w.Errorf("got %v", err)
		}
	})
}

func TestAMachineWhoseDrainIsCalledOffWhileItsBMCIsAskedStaysOn(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.allowControl()
	config, err := w.daemon.CloudConfig(t.Context(), "prod", "--scale")
	must(t, err)
	a := w.startScalingShimWith(config + "nodeSelector: '!repair'\n")
	h := w.newHost("slow", "redfish")
	var hold, asked atomic.Bool
	inner := h.redfish.Config.Handler
	h.redfish.Config.Handler = http.HandlerFunc(func(out http.ResponseWriter, req *http.Request) {
		for hold.Load() && req.Context().Err() == nil && (asked.Load() || rig.HasTaint(w.node(h.Name), nodekeys.StoppingTaint)) {
			asked.Store(true)
			time.Sleep(10 * time.Millisecond)
		}
		inner.ServeHTTP(out, req)
	})
	w.run("pool", "set", "slow", "--cluster", "prod", "--allocatable", "cpu=4,memory=16Gi")
	w.run("set", h.Name, "--pool", "slow")
	w.bringUp(a, "slow", 1)

	hold.Store(true)
	must(t, w.giveUp(a, "slow", h))
	w.await(func() error {
		return unless(asked.Load(), "the BMC has not been asked while the Node had muster's own taint")
	})
	w.edit(h.Name, undrained)
	w.awaitMember(h, "SERVING", "")
	hold.Store(false)
	w.awaitNode(h.Name, "lost muster's taint", func(n *v1.Node) bool { return !rig.HasTaint(n, nodekeys.StoppingTaint) })
	w.got(h, bmcsim.On)

	w.edit(h.Name, label("repair", "yes"))
	w.awaitNode(h.Name, "was kept from the autoscaler outside nodeSelector", isKept)
}

func TestATokenThatMayNotScaleStopsTheAutoscalerBeforeItDrains(t *testing.T) {
	w := withCluster(t, currentRelease)
	address := "unix:" + filepath.Join(w.rig.Dir, "autoscaler.sock")
	w.startShim(fmt.Sprintf("autoscaler: {listen: %q}", address))
	client, err := scaling.Dial(address, insecure.NewCredentials())
	must(t, err)
	defer client.Close()
	w.await(func() error {
		err := client.Refresh(t.Context())
		return unless(status.Code(err) == codes.PermissionDenied, "Refresh gives %v", err)
	})
}
