package failover

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller/controllertest"
)

const period = 5 * time.Second

var shutdown = v1.Taint{Key: cloudproviderapi.TaintNodeShutdown, Effect: v1.TaintEffectNoSchedule}

// A world starts with a Node that meets every condition for a failover. It is also the daemon.
type world struct {
	controllertest.Env
	musterv1.InventoryServiceClient
	controller   *Controller
	node         *v1.Node
	plan         nodeplan.Plan
	power        *musterv1.Power
	powerErr     error
	powerCalls   int
	fencedOutage *timestamppb.Timestamp
}

// inWorld runs a test on a fake clock.
func inWorld(t *testing.T, name string, test func(*testing.T, *world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{
				node: &v1.Node{
					ObjectMeta: metav1.ObjectMeta{
						Name: "n", UID: "first", ResourceVersion: "7", Annotations: map[string]string{nodekeys.SyncAnnotation: "{}"},
					},
					Spec:   v1.NodeSpec{Taints: []v1.Taint{shutdown}},
					Status: v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown}}},
				},
				plan:  nodeplan.Plan{Outcome: nodeplan.Managed, Instance: &musterv1.Instance{Id: "m", Name: "m"}},
				power: &musterv1.Power{State: musterv1.Power_OFF, Source: musterv1.Power_BMC},
			}
			w.Env = controllertest.NewEnv(t, w.node) // the cache holds w.node itself, so it shows each edit
			w.Daemon.InventoryServiceClient, w.Planner.OutOfServiceTaint = w, true
			w.controller = New(w.Env.Env, func(context.Context, *v1.Node) (nodeplan.Plan, error) { return w.plan, nil }, period, 1)
			w.controller.OnFenceHeld = func(string) {}
			defer w.controller.queue.ShutDown()
			test(t, w)
		})
	})
}

func (w *world) CheckPower(_ context.Context, req *musterv1.CheckPowerRequest, _ ...grpc.CallOption) (*musterv1.CheckPowerResponse, error) {
	w.powerCalls++
	if w.powerErr != nil {
		return nil, w.powerErr
	}
	answer := &musterv1.CheckPowerResponse{Power: w.power, ReadingAge: durationpb.New(0)}
	if w.fencedOutage != nil && proto.Equal(req.NotReadyTime, w.fencedOutage) {
		answer.Fence = &musterv1.Fence{Reason: "burnt", Actor: "ana"}
	}
	return answer, nil
}

// checks syncs the Node once per period. Some cases are about syncs that fail, so it ignores their errors.
func (w *world) checks(ctx context.Context, count int) {
	for range count {
		time.Sleep(period)
		_ = w.controller.sync(ctx, "n")
	}
}

func (w *world) setReady() { w.node.Status.Conditions[0].Status = v1.ConditionTrue }

func (w *world) answerLeaseWith(err error) {
	w.API.PrependReactor("get", "leases", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())}}, err
	})
}

func TestADeadMachinesNodeIsTakenOutOfServiceAtTheSecondReading(t *testing.T) {
	inWorld(t, "on the condition that it has not changed", func(t *testing.T, w *world) {
		w.checks(t.Context(), 1)
		if !w.controller.IsOff(w.node) || len(w.Patches()) > 0 {
			t.Fatalf("after one reading, off is %v and the patches are %s", w.controller.IsOff(w.node), w.Patches())
		}
		w.checks(t.Context(), 1)
		got := strings.Join(w.Patches(), "\n")
		if !strings.Contains(got, v1.TaintNodeOutOfService) || !strings.Contains(got, `"resourceVersion":"7"`) {
			t.Errorf("the patches are %s", got)
		}
	})
}

