package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller/controllertest"
)

// A world starts with a cordoned Node without pods, whose record asks for a drain.
type world struct {
	controllertest.Env
	t       *testing.T
	c       *Controller
	node    *v1.Node
	plan    nodeplan.Plan
	planErr error
	// pods is what a consistent read finds, and cachedPods what the API server's cache has.
	pods, cachedPods []v1.Pod
	listErr          error
	evicted          []string
	onEvict          func() error
}

func inWorld(t *testing.T, name string, test func(*testing.T, *world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{t: t, node: cordonedNode("n"), onEvict: func() error { return nil }}
			maintenance := &musterv1.Maintenance{Drain: new(musterv1.Drain), StartTime: timestamppb.Now()}
			w.plan = nodeplan.Plan{Outcome: nodeplan.Managed, Instance: &musterv1.Instance{Maintenance: maintenance}}
			w.Env = controllertest.NewEnv(t, w.node)
			w.API.PrependReactor("list", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
				list := &v1.PodList{Items: w.pods}
				if action.(clienttesting.ListActionImpl).ListOptions.ResourceVersion == "0" {
					list.Items = w.cachedPods
				}
				return true, list.DeepCopy(), w.listErr
			})
			plan := func(context.Context, *v1.Node) (nodeplan.Plan, error) { return w.plan, w.planErr }
			w.c = New(w.Env.Env, plan, func(string) {})
			w.c.evict = func(_ context.Context, pod *v1.Pod) error {
				w.evicted = append(w.evicted, pod.Name)
				return w.onEvict()
			}
			defer w.c.queue.ShutDown()
			defer w.c.checkQueue.ShutDown()
			test(t, w)
		})
	})
}

func cordonedNode(name string) *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: "first", ResourceVersion: "7"}, Spec: v1.NodeSpec{Unschedulable: true},
	}
}

func newPod(name, ownerKind string) v1.Pod {
	pod := v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)}}
	if ownerKind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: ownerKind, Controller: new(true)}}
	}
	return pod
}

func (w *world) setPods(pods ...v1.Pod) { w.pods, w.cachedPods = pods, pods }

// editNode makes a new version of the Node, which the API server and the cache show.
func (w *world) editNode(edit func(*v1.Node)) {
	version, _ := strconv.Atoi(w.node.ResourceVersion)
	w.node = w.node.DeepCopy()
	w.node.ResourceVersion = strconv.Itoa(version + 1)
	edit(w.node)
	if err := w.API.Tracker().Update(v1.SchemeGroupVersion.WithResource("nodes"), w.node, ""); err != nil {
		w.t.Fatal(err)
	}
	w.Cache(w.node)
	w.c.nodeChanged(w.node)
}

// sync waits until an inspection is due. Some cases are about syncs that fail, so it ignores the error.
func (w *world) sync() *musterv1.DrainStatus {
	time.Sleep(lowestMaxWait)
	_ = w.c.sync(w.t.Context(), "n")
	return w.c.Status(w.CachedNode("n"))
}

func (w *world) check() *musterv1.DrainStatus {
	w.c.checks.Store(&musterv1.WatchDrainChecksResponse{Checks: map[string]string{"n": "1"}})
	if err := w.c.answerCheck(w.t.Context(), "n"); err != nil {
		w.t.Fatal(err)
	}
	return w.c.Status(w.CachedNode("n"))
}

