package edit_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A drainFleet has the machine m, with a Node whose shim may drain.
type drainFleet struct {
	*fleettest.Fleet
	t *testing.T
}

func newDrainFleet(t *testing.T) drainFleet {
	f := drainFleet{fleettest.Open(t, "{'name':'m','id':'1','cluster':'prod','rack':'r1'}"), t}
	f.reportNode("'outcome':'MANAGED'")
	return f
}

func (f drainFleet) reportNode(fields string) {
	f.Report("{'cluster':'prod','mayDrain':true,'nodes':[{'name':'m','instanceId':'1','ready':true," + fields + "}]}")
}

func (f drainFleet) editAs(caller auth.Caller, request string) (*musterv1.EditInstancesResponse, error) {
	return f.Edits.Edit(f.t.Context(), caller, fleettest.Parse(f.t, new(musterv1.EditInstancesRequest), request))
}

func (f drainFleet) edit(action string) *musterv1.EditInstancesResponse {
	f.t.Helper()
	answer, err := f.editAs(fleettest.Tester, "{'refs':['m'],"+action+"}")
	fleettest.Must(f.t, err)
	return answer
}

func (f drainFleet) maintenanceIs(want string) {
	f.t.Helper()
	if got := fields.Parts(f.OK(f.Get("m")))["maintenance"]; got != want {
		f.t.Errorf("the maintenance is %q, want %q", got, want)
	}
}

func (f drainFleet) warns(answer interface{ GetWarnings() []string }, part string, want bool) {
	f.t.Helper()
	if slices.ContainsFunc(answer.GetWarnings(), func(w string) bool { return strings.Contains(w, part) }) != want {
		f.t.Errorf("that %q has %q is not %v", answer.GetWarnings(), part, want)
	}
}

func TestASecondStartOnlyAddsToADrainAndSaysSo(t *testing.T) {
	f := newDrainFleet(t)
	f.edit("'startMaintenance':{'reason':'disk'}")
	added := f.edit("'startMaintenance':{'drain':{'deleteEmptydirData':true}}")
	if d := added.Impact.Disturbances; len(d) != 1 || d[0].Causes[0] != "draining" {
		t.Errorf("the disturbances are %v", d)
	}
	f.warns(f.edit("'startMaintenance':{'drain':{}}"), "keep an earlier drain", true)
	f.warns(f.edit("'startMaintenance':{}"), "keep an earlier drain", true)
	f.maintenanceIs("drain delete-emptydir-data: disk")

	const widen = "'startMaintenance':{'drain':{'deleteUnmanagedPods':true}}"
	other := auth.Caller{Name: "other"}
	_, err := f.editAs(other, "{'filter':{'rack':'r1'},"+widen+"}")
	fleettest.Refused(t, err, refusal.WrongState, "name the machine")
	widened, err := f.editAs(other, "{'refs':['m'],"+widen+"}")
	fleettest.Must(t, err)
	f.warns(widened, "somebody else's maintenance", true)
	f.maintenanceIs("drain delete-emptydir-data delete-unmanaged-pods: disk")

	_, err = f.Changes.Undo(t.Context(), other, &musterv1.UndoChangeRequest{Ref: widened.ChangeId})
	fleettest.Must(t, err)
	f.maintenanceIs("drain delete-emptydir-data: disk")
	f.edit("'set':{'maintenance':{'drain':{}}}")
	f.maintenanceIs("drain: disk")
	f.edit("'set':{},'clear':['maintenance.drain']")
	f.maintenanceIs("yes: disk")
}

func TestASourceLeavesSomebodysDrainAlone(t *testing.T) {
	f := newDrainFleet(t)
	sync := func(maintenance string) {
		_, err := f.Import(fleettest.Tester, "'source':'git','declarative':true,'instances':[{'name':'m','cluster':'prod'"+maintenance+"}]")
		fleettest.Must(t, err)
	}
	sync(",'maintenance':{'drain':{'deleteUnmanagedPods':true}}")
	f.maintenanceIs("drain delete-unmanaged-pods")
	sync(",'maintenance':{}")
	f.maintenanceIs("yes")
	f.edit("'startMaintenance':{'drain':{}}")
	for _, maintenance := range []string{",'maintenance':{}", ",'maintenance':{'drain':{'deleteUnmanagedPods':true}}", ""} {
		sync(maintenance)
		f.maintenanceIs("drain")
	}
}

func TestADrainThatNoShimWouldCarryOutIsRefused(t *testing.T) {
	f := newDrainFleet(t)
	f.Report("{'cluster':'prod'}")
	for _, action := range []string{"'startMaintenance':{'drain':{}}", "'set':{'maintenance':{'drain':{}}}"} {
		_, err := f.editAs(fleettest.Tester, "{'refs':['m'],'force':true,"+action+"}")
		fleettest.Refused(t, err, refusal.WrongState, "drain: {enabled: true}")
	}
	f.maintenanceIs("")
}

func TestWhateverEndsAMaintenanceSaysWhichNodesTakePodsAgain(t *testing.T) {
	const words, byShim = "take pods again: m", "'cordoned':true,'cordonedByShim':true"
	f := newDrainFleet(t)
	started := f.edit("'startMaintenance':{}")
	f.reportNode("'outcome':'MANAGED','cordoned':true")
	f.warns(f.edit("'validateOnly':true,'endMaintenance':{}"), words, false) // somebody else's cordon stays
	f.reportNode("'outcome':'MANAGED'," + byShim)
	f.warns(f.edit("'set':{'notes':'x'}"), words, false)
	f.warns(f.edit("'validateOnly':true,'endMaintenance':{}"), words, true)
	undo, err := f.Changes.Undo(t.Context(), fleettest.Tester, &musterv1.UndoChangeRequest{Ref: started.ChangeId, ValidateOnly: true})
	fleettest.Must(t, err)
	f.warns(undo, words, true)
	f.warns(f.edit("'endMaintenance':{}"), words, true)

	f.reportNode("'outcome':'FROZEN','reason':'RecordOutdated'," + byShim) // as after a restore
	f.warns(f.edit("'validateOnly':true,'set':{'notes':'y'}"), words, true)
	f.warns(f.edit("'confirmRestored':{}"), words, true)
}
