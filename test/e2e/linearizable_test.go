package e2e

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/client"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A call is one attempt to create, get or retire the record that holds a name.
// The verbs snapshot and restore are what happens to that name when etcd is saved and put back.
type call struct{ verb, name, id string }

// An answer is a code, and for a get the id of the live record. Unknown means that a write may have happened.
type answer struct {
	code codes.Code
	id   string
}

type nameState struct {
	holder, saved string // now, and in the last snapshot
	restored      bool   // a record that was read may no longer exist
}

const contestedNames = 4

// nameModel is the rule that is being checked: a name is free, or held by one id.
var nameModel = porcupine.Model{
	Init: func() any { return nameState{} },
	Step: func(state, input, output any) (bool, any) {
		s, c, a := state.(nameState), input.(call), output.(answer)
		switch {
		case c.verb == "snapshot":
			return true, nameState{s.holder, s.holder, s.restored}
		case c.verb == "restore":
			return true, nameState{holder: s.saved, restored: true}
		case c.verb == "get":
			return a.id == s.holder, s
		case c.verb == "create" && s.holder == "":
			s.holder = c.id
			return a.code == codes.OK || a.code == codes.Unknown, s
		case c.verb == "create":
			return a.code == codes.AlreadyExists || a.code == codes.Unknown, s
		case s.holder == c.id:
			s.holder = ""
			return a.code == codes.OK || a.code == codes.Unknown, s
		default:
			return a.code == codes.Aborted || a.code == codes.Unknown || a.code == codes.NotFound && s.restored, s
		}
	},
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byName := map[string][]porcupine.Operation{}
		for _, op := range history {
			byName[op.Input.(call).name] = append(byName[op.Input.(call).name], op)
		}
		return slices.Collect(maps.Values(byName))
	},
}

// A contest is clients competing for a few names, with what each of them saw.
type contest struct {
	began  time.Time
	writes atomic.Int32 // that succeeded

	mu      sync.Mutex
	history []porcupine.Operation
	unknown int
}

func (ct *contest) record(c call, do func() (*musterv1.Instance, error)) (live *musterv1.Instance, answered bool) {
	op := porcupine.Operation{Input: c, Call: int64(time.Since(ct.began))}
	in, err := do()
	op.Return = int64(time.Since(ct.began))
	a := answer{code: status.Code(err)}
	if in.GetState() == musterv1.Instance_ACTIVE {
		live, a.id = in, in.Id
	}
	answered = !slices.Contains([]codes.Code{codes.Unavailable, codes.DeadlineExceeded, codes.Canceled}, a.code)

	ct.mu.Lock()
	defer ct.mu.Unlock()
	switch {
	case !answered && c.verb == "get":
		return nil, false
	case !answered:
		a.code, op.Return = codes.Unknown, math.MaxInt64
		ct.unknown++
	case err == nil && c.verb != "get":
		ct.writes.Add(1)
	}
	op.Output = a
	ct.history = append(ct.history, op)
	return live, answered
}

func (ct *contest) compete(ctx context.Context, who int, replicas ...*client.Client) {
	for i := 0; ctx.Err() == nil; i++ {
		// Writing only where a read has just succeeded keeps unknown outcomes, which are costly to check, few.
		c, name := replicas[rand.IntN(len(replicas))], fmt.Sprint("name-", rand.IntN(contestedNames))
		live, answered := ct.record(call{"get", name, ""}, func() (*musterv1.Instance, error) {
			return c.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: name})
		})
		if id := fmt.Sprintf("c%d-%d", who, i); answered && live == nil {
			ct.record(call{"create", name, id}, func() (*musterv1.Instance, error) {
				return c.CreateInstance(ctx, &musterv1.CreateInstanceRequest{Instance: &musterv1.Instance{Id: id, Name: name, Cluster: "contest"}})
			})
		} else if answered {
			ct.record(call{"retire", name, live.Id}, func() (*musterv1.Instance, error) {
				return c.RetireInstance(ctx, &musterv1.RetireInstanceRequest{Ref: live.Id, Etag: live.Etag})
			})
		}
	}
}

// during records something that happens to every name at one moment while do runs.
func (ct *contest) during(verb string, do func()) {
	began := int64(time.Since(ct.began))
	do()
	ct.mu.Lock()
	defer ct.mu.Unlock()
	for i := range contestedNames {
		ct.history = append(ct.history, porcupine.Operation{
			Input: call{verb: verb, name: fmt.Sprint("name-", i)}, Output: answer{}, Call: began, Return: int64(time.Since(ct.began)),
		})
	}
}