func TestNothingIsEvictedUnlessAManagedCordonedNodesRecordAsks(t *testing.T) {
	for name, edit := range map[string]func(*world){
		"the record asks only for a cordon": func(w *world) { w.plan.Instance = &musterv1.Instance{Maintenance: new(musterv1.Maintenance)} },
		"the maintenance has ended":         func(w *world) { w.plan.Instance = new(musterv1.Instance) },
		"the record is retired":             func(w *world) { w.plan.Outcome = nodeplan.Retired },
		"the Node is frozen":                func(w *world) { w.plan = nodeplan.Plan{Outcome: nodeplan.Frozen} },
		"the daemon is down":                func(w *world) { w.planErr = errors.New("down") },
		"the Node is not cordoned":          func(w *world) { w.editNode(func(n *v1.Node) { n.Spec.Unschedulable = false }) },
	} {
		inWorld(t, name+", after the first eviction", func(t *testing.T, w *world) {
			w.setPods(newPod("a", "ReplicaSet"), newPod("b", "ReplicaSet"))
			w.onEvict = func() error { edit(w); return nil }
			w.sync()
			if status := w.sync(); len(w.evicted) != 1 || status.GetDrained() {
				t.Errorf("it evicted %v, and the status is %v", w.evicted, status)
			}
		})
	}
}

func TestAStatusEndsWithWhatItWasAbout(t *testing.T) {
	for name, edit := range map[string]func(*v1.Node){
		"the cordon": func(n *v1.Node) { n.Spec.Unschedulable = false },
		"the Node":   func(n *v1.Node) { n.UID = "second" },
		"the boot":   func(n *v1.Node) { n.Status.NodeInfo.BootID = "second" },
	} {
		inWorld(t, name, func(t *testing.T, w *world) {
			if status := w.check(); !status.GetDrained() {
				t.Fatalf("at first the status is %v", status)
			}
			w.editNode(edit)
			w.editNode(func(n *v1.Node) { n.Spec.Unschedulable = true })
			if status := w.c.Status(w.node); status != nil {
				t.Errorf("the status is still %v", status)
			}
		})
	}
}

func TestAnyDoubtMeansNotDrained(t *testing.T) {
	inWorld(t, "the API server's cache lacks a pod", func(t *testing.T, w *world) {
		w.pods = []v1.Pod{newPod("a", "")}
		if status := w.sync(); status.Drained || status.Pods != 1 {
			t.Errorf("the status is %v", status)
		}
	})
	inWorld(t, "only a check sees a new pod", func(t *testing.T, w *world) {
		w.sync()
		w.pods = []v1.Pod{newPod("a", "")}
		for _, status := range []*musterv1.DrainStatus{w.check(), w.sync()} {
			if status.Drained || status.Check != "1" {
				t.Errorf("the status is %v", status)
			}
		}
	})
	inWorld(t, "the pods can no longer be listed", func(t *testing.T, w *world) {
		w.sync()
		w.listErr = errors.New("timeout")
		for _, status := range []*musterv1.DrainStatus{w.sync(), w.check()} {
			if status.Drained || !strings.Contains(status.Message, "timeout") {
				t.Errorf("the status is %v", status)
			}
		}
	})
	inWorld(t, "a slow inspection ends after a check that found a pod", func(t *testing.T, w *world) {
		cordon := w.c.cordons.getOrStart(w.node)
		slow := w.c.inspect(t.Context(), w.node, cordon)
		w.setPods(newPod("a", ""))
		w.check()
		w.c.cordons.publish(cordon, slow, "")
		if status := w.c.Status(w.node); !slow.drained() || status.Drained {
			t.Errorf("the status is %v", status)
		}
	})
}

func TestACheckDoesNotWaitForTheCacheToShowTheCordon(t *testing.T) {
	inWorld(t, "nor outlives a cordon that the cache never shows", func(t *testing.T, w *world) {
		old := w.node.DeepCopy()
		old.ResourceVersion, old.Spec.Unschedulable = "6", false
		w.Cache(old)
		if status := w.check(); !status.GetDrained() || status.Check != "1" {
			t.Fatalf("the status is %v", status)
		}
		lifted := old.DeepCopy()
		lifted.ResourceVersion = "8"
		if err := w.API.Tracker().Update(v1.SchemeGroupVersion.WithResource("nodes"), lifted, ""); err != nil {
			t.Fatal(err)
		}
		if status := w.sync(); status != nil {
			t.Errorf("the status is still %v", status)
		}
	})
}

