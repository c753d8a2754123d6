package reports

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/controller/controllertest"
)

// A fixture is a controller between a fake API server and a fake daemon. It runs on synctest's clock.
type fixture struct {
	musterv1.FleetServiceClient
	t      *testing.T
	env    controllertest.Env
	events *watch.RaceFreeFakeWatcher // what the cache is told
	c      *Controller
	stop   context.CancelFunc

	mu       sync.Mutex
	log      bytes.Buffer
	result   controller.SyncResult
	apiError error
	refusal  error
	problem  string
	stored   map[string]*musterv1.Node
	requests []*musterv1.ReportNodesRequest
	complete int // how many requests had a digest that matched
}

func withFixture(t *testing.T, nodes int, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			t: t, env: controllertest.NewEnv(t), events: watch.NewRaceFreeFake(),
			stored: map[string]*musterv1.Node{}, result: controller.SyncResult{Outcome: nodeplan.Managed},
		}
		klog.SetLogger(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(f))))
		defer klog.ClearLogger()
		f.env.Daemon.FleetServiceClient = f
		f.add(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: "uid"}})
		for i := range nodes {
			f.add(newNode(fmt.Sprint("n", i)))
		}
		f.env.API.PrependWatchReactor("nodes", clienttesting.DefaultWatchReactor(f.events, nil))
		f.env.API.PrependReactor("list", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
			f.mu.Lock()
			defer f.mu.Unlock()
			return f.apiError != nil, nil, f.apiError
		})
		f.env.Informers.Start(t.Context().Done())
		test(f)
		f.stop()
		time.Sleep(time.Second) // lets the controller end
	})
}

func newNode(name string) *v1.Node {
	node := nodeplan.JoiningNode(name, "", "", "")
	node.CreationTimestamp = metav1.Unix(1, 0) // the same in each version of the Node
	return node
}

func (f *fixture) add(object runtime.Object) {
	if err := f.env.API.Tracker().Add(object); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) join(name string) {
	f.add(newNode(name))
	f.events.Add(newNode(name))
}

func (f *fixture) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

// start starts a controller, in place of any earlier one.
func (f *fixture) start() {
	if f.stop != nil {
		f.stop()
	}
	var ctx context.Context
	ctx, f.stop = context.WithCancel(f.t.Context())
	f.c = New(f.env.Env, func(*v1.Node) controller.SyncResult {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.result
	})
	go f.c.Run(ctx)
	f.c.DaemonConnected()
}

func (f *fixture) ReportNodes(_ context.Context, req *musterv1.ReportNodesRequest, _ ...grpc.CallOption) (*musterv1.ReportNodesResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests = append(f.requests, req)
	encoded, err := proto.Marshal(req)
	if err != nil || len(encoded) > 1<<20 || len(req.Nodes)+len(req.Deleted) > wire.MaxReportedNodes {
		f.t.Errorf("a request has %d Nodes in %d bytes: %v", len(req.Nodes), len(encoded), err)
	}
	resp := &musterv1.ReportNodesResponse{Problem: f.problem}
	if f.refusal != nil || f.problem != "" {
		return resp, f.refusal
	}
	if r := req.Replaces; r != nil {
		maps.DeleteFunc(f.stored, func(name string, _ *musterv1.Node) bool {
			return name > r.After && (r.Through == "" || name <= r.Through)
		})
	}
	for _, name := range req.Deleted {
		delete(f.stored, name)
	}
	for _, n := range req.Nodes {
		f.stored[n.Name] = n
	}
	for _, n := range f.stored {
		resp.Digest ^= n.Hash
	}
	if resp.Digest == req.Digest {
		f.complete++
	}
	return resp, nil
}

// expect lets time pass, and checks what the daemon has got since the last call.
func (f *fixture) expect(promise string, after time.Duration, want string) {
	f.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	sent := 0
	for _, req := range f.requests {
		sent += len(req.Nodes) + len(req.Deleted)
	}
	got := fmt.Sprintf("requests=%d sent=%d complete=%d stored=%d", len(f.requests), sent, f.complete, len(f.stored))
	for _, field := range strings.Fields(want) {
		if !strings.Contains(got+" ", field+" ") {
			f.t.Errorf("%s: got %s, want %s", promise, got, want)
			break
		}
	}
	f.requests, f.complete = nil, 0
}

func (f *fixture) loggedOnce(words string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if strings.Count(f.log.String(), words) != 1 {
		f.t.Errorf("the log should say %q once:\n%s", words, &f.log)
	}
}

func TestOnlyChangesAreSent(t *testing.T) {
	withFixture(t, 3, func(f *fixture) {
		f.start()
		f.expect("a new daemon gets every Node", time.Second, "requests=2 sent=3 complete=1 stored=3")
		f.start()
		f.expect("a restarted shim sends only its digest", time.Second, "requests=1 sent=0 complete=1")

		heartbeat := newNode("n0")
		heartbeat.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, LastHeartbeatTime: metav1.Now()}}
		f.events.Modify(heartbeat)
		f.expect("a heartbeat is no change", time.Second, "requests=0")

		f.join("a")
		f.join("b")
		f.events.Delete(newNode("n1"))
		if err := f.env.API.CoreV1().Nodes().Delete(f.t.Context(), "n1", metav1.DeleteOptions{}); err != nil {
			f.t.Fatal(err)
		}
		f.expect("changes share a report", time.Second, "requests=1 sent=3 complete=1 stored=4")
		f.expect("it is alive once a minute", 3*time.Minute, "requests=3 sent=0 complete=3")

		f.locked(func() { clear(f.stored) })
		f.c.DaemonConnected()
		f.expect("a restored daemon gets every Node at once", 0, "requests=2 sent=4 complete=1 stored=4")
	})
}