func (ct *contest) check(t *testing.T) {
	t.Logf("%d calls, of which %d were writes that succeeded and %d writes of unknown outcome", len(ct.history), ct.writes.Load(), ct.unknown)
	if result := porcupine.CheckOperationsTimeout(nameModel, ct.history, 5*time.Minute); result != porcupine.Ok {
		t.Errorf("porcupine's verdict on the history is %s", result)
	}
}

// Three daemons on three etcd members behave as one, while some of each are killed.
func TestHighAvailability(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.daemon.Kill()
	etcd, err := w.rig.StartEtcd(t.Context(), 3)
	must(t, err)
	args := []string{"--etcd", etcd[0].URL + "," + etcd[1].URL + "," + etcd[2].URL}
	daemons := w.startReplicas(args, args, args)
	var replicas []*client.Client
	var servers []string
	for _, d := range daemons {
		replicas, servers = append(replicas, w.connect(d)), append(servers, d.GRPCAddr)
	}
	config, err := w.daemon.CloudConfig(t.Context(), "prod", "--advertise", strings.Join(servers, ","))
	must(t, err)
	w.startShimWith(config, "--leader-elect=false")

	ct := &contest{began: time.Now()}
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for who := range 8 {
		wg.Go(func() { ct.compete(ctx, who, replicas...) })
	}

	anyReplica, nodes := w.connect(daemons...), 0
	carriesOn := func() {
		t.Helper()
		nodes++
		name, goal := fmt.Sprint("node-", nodes), ct.writes.Load()+50
		w.await(func() error {
			_, err := anyReplica.PutInstance(t.Context(), &musterv1.PutInstanceRequest{Ref: name, Instance: new(musterv1.Instance)})
			return err
		})
		w.awaitInitialised(w.join(name, nodeIP("192.0.2.1")).Name)
		w.await(func() error { return unless(ct.writes.Load() >= goal, "the writes have stopped") })
	}
	carriesOn()
	// Killing each in turn is sure to hit etcd's leader, and the daemon that the shim watches.
	for i := range 3 {
		daemons[i].Kill()
		etcd[i].Kill()
		carriesOn()
		must(t, etcd[i].Start())
		must(t, etcd[i].AwaitHealthy(t.Context()))
		must(t, daemons[i].Start(t.Context()))
	}
	carriesOn()
	stop()
	wg.Wait()

	ct.check(t)
	for i, c := range replicas {
		holders := map[string]string{}
		w.await(func() error { _, err := c.ListTokens(t.Context(), new(musterv1.ListTokensRequest)); return err })
		for in, err := range c.Instances(t.Context(), nil) {
			if must(t, err); holders[in.Name] != "" {
				t.Errorf("on replica %d, %s is held by %s and %s", i, in.Name, holders[in.Name], in.Id)
			}
			holders[in.Name] = in.Id
		}
	}
}

// The model can fail: it rejects a name that is given twice, and a stale read.
func TestTheModelRejectsWhatItShould(t *testing.T) {
	t.Parallel()
	created := porcupine.Operation{Input: call{"create", "n", "a"}, Output: answer{codes.OK, "a"}, Call: 1, Return: 2}
	for _, then := range []porcupine.Operation{
		{Input: call{"create", "n", "b"}, Output: answer{codes.OK, "b"}, Call: 3, Return: 4},
		{Input: call{"get", "n", ""}, Output: answer{code: codes.NotFound}, Call: 3, Return: 4},
	} {
		if porcupine.CheckOperations(nameModel, []porcupine.Operation{created, then}) {
			t.Errorf("%v was accepted", then)
		}
	}
	if porcupine.CheckOperations(nameModel, []porcupine.Operation{
		{Input: call{verb: "snapshot", name: "n"}, Output: answer{}, Call: -1, Return: 0},
		created,
		{Input: call{verb: "restore", name: "n"}, Output: answer{}, Call: 3, Return: 4},
		{Input: call{"get", "n", ""}, Output: answer{codes.OK, "a"}, Call: 5, Return: 6},
	}) {
		t.Error("a read of what a restore has undone was accepted")
	}
}