func TestAPodThatWouldComeBackAgainIsNamedAndLeft(t *testing.T) {
	inWorld(t, "but one from before the maintenance is evicted", func(t *testing.T, w *world) {
		before, since := newPod("before", "ReplicaSet"), newPod("since", "ReplicaSet")
		before.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
		since.Spec.Tolerations, since.CreationTimestamp = before.Spec.Tolerations, metav1.Now()
		late := newPod("late", "ReplicaSet")
		late.CreationTimestamp = metav1.Now()
		w.setPods(before, since, late)
		status := w.sync()
		slices.Sort(w.evicted)
		if fmt.Sprint(w.evicted) != "[before late]" || !status.Blocked || !strings.HasPrefix(status.Message, "ns/since tolerates") {
			t.Errorf("it evicted %v, and the status is %v", w.evicted, status)
		}
	})
}

func TestTheShimEvictsItselfOnlyIfAnotherNodeWouldTakeIt(t *testing.T) {
	for name, edit := range map[string]func(*v1.Node){
		"one would":            func(*v1.Node) {},
		"it is cordoned":       func(n *v1.Node) { n.Spec.Unschedulable = true },
		"it is not Ready":      func(n *v1.Node) { n.Status.Conditions = nil },
		"it has another label": func(n *v1.Node) { n.Labels = nil },
		"it has a taint":       func(n *v1.Node) { n.Spec.Taints = []v1.Taint{{Key: "gpu", Effect: v1.TaintEffectNoSchedule}} },
	} {
		inWorld(t, name, func(t *testing.T, w *world) {
			own, other := newPod("own", "ReplicaSet"), new(v1.Node)
			own.Labels, own.Spec.NodeSelector = map[string]string{"app.kubernetes.io/name": "muster-ccm"}, map[string]string{"a": "b"}
			other.Name, other.Labels = "other", own.Spec.NodeSelector
			other.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}
			edit(other)
			w.Cache(other)
			w.setPods(own)
			status := w.sync()
			if mayGo := name == "one would"; status.Blocked == mayGo || (len(w.evicted) == 1) != mayGo {
				t.Errorf("it evicted %v, and the status is %v", w.evicted, status)
			}
		})
	}
}

func TestAMessageFitsAReport(t *testing.T) {
	for _, size := range []int{10, 150, 5000} {
		text := summarize(slices.Repeat([]string{strings.Repeat("é", size)}, 200))
		if len(text) > wire.MaxReportedMessage || !strings.HasSuffix(text, " more") || text != strings.ToValidUTF8(text, "") {
			t.Errorf("lines of %d letters give %d bytes: %s", size, len(text), text)
		}
	}
}

func TestNodesThatStayCordonedShareFiveRequestsASecond(t *testing.T) {
	inWorld(t, "and one that is then drained does not wait for its turn", func(t *testing.T, w *world) {
		const nodes, period = 200, 2 * time.Minute
		var mu sync.Mutex
		drained, evicted := "", 0
		w.c.plan = func(_ context.Context, node *v1.Node) (nodeplan.Plan, error) {
			mu.Lock()
			defer mu.Unlock()
			if node.Name == drained {
				return w.plan, nil
			}
			return nodeplan.Plan{Outcome: nodeplan.Managed}, nil
		}
		w.c.evict = func(context.Context, *v1.Pod) error {
			mu.Lock()
			defer mu.Unlock()
			evicted++
			return nil
		}
		w.setPods(newPod("a", "ReplicaSet"))
		for i := range nodes {
			w.Cache(cordonedNode(fmt.Sprint("n", i)))
			w.c.Queue(fmt.Sprint("n", i))
		}
		w.c.queue.Work(t.Context(), 1, w.c.sync)
		time.Sleep(period)
		w.API.ClearActions()
		time.Sleep(period)
		if got, want := len(w.API.Actions()), int(period/requestInterval); got != want {
			t.Errorf("it made %d requests, want %d", got, want)
		}

		mu.Lock()
		drained = "n5"
		mu.Unlock()
		w.c.Queue("n5")
		synctest.Wait()
		if evicted != 1 {
			t.Errorf("it made %d evictions", evicted)
		}
	})
}