func TestALargeClusterIsSentWithinTheLimits(t *testing.T) {
	withFixture(t, 1100, func(f *fixture) {
		for _, name := range []string{"a", "n499x", "z"} {
			f.stored[name] = &musterv1.Node{Hash: uint64(name[0])}
		}
		f.start()
		f.expect("the ranges drop what is gone", time.Second, "requests=4 sent=1100 complete=1 stored=1100")

		f.locked(func() { f.result.Notice.Message = strings.Repeat("€", 1000) })
		for i := range 500 {
			f.events.Modify(nodeplan.JoiningNode(fmt.Sprint("n", i), strings.Repeat("€", 1000), strings.Repeat("\xff€", 100), ""))
			synctest.Wait() // the fake watch has a small buffer
		}
		f.expect("long values are cut", time.Second, "sent=500 complete=1")
	})

	list := newNodeList()
	for i := range wire.MaxReportedNodes {
		list.set(fmt.Sprint(i), &musterv1.Node{Name: fmt.Sprint(i), Message: strings.Repeat("x", 2400)})
	}
	if requests := list.requestsForAll(); len(requests) != 2 || proto.Size(requests[0]) > 1<<20 {
		t.Errorf("there are %d requests, and the first has %d bytes", len(requests), proto.Size(requests[0]))
	}
}

func TestTheDigestNeverMatchesWhileTheListIsInDoubt(t *testing.T) {
	withFixture(t, 2, func(f *fixture) {
		f.start()
		f.expect("at first", time.Second, "complete=1")

		f.locked(func() { f.apiError = errors.New("connection refused") })
		f.c.DaemonConnected()
		f.expect("without the API server", 10*time.Minute, "requests=0")
		f.loggedOnce("Cannot report Nodes")

		f.add(newNode("unseen"))
		f.locked(func() { f.apiError = nil })
		f.expect("while the cache lacks a Node", 10*time.Minute, "complete=0")
		f.locked(func() { f.refusal = status.Error(codes.Unavailable, "") })
		f.join("seen")
		f.expect("while the daemon is down too", time.Second, "requests=1 stored=2")
		f.locked(func() { f.refusal = nil })
		f.expect("changes are sent even then", maxRetry, "sent=1 complete=0 stored=3")
		f.events.Add(newNode("unseen"))
		f.expect("once the cache has caught up", time.Second, "complete=1 stored=4")

		f.stop()
		f.expect("after the lead is lost", 10*time.Minute, "requests=0")
	})
}

func TestANodeThatCannotBeResolvedIsReported(t *testing.T) {
	withFixture(t, 1, func(f *fixture) {
		f.result = controller.SyncResult{}
		f.start()
		f.expect("the first report waits for outcomes", startupWait/2, "requests=0")
		f.expect("but not for ever", startupWait, "complete=1 stored=1")
		f.join("late")
		f.expect("a later Node does not wait", time.Second, "complete=1 stored=2")
		if got := f.stored["late"].Outcome; got != musterv1.InstanceNode_WAITING {
			f.t.Errorf("its outcome is %v", got)
		}
	})
}

func TestAProblemIsLoggedOnceAndPasses(t *testing.T) {
	for _, c := range []struct {
		refusal               error
		problem, words, tries string
	}{
		{status.Error(codes.PermissionDenied, ""), "", "may not report", "requests=2"},
		{status.Error(codes.ResourceExhausted, ""), "", "Cannot report", "requests=36"},
		{nil, "name each one", "name each one", "requests=15"},
	} {
		withFixture(t, 1, func(f *fixture) {
			f.refusal, f.problem = c.refusal, c.problem
			f.start()
			time.Sleep(time.Second)
			f.join("meanwhile")
			f.expect(c.words, 15*time.Minute-2*time.Second, c.tries)
			f.loggedOnce(c.words)
			f.locked(func() { f.refusal, f.problem = nil, "" })
			f.expect(c.words+", afterwards", refusedRetry, "stored=2")
		})
	}
}

func TestTheClustersUIDIsOptional(t *testing.T) {
	withFixture(t, 1, func(f *fixture) {
		allowedAt := time.Now().Add(5 * time.Minute)
		f.env.API.Lock()
		f.env.API.ReactionChain = append([]clienttesting.Reactor{&clienttesting.SimpleReactor{
			Verb: "get", Resource: "namespaces", Reaction: func(clienttesting.Action) (bool, runtime.Object, error) {
				return time.Now().Before(allowedAt), nil, apierrors.NewForbidden(v1.Resource("namespaces"), "", nil)
			},
		}}, f.env.API.ReactionChain...)
		f.env.API.Unlock()
		f.start()
		f.expect("without the right", time.Second, "complete=1 stored=1")
		time.Sleep(10 * time.Minute)
		f.loggedOnce("may not read the namespace")
		f.locked(func() {
			if first, last := f.requests[0].ClusterUid, f.requests[len(f.requests)-1].ClusterUid; first != "" || last != "uid" {
				f.t.Errorf("the UID was %q, and then %q", first, last)
			}
		})
	})
}

func TestEveryOutcomeCanBeReported(t *testing.T) {
	for _, outcome := range nodeplan.Outcomes {
		if got := outcomes[outcome].String(); got != strings.ToUpper(string(outcome)) {
			t.Errorf("%s is reported as %s", outcome, got)
		}
	}
}
