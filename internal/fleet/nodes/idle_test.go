package nodes_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func view(f *fleettest.Fleet) *nodes.View {
	return nodes.NewView(f.Ledger.Latest(), fleettest.Tester, f.Now())
}

func TestAMachineIsIdleOnlyIfAFreshReportShowsIt(t *testing.T) {
	const (
		uuid          = `'systemUuid':'a0000000-0000-0000-0000-000000000001'`
		inProd        = `'cluster':'prod'`
		inMaintenance = inProd + `,'maintenance':{}`
		own           = `{'name':'m','instanceId':'1','outcome':'MANAGED','ready':true`
		drained       = `,'cordoned':true,'drain':{'drained':true}}`
		twin          = `{'name':'twin','instanceId':'2','outcome':'MANAGED',` + uuid
	)
	for _, c := range []struct {
		promise, record, nodes string
		later                  time.Duration
		want                   string // a part of the reason, or empty if it is idle
	}{
		{"it has no Node", inProd, "", 0, ""},
		{"its Node is drained for maintenance", inMaintenance, own + drained, 0, ""},
		{"a cordon is not enough", inMaintenance, own + ",'cordoned':true}", 0, "has not said"},
		{"a pod is named", inMaintenance, own + ",'cordoned':true,'drain':{'pods':1,'message':'shop/db-0'}}", 0, "shop/db-0"},
		{"a Node that is not Ready needs only maintenance", inMaintenance, `{'name':'m','instanceId':'1','outcome':'MANAGED'}`, 0, ""},
		{"maintenance alone is not enough", inMaintenance, own + "}", 0, "is not cordoned"},
		{"nor is a drain alone", inProd, own + drained, 0, "maintenance start m"},
		{"nor is a Node that is not Ready", inProd, `{'name':'m','instanceId':'1','outcome':'MANAGED'}`, 0, "it has the Node m"},
		{"an old report shows nothing", inProd, "", nodes.SilentAfter + time.Second, "is silent"},
		{"no report speaks for a machine without a cluster", `'zone':'z'`, "", 0, "it has no cluster"},
		{"a Ready Node with its UUID may be this machine", inProd, twin + ",'ready':true}", 0, "the Ready Node twin"},
		{"one that is down has no work", inProd, twin + "}", 0, ""},
	} {
		t.Run(c.promise, func(t *testing.T) {
			f := fleettest.Open(t)
			in := f.Seed(`{'name':'m','id':'1','hardware':{` + uuid + `},` + c.record + `}`)
			f.Report(`{'cluster':'prod','mayDrain':true,'nodes':[` + c.nodes + `]}`)
			f.Later = c.later
			if got := view(f).WhyMayHaveWork(in, nodes.LastReport); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

const drainedNode = `'nodes':[{'name':'m','instanceId':'1','outcome':'MANAGED','ready':true,'cordoned':true,'drain':{'drained':true}}]`

func TestAShimThatMayNotSeePodsIsNamedWithItsSetting(t *testing.T) {
	f := fleettest.Open(t)
	in := f.Seed(`{'name':'m','id':'1','cluster':'prod','maintenance':{}}`)
	f.Report(`{'cluster':'prod',` + drainedNode + `}`)
	if got := view(f).WhyMayHaveWork(in, nodes.LastReport); !strings.Contains(got, "drain: {enabled: true}") {
		t.Errorf("got %q", got)
	}
}

func TestACheckCountsForOneVersionOfTheRecordAndThenCleansItselfUp(t *testing.T) {
	f := fleettest.Open(t)
	in := f.Seed(`{'name':'m','id':'1','cluster':'prod','maintenance':{}}`)
	f.Report(`{'cluster':'prod','mayDrain':true,` + drainedNode + `}`)
	passes := func(when string, in *musterv1.Instance, want bool) {
		t.Helper()
		if why := view(f).WhyMayHaveWork(in, nodes.FreshCheck); (why == "") != want {
			t.Errorf("%s: got %q", when, why)
		}
	}
	checksOf := func(cluster string) (count int) {
		_ = f.Nodes.WatchDrainChecks(t.Context(), fleettest.Tester, &musterv1.WatchDrainChecksRequest{Cluster: cluster},
			func(list *musterv1.WatchDrainChecksResponse) error {
				count = len(list.Checks)
				return errors.New("the first message is enough")
			})
		return count
	}
	passes("before a check", in, false)
	t.Run("with a shim", func(t *testing.T) {
		f.AnswerChecks(t, "prod", nil)
		fleettest.Must(t, nodes.AwaitDrained(t.Context(), f.Ledger, f.Now, in, nodes.FreshCheck))
	})
	passes("after it", in, true)
	passes("after a change", f.OK(f.Patch("m", "{'notes':'x'}", "notes")), false)
	if checksOf("prod") != 1 || checksOf("pro") != 0 {
		t.Error("the check is not sent to just its cluster")
	}
	f.Later = 2 * time.Minute
	passes("later", in, false)
	f.Report(`{'cluster':'prod','mayDrain':true}`)
	if checksOf("prod") != 0 {
		t.Error("the check is still there")
	}
}

func TestAControlPlaneMachineThatWentDownCountsAsOutWithoutItsNode(t *testing.T) {
	const deleted = `{'cluster':'prod','deleted':['c1']}`
	const node = `{'cluster':'prod','nodes':[{'name':'%[1]s','instanceId':'%[1]s','outcome':'MANAGED','ready':true,%[2]s}]}`
	for promise, lift := range map[string]func(*fleettest.Fleet){
		"it joins again": func(f *fleettest.Fleet) { f.Report(fmt.Sprintf(node, "c1", "'controlPlane':true,'bootId':'second'")) },
		"it is retired":  func(f *fleettest.Fleet) { f.OK(f.Retire("c1")) },
		"an hour passes": func(f *fleettest.Fleet) { f.Later = time.Hour + time.Minute },
	} {
		t.Run(promise, func(t *testing.T) {
			f := fleettest.Open(t)
			c1, c2 := f.Seed(`{'name':'c1','id':'c1','cluster':'prod'}`), f.Seed(`{'name':'c2','id':'c2','cluster':'prod'}`)
			for _, name := range []string{"c1", "c2"} {
				f.Report(fmt.Sprintf(node, name, "'controlPlane':true,'bootId':'first'"))
			}
			_, err := changelog.Apply(t.Context(), f.Ledger, fleettest.Tester, false, func(tx *changelog.Tx) (any, error) {
				nodes.NoteDeparture(tx, c1, "off", f.Now().Add(time.Hour))
				return nil, nil
			})
			fleettest.Must(t, err)
			f.Report(deleted)
			if why := view(f).WhyControlPlaneNeedsIt(c2); !strings.Contains(why, "so is c1") || !strings.Contains(why, "retire") {
				t.Errorf("got %q", why)
			}
			lift(f)
			if why := view(f).WhyControlPlaneNeedsIt(c2); why != "" {
				t.Errorf("afterwards got %q", why)
			}
		})
	}
}
