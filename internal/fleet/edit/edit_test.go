package edit_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// openEight returns a fleet with the machines n0 to n7, in the zone a of the cluster prod.
func openEight(t *testing.T) *fleettest.Fleet {
	f := fleettest.Open(t)
	_, err := f.Import(fleettest.Tester, fleettest.Instances(8, func(int) string { return "'cluster':'prod','zone':'a'" }))
	fleettest.Must(t, err)
	return f
}

const allEight = "n0 n1 n2 n3 n4 n5 n6 n7"

func editMany(f *fleettest.Fleet, fields string) (*musterv1.EditInstancesResponse, error) {
	req := fleettest.Parse(f.T, new(musterv1.EditInstancesRequest), "{"+fields+"}")
	return f.Edits.Edit(f.T.Context(), fleettest.Tester, req)
}

func TestAReportBetweenPlanAndCommitHasTheChangeJudgedAgain(t *testing.T) {
	const move, rezone = "'move':{'cluster':'edge'}", "'set':{'zone':'b'}"
	for _, c := range []struct {
		promise string
		request string
		running int    // how many machines get a Ready Node meanwhile
		plans   int    // how often the change is planned
		refusal string // of the whole change
		left    string // the machines that are still in prod's zone a
	}{
		{"a machine whose Node has come up is not moved", "'refs':['n0']," + move, 1, 2, "was Ready", allEight},
		{"the others are", "'filter':{'zone':'a'}," + move, 2, 2, "", "n0 n1"},
		{"a change that is now over budget is not made", "'filter':{'zone':'a'}," + rezone, 8, 2, "8 of the 8 machines", allEight},
		{"one that is still within it is", "'filter':{'zone':'a'}," + rezone, 5, 2, "", ""},
		{"a report about other machines costs no second plan", "'refs':['n7']," + move, 7, 1, "", "n0 n1 n2 n3 n4 n5 n6"},
	} {
		t.Run(c.promise, func(t *testing.T) {
			f, plans := openEight(t), 0
			// A plan reads the clock once, after it has taken its snapshot.
			f.Edits.Now = func() time.Time {
				plans++
				if plans == 1 {
					f.RunNodes("prod", f.All()[:c.running]...)
				}
				return f.Now()
			}
			_, err := editMany(f, c.request)
			if c.refusal == "" {
				fleettest.Must(t, err)
			} else {
				fleettest.Refused(t, err, refusal.WrongState, c.refusal)
			}
			f.Lists("{'cluster':'prod','zone':'a'}", c.left)
			if plans != c.plans {
				t.Errorf("it was planned %d times, want %d", plans, c.plans)
			}
		})
	}
}

func TestADigestConfirmsExactlyItsPreviewOrNothing(t *testing.T) {
	const request = "'filter':{'zone':'a'},'set':{'zone':'b'}"
	for _, c := range []struct {
		promise   string
		meanwhile func(*fleettest.Fleet)
		request   string
		isMade    bool
	}{
		{"nothing has happened", func(*fleettest.Fleet) {}, request, true},
		{"another machine is added", func(f *fleettest.Fleet) { f.Seed("{'name':'other'}") }, request, true},
		{"a power state is reported", func(f *fleettest.Fleet) { f.OK(f.ReportPower("n0", musterv1.Power_ON)) }, request, true},

		{"one more machine matches", func(f *fleettest.Fleet) { f.Seed("{'name':'other','zone':'a'}") }, request, false},
		{"one fewer matches", func(f *fleettest.Fleet) { f.OK(f.Patch("n0", "{'zone':'c'}")) }, request, false},
		{"one of them is edited", func(f *fleettest.Fleet) { f.OK(f.Patch("n0", "{'rack':'r'}")) }, request, false},
		{"one of them gets a Node", func(f *fleettest.Fleet) { f.RunNodes("prod", f.All()...) }, request, false},
		{"the request has another value", func(*fleettest.Fleet) {}, "'filter':{'zone':'a'},'set':{'zone':'b','rack':'r'}", false},
		{"force does not excuse that", func(*fleettest.Fleet) {}, "'force':true,'filter':{'zone':'a'},'retire':{}", false},
	} {
		t.Run(c.promise, func(t *testing.T) {
			f := openEight(t)
			f.RunNodes("prod", f.All()[:7]...)
			preview, err := editMany(f, request+",'validateOnly':true")
			fleettest.Must(t, err)
			_, err = editMany(f, request)
			fleettest.Refused(t, err, refusal.WrongState, "confirm: "+preview.Digest)

			c.meanwhile(f)
			revision := f.Revision()
			done, err := editMany(f, fmt.Sprintf("%s,'confirm':'%s'", c.request, preview.Digest))
			if !c.isMade {
				fleettest.Refused(t, err, refusal.Stale, "preview it again")
				if f.Revision() != revision {
					t.Error("something was written")
				}
				return
			}
			fleettest.Must(t, err)
			f.Lists("{'zone':'b'}", allEight)
			if fmt.Sprint(done.Results) != fmt.Sprint(preview.Results) || f.Revision() != revision+1 {
				t.Errorf("%d commits did %v, after the preview %v", f.Revision()-revision, done.Results, preview.Results)
			}
		})
	}
}
