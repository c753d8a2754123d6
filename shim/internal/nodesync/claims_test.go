package nodesync

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller/controllertest"
)

var noon = time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)

func newRecord(id string) *musterv1.Instance {
	return &musterv1.Instance{
		Id: id, Name: id, ProviderId: "muster://" + id, State: musterv1.Instance_ACTIVE,
		CreateTime: timestamppb.New(noon), UpdateTime: timestamppb.New(noon),
		Addresses: []*musterv1.Address{{Type: "InternalIP", Address: "192.0.2.1"}},
	}
}

func matching(node *v1.Node, record *musterv1.Instance) nodeplan.Facts {
	verdict := &musterv1.ResolveNodeResponse{Outcome: musterv1.ResolveNodeResponse_MATCHED, Instance: record}
	return nodeplan.Facts{Node: node, Verdict: verdict}
}

func newNode(name string) *v1.Node { return atVersion(nodeplan.JoiningNode(name, "", "", ""), "1") }

func atVersion(node *v1.Node, version string) *v1.Node {
	node = node.DeepCopy()
	node.ResourceVersion = version
	return node
}

func TestOfManyNodesThatMatchOneRecordOnlyOneGetsIt(t *testing.T) {
	env := controllertest.NewEnv(t)
	c := newClaims(env.Env)
	var syncs sync.WaitGroup
	var managed atomic.Int32
	for i := range 50 {
		node := newNode(fmt.Sprint("n", i))
		env.Cache(node)
		syncs.Go(func() {
			plan := c.planAndReserve(matching(node, newRecord("m")))
			if plan.Outcome == nodeplan.Managed {
				managed.Add(1)
			}
		})
	}
	syncs.Wait()
	if managed.Load() != 1 {
		t.Errorf("%d Nodes got the record", managed.Load())
	}
}

func TestHowLongAReservationKeepsAnotherNodeWaiting(t *testing.T) {
	type world struct {
		controllertest.Env
		claims         *claims
		first, planned *v1.Node
	}
	for _, c := range []struct {
		promise string
		then    func(world)
		want    nodeplan.Outcome
	}{
		{"it holds while the cache is behind", func(world) {}, nodeplan.Waiting},
		{"it outlasts another sync of the same version", func(w world) { w.claims.releaseIfStale("first") }, nodeplan.Waiting},
		{"it outlasts a match with another record, since the first write may have succeeded", func(w world) {
			w.claims.planAndReserve(matching(w.first, newRecord("other")))
		}, nodeplan.Waiting},
		{"the written claim takes its place", func(w world) {
			w.Cache(atVersion(w.planned, "2"))
			w.claims.releaseIfStale("first")
		}, nodeplan.Waiting},
		{"it ends once the write can no longer succeed", func(w world) { w.Cache(atVersion(w.first, "2")) }, nodeplan.Managed},
		{"it ends with the Node", func(w world) { _ = w.NodeInformer.GetStore().Delete(w.first) }, nodeplan.Managed},
	} {
		first, second := newNode("first"), newNode("second")
		env := controllertest.NewEnv(t, first, second)
		claims := newClaims(env.Env)
		c.then(world{env, claims, first, claims.planAndReserve(matching(first, newRecord("m"))).Node})

		plan := claims.planAndReserve(matching(second, newRecord("m")))
		if plan.Outcome != c.want || c.want == nodeplan.Waiting && plan.ConflictingNode.Name != "first" {
			t.Errorf("%s: got %s %v, want %s", c.promise, plan.Outcome, plan.Notices, c.want)
		}
	}
}

func TestAStaleReservationIsNotKept(t *testing.T) {
	node := newNode("n")
	env := controllertest.NewEnv(t, node)
	c := newClaims(env.Env)
	c.planAndReserve(matching(node, newRecord("m")))
	env.Cache(atVersion(node, "2"))
	c.releaseIfStale("n")
	c.planAndReserve(matching(node, newRecord("m"))) // a plan for the old version reserves nothing
	names, keys := c.reservations.ListKeys(), c.reservations.ListIndexFuncValues(claimKeyIndex)
	if len(names)+len(keys) > 0 {
		t.Errorf("these are left: %v %v", names, keys)
	}
}
