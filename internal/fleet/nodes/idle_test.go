package nodes_test

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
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
		twin          = `{'name':'twin','instanceId':'2','outcome':'MANAGED',` + uuid
	)
	for _, c := range []struct {
		promise, record, nodes string
		later                  time.Duration
		want                   string // a part of the reason, or empty if it is idle
	}{
		{"it has no Node", inProd, "", 0, ""},
		{"its Node is cordoned for maintenance", inMaintenance, own + ",'cordoned':true}", 0, ""},
		{"maintenance alone is not enough", inMaintenance, own + "}", 0, "is not cordoned"},
		{"nor is a cordon alone", inProd, own + ",'cordoned':true}", 0, "maintenance start m"},
		{"nor is a Node that is not Ready", inProd, `{'name':'m','instanceId':'1','outcome':'MANAGED'}`, 0, "it has the Node m"},
		{"an old report shows nothing", inProd, "", nodes.SilentAfter + time.Second, "is silent"},
		{"no report speaks for a machine without a cluster", `'zone':'z'`, "", 0, "it has no cluster"},
		{"a Ready Node with its UUID may be this machine", inProd, twin + ",'ready':true}", 0, "the Ready Node twin"},
		{"one that is down has no work", inProd, twin + "}", 0, ""},
	} {
		t.Run(c.promise, func(t *testing.T) {
			f := fleettest.Open(t)
			in := f.Seed(`{'name':'m','id':'1','hardware':{` + uuid + `},` + c.record + `}`)
			f.Report(`{'cluster':'prod','nodes':[` + c.nodes + `]}`)
			f.Later = c.later
			if got := view(f).WhyMayHaveWork(in); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