func TestEachDoubtKeepsANodeInService(t *testing.T) {
	for doubt, edit := range map[string]func(*world){
		"the setting is off":        func(w *world) { w.Planner.OutOfServiceTaint = false },
		"the Node was never synced": func(w *world) { w.node.Annotations = nil },
		"the Node is Ready":         (*world).setReady,
		"the Node is frozen":        func(w *world) { w.plan = nodeplan.Plan{Outcome: nodeplan.Frozen} },
		"the record is retired":     func(w *world) { w.plan.Outcome = nodeplan.Retired },
		"the UUIDs differ":          func(w *world) { w.plan.Notices = []nodeplan.Notice{{Reason: nodeplan.ReasonHardwareChanged}} },
		"the machine is on":         func(w *world) { w.power.State = musterv1.Power_ON },
		"off was only reported":     func(w *world) { w.power.Source = musterv1.Power_REPORTED },
		"the daemon is down":        func(w *world) { w.powerErr = errors.New("down") },
		"the kubelet is alive":      func(w *world) { w.answerLeaseWith(nil) },
		"the Lease cannot be read":  func(w *world) { w.answerLeaseWith(errors.New("forbidden")) },
		"it has no shutdown taint":  func(w *world) { w.node.Spec.Taints = nil },
	} {
		inWorld(t, doubt, func(t *testing.T, w *world) {
			edit(w)
			w.checks(t.Context(), 30)
			if patches := w.Patches(); len(patches) > 0 {
				t.Errorf("the patches are %s", patches)
			}
		})
	}
}

func TestAReadingOfOffCountsOnlyForItsOwnOutage(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"the Node is Ready":        (*world).setReady,
		"another Node is named so": func(w *world) { w.node.UID = "second" },
		"another outage has begun": func(w *world) { w.node.Status.Conditions[0].LastTransitionTime = metav1.Now() },
		"the next check fails": func(w *world) {
			w.powerErr = errors.New("down")
			w.checks(context.Background(), 1)
		},
		"the Node is frozen since": func(w *world) {
			w.plan = nodeplan.Plan{Outcome: nodeplan.Frozen}
			w.checks(context.Background(), 1)
		},
	} {
		inWorld(t, name, func(t *testing.T, w *world) {
			w.checks(t.Context(), 1)
			edit(w)
			if w.controller.IsOff(w.node) {
				t.Error("the Node still counts as off")
			}
			w.checks(t.Context(), 1)
			if patches := w.Patches(); len(patches) > 0 {
				t.Errorf("the patches are %s", patches)
			}
		})
	}
}

func TestTheDaemonIsAskedOncePerPeriod(t *testing.T) {
	inWorld(t, "however often the Node is queued", func(t *testing.T, w *world) {
		w.controller.queue.Work(t.Context(), 1, w.controller.sync)
		w.Planner.OutOfServiceTaint = false
		for range 12 {
			w.controller.queue.Add("n")
			time.Sleep(time.Second)
		}
		time.Sleep(2 * period)
		synctest.Wait()
		if w.powerCalls != 5 {
			t.Errorf("in 22 s it was asked %d times", w.powerCalls)
		}
	})
}

func TestAReadyNodeLosesOnlyTheTaintsThatMusterSet(t *testing.T) {
	theirs := v1.Taint{Key: v1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: v1.TaintEffectNoExecute}
	other := v1.Taint{Key: "other", Effect: v1.TaintEffectNoSchedule}
	for _, c := range []struct {
		promise string
		taints  []v1.Taint
		want    string
	}{
		{"without the daemon or the setting", []v1.Taint{shutdown, other, outOfService},
			`{"metadata":{"resourceVersion":"7"},"spec":{"taints":[{"key":"other","effect":"NoSchedule"}]}}`},
		{"an administrator's stays", []v1.Taint{theirs}, ""},
		{"a shutdown taint alone is left to upstream", []v1.Taint{shutdown}, ""},
	} {
		inWorld(t, c.promise, func(t *testing.T, w *world) {
			w.setReady()
			w.node.Spec.Taints, w.Planner.OutOfServiceTaint = c.taints, false
			w.checks(t.Context(), 1)
			if got := strings.Join(w.Patches(), "\n"); got != c.want || w.powerCalls > 0 {
				t.Errorf("after %d calls to the daemon, the patches are %s", w.powerCalls, got)
			}
		})
	}
}
