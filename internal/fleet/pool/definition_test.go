package pool_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestAPoolThatMakesNoSenseIsRefusedWithTheFieldAndTheCure(t *testing.T) {
	f := newFixture(t, "", 1)
	before := f.pool().Etag
	for fields, want := range map[string]string{
		"'minSize':-1":                           "minSize: -1 is negative; use 0",
		"'maxSize':0":                            "maxSize: 0 would let no member be on",
		"'minSize':3,'maxSize':2":                "maxSize: 2 is less than minSize",
		"'bootTimeout':'0s'":                     "bootTimeout: 0s is not valid",
		"'shutdownTimeout':'90000s'":             "shutdownTimeout: 25h0m0s is not valid",
		"'minOffTime':'-1s'":                     "minOffTime: -1s is not valid",
		"'allocatable':{'memory':'512'}":         "give it a unit",
		"'allocatable':{'memory':'512GB'}":       "is not a quantity",
		"'allocatable':{'cpu':'-4'}":             "is not a quantity",
		"'allocatable':{'cpu':'1e999999999'}":    "is not a quantity",
		"'allocatable':{'cpu':'0'}":              "would let no pod run",
		"'allocatable':{'gpu':'8'}":              "nvidia.com/gpu",
		"'allocatable':{'nvidia.com/gpu':'0.5'}": "not a whole number",
		"'nodeLabels':{'a b':'c'}":               "nodeLabels: ",
		"'cluster':'edge'":                       "cluster: cannot change while the pool has members (n1)",
	} {
		f.refuses(f.put(fields), want)
	}
	_, err := f.Put(ctx, admin, &musterv1.PutMachinePoolRequest{Ref: "other", Pool: new(musterv1.MachinePool)})
	f.refuses(err, "cluster: is required")
	_, err = f.Delete(ctx, admin, &musterv1.DeleteMachinePoolRequest{Ref: "p"})
	f.refuses(err, "has members (n1)")
	if f.pool().Etag != before {
		t.Error("a refused request changed the pool")
	}
}

func TestApplyingAPoolAgainDoesNotLiftItsPause(t *testing.T) {
	f := newFixture(t, "", 0)
	before := f.pool().Etag
	f.pause()
	f.must(f.put("'paused':false"))
	if p := f.pool(); !p.Paused || p.Etag != before || p.BootTimeout.AsDuration() != 12*time.Minute {
		t.Errorf("the pool is %v", p)
	}
}

func TestMembersMustAgree(t *testing.T) {
	f := newFixture(t, "", 3)
	odd := f.machines["n3"]
	f.set(odd, "zone", "'zone':'b'")
	f.settle(odd)
	f.expect(odd, "SPARE", `zone: n3 has "b", and n1 of the same pool has ""`)
	f.refuses(f.scale(3), "only 2 of its spares are usable")
	f.refuses(f.put("'minSize':1"), "make them equal, or use two pools")

	f.set(odd, "pool", "")
	f.refuses(f.setAs(admin, odd, "pool", "'pool':'p'"), "make them equal, or use two pools")
}

func TestOnlyAnOperatorPutsAMachineInAPoolOrTakesItOut(t *testing.T) {
	f := newFixture(t, "", 1)
	m, editor := f.machines["n1"], auth.Caller{Name: "sheet", Grants: auth.Grants{{Role: "editor"}}}
	f.refuses(f.setAs(editor, m, "pool", ""), "needs the role operator")
	f.must(f.setAs(editor, m, "rack", "'rack':'r1'"))
}

func TestOnlyItsOwnClustersScalingTokenScalesAPool(t *testing.T) {
	f := newFixture(t, "", 1)
	req := &musterv1.ScaleMachinePoolRequest{Ref: "p", Delta: 1}
	_, err := f.Scale(ctx, auth.Caller{Name: "old", Clusters: auth.Only("prod")}, req)
	f.refuses(err, "--scale")
	_, err = f.Scale(ctx, auth.Caller{Name: "edge", Clusters: auth.Only("edge"), MayScale: true}, req)
	f.refuses(err, "there is no machine pool")
	f.expectSize(0)
}

func TestAMachineThatLeavesAndReturnsHasNoState(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.stopping("n1")
	f.set(m, "pool", "")
	f.set(m, "pool", "'pool':'p'")
	f.settle(m)
	f.expect(m, "SERVING", "")
}

func TestAllocatableDefaultsToWhatANodeLastReported(t *testing.T) {
	f := newFixture(t, "'allocatable':{'nvidia.com/gpu':'8'}", 0)
	m := f.serving("n1")
	if status := f.pool().Status; status.Allocatable != nil || !strings.Contains(strings.Join(status.Problems, ""), "--allocatable") {
		t.Errorf("without cpu and memory, the status is %v", status)
	}
	m.node.Allocatable, m.node.Arch = map[string]string{"cpu": "63500m", "memory": "500Gi", "nvidia.com/gpu": "7", "x y": "1"}, "arm64"
	f.settle(m)
	want := map[string]string{"cpu": "63500m", "memory": "500Gi", "nvidia.com/gpu": "8", "pods": "110"}
	if status := f.pool().Status; !maps.Equal(status.Allocatable, want) || status.NodeLabels["kubernetes.io/arch"] != "arm64" {
		t.Errorf("the status is %v", status)
	}
}

func TestTimeOffIsAddedUpAndALongOneIsPointedOut(t *testing.T) {
	f := newFixture(t, "", 2)
	f.wait(31 * 24 * time.Hour)
	f.must(f.scale(1))
	f.wait(24 * time.Hour)
	status := f.pool().Status
	if days := int(status.OffTime.AsDuration().Hours() / 24); days != 31+32 {
		t.Errorf("they were off for %d days", days)
	}
	if problems := strings.Join(status.Problems, "\n"); !strings.Contains(problems, "off for over 30 days: n2;") {
		t.Errorf("the problems are %s", problems)
	}
}
