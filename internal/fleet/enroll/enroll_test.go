package enroll_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/enroll"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var enroller = auth.Caller{Name: "hook", Clusters: auth.Only("prod")}

func tryToEnroll(f *fleettest.Fleet, terms enroll.Terms, facts string) (*musterv1.EnrollInstanceResponse, error) {
	return enrolment(f).Enroll(f.T.Context(), enroller, terms, &musterv1.EnrollInstanceRequest{Instance: f.Instance("{" + facts + "}")})
}

func enrolment(f *fleettest.Fleet) enroll.Service { return enroll.Service{Edits: f.Edits} }

func enrolled(f *fleettest.Fleet, facts string) *musterv1.EnrollInstanceResponse {
	f.T.Helper()
	resp, err := tryToEnroll(f, enroll.Terms{Zone: "z"}, facts)
	fleettest.Must(f.T, err)
	return resp
}

func board(uuid, mac int) string {
	return fmt.Sprintf(`'hardware':{'systemUuid':'a%031d','macs':['02005e%06d']}`, uuid, mac)
}

// They even share a UUID, as some boards do.
func TestFortyMachinesCalledUbuntuStayApart(t *testing.T) {
	f := fleettest.Open(t)
	for range 2 {
		for i := range 40 {
			enrolled(f, `'name':'ubuntu',`+fleettest.IP(1)+","+board(1, i))
		}
	}
	if inventory.Count(f.Ledger.Latest())[record.Pending] != 40 || f.Revision() != 40 {
		t.Errorf("%v after %d commits, want 40 pending after 40", inventory.Count(f.Ledger.Latest()), f.Revision())
	}
	f.OK(f.Create(`{'name':'other',` + fleettest.IP(1) + `}`))
}

func TestAKnownMachineHasOnlyItsBlanksFilled(t *testing.T) {
	f := fleettest.Open(t, `{'id':'i','name':'n1.example.com','cluster':'prod','zone':'kept',`+fleettest.IP(9)+`,'aliases':['n1']}`)
	resp := enrolled(f, `'name':'n1','instanceType':'PowerEdge™ R660',`+fleettest.IP(1)+","+board(1, 1))
	got := f.OK(f.Get("i"))
	if resp.Id != "i" || got.Zone != "kept" || got.Cluster != "prod" || got.InstanceType != "PowerEdge-R660" || len(resp.Notes) != 2 ||
		fleettest.AddressesText(got.Addresses) != "192.0.2.9" || len(resp.NodeIps) != 0 || got.Power.State != musterv1.Power_ON {
		t.Errorf("got %v and %v", resp, got)
	}

	f.OK(f.ReportPower("i", musterv1.Power_OFF))
	if again := enrolled(f, `'name':'localhost',`+board(1, 1)); again.Id != "i" || f.OK(f.Get("i")).Power.State != musterv1.Power_ON || f.OK(f.Get("i")).Etag != got.Etag {
		t.Errorf("the next boot gave %v", f.OK(f.Get("i")))
	}
}

func TestTwoMachinesAreNeverMerged(t *testing.T) {
	const uuid = `'systemUuid':'a0000000000000000000000000000001'`
	for _, c := range []struct {
		promise string
		records []string // their ids are r0, r1, …
		facts   string
		want    string // an id, or a state
	}{
		{"a chassis's serial yields to a blade's name", []string{`'name':'b1','hardware':{'serial':'CH1'}`, `'name':'b2'`}, `'name':'b2','hardware':{'serial':'CH1',` + uuid + `}`, "r1"},
		{"a UUID alone finds a machine by any name", []string{`'name':'b1','hardware':{` + uuid + `}`}, `'name':'ubuntu',` + board(1, 1), "r0"},
		{"new NICs keep a record", []string{`'name':'n',` + board(1, 1)}, `'name':'n',` + board(1, 2), "r0"},
		{"another serial does not", []string{`'name':'n','hardware':{'serial':'S1',` + uuid + `}`}, `'name':'n','hardware':{'serial':'S2',` + uuid + `}`, "ACTIVE"},
		{"one shared MAC is not enough", []string{`'name':'a','hardware':{'serial':'S1','macs':['02005e000001','02005e000009']}`},
			`'name':'b','hardware':{'serial':'S2','macs':['02005e000002','02005e000009']}`, "ACTIVE"},
		{"nor is it where the rest is a placeholder", []string{`'name':'a',` + fleettest.NICs(1)}, `'name':'b',` + fleettest.NICs(2), "PENDING"},
		{"nor beside a default host name", []string{`'name':'ubuntu',` + fleettest.IP(1) + "," + fleettest.NICs(1)}, `'name':'ubuntu',` + fleettest.IP(2) + "," + fleettest.NICs(2), "PENDING"},
		{"nor beside a UUID that boards may share", []string{`'name':'a',` + fleettest.NICs(1, uuid)}, `'name':'b',` + fleettest.NICs(2, uuid), "PENDING"},
		{"nor beside both", []string{`'name':'ubuntu',` + fleettest.IP(1) + "," + fleettest.NICs(1, uuid)}, `'name':'ubuntu',` + fleettest.IP(2) + "," + fleettest.NICs(2, uuid), "PENDING"},
		{"nor is a pending twin's name", []string{`'name':'n','state':'PENDING',` + fleettest.NICs(1, uuid)}, `'name':'n',` + fleettest.NICs(2, uuid), "PENDING"},
		{"a record of only a name and MACs may have the BMC's among them", []string{`'name':'a',` + fleettest.IP(1) + "," + fleettest.NICs(1)}, `'name':'a',` + fleettest.IP(2) + "," + fleettest.NICs(2, uuid), "r0"},
		{"and such a machine stays retired", []string{`'name':'a','state':'RETIRED',` + fleettest.NICs(1)}, `'name':'a',` + fleettest.NICs(2, uuid), "refused"},
		{"one new NIC keeps a record by its name and address", []string{`'name':'a',` + fleettest.IP(1) + "," + fleettest.NICs(1)}, `'name':'a',` + fleettest.IP(1) + "," + fleettest.NICs(2), "r0"},
		{"or by its UUID and serial", []string{`'name':'a',` + fleettest.NICs(1, uuid, `'serial':'S1'`)}, `'name':'b',` + fleettest.NICs(2, uuid, `'serial':'S1'`), "r0"},
		{"a record may list only some of the NICs", []string{`'name':'a','hardware':{'macs':['02005e000001']}`}, `'name':'b',` + fleettest.NICs(1), "r0"},
		{"and so may a machine", []string{`'name':'a',` + fleettest.NICs(1)}, `'name':'b','hardware':{'macs':['02005e000001']}`, "r0"},
		{"a short name at another address is not enough", []string{`'name':'n.example.com',` + fleettest.IP(1)}, `'name':'n',` + fleettest.IP(2) + "," + board(1, 1), "ACTIVE"},
		{"retired hardware does not take its successor's record", []string{`'name':'n','state':'RETIRED',` + board(1, 1), `'name':'n'`}, `'name':'n',` + board(1, 1), "refused"},
		{"nor is its UUID approved automatically", []string{`'name':'n','state':'RETIRED',` + board(1, 1)}, `'name':'x',` + board(1, 2), "PENDING"},
	} {
		f := fleettest.Open(t)
		for i, record := range c.records {
			f.Seed(fmt.Sprintf("{'id':'r%d',%s}", i, record))
		}
		resp, err := tryToEnroll(f, enroll.Terms{AutoApprove: true}, c.facts)
		got := resp.GetId()
		if err != nil {
			got = "refused"
		} else if strings.HasPrefix(got, "i-") {
			got = resp.State.String()
		}
		if got != c.want {
			t.Errorf("%s: got %s (%v), want %s", c.promise, got, err, c.want)
		}
	}
}

func TestANewBoardReplacesTheOld(t *testing.T) {
	f := fleettest.Open(t, `{'id':'i','name':'n1','cluster':'prod',`+fleettest.IP(1)+","+board(1, 1)+`}`)
	resp := enrolled(f, `'name':'n1',`+fleettest.IP(1)+","+board(2, 2))
	if resp.State != record.Pending || !strings.HasPrefix(resp.Name, "n1-") {
		t.Fatalf("got %v", resp)
	}
	// Meanwhile the pending record does not get in the Node's way.
	v, err := match.Resolve(inventory.IndexOf(f.Ledger.Latest()), enroller, &musterv1.ResolveNodeRequest{Name: "n1", SystemUuid: fmt.Sprintf("a%031d", 2)})
	if fleettest.Must(t, err); v.Instance.GetId() != "i" {
		t.Errorf("got %v", v)
	}
	_, err = f.Edits.Approve(t.Context(), fleettest.Tester, &musterv1.ApproveInstanceRequest{Ref: resp.Id})
	fleettest.Refused(t, err, refusal.Taken, "belongs to n1")

	f.OK(f.Edits.Approve(t.Context(), fleettest.Tester, &musterv1.ApproveInstanceRequest{Ref: resp.Id, Replaces: "n1"}))
	if again := enrolled(f, `'name':'n1',`+board(2, 2)); again.Id != "i" || len(f.All()) != 1 {
		t.Errorf("got %v among %v", again, f.All())
	}
}

func TestEnrolmentsThatAreRefused(t *testing.T) {
	f := fleettest.Open(t, `{'name':'gone','state':'RETIRED',`+board(1, 1)+`}`, `{'name':'blank','state':'RETIRED'}`, `{'name':'theirs','cluster':'b',`+board(2, 2)+`}`)
	for facts, kind := range map[string]refusal.Kind{
		`'name':'x',` + board(1, 1):                        refusal.WrongState,
		`'name':'blank',` + board(3, 3):                    refusal.WrongState,
		`'name':'x',` + board(2, 2):                        refusal.Forbidden,
		`'name':'x','labels':{'a':'b'},` + board(3, 3):     refusal.Invalid,
		`'name':'x','hardware':{'serial':'Not Specified'}`: refusal.Invalid,
	} {
		_, err := tryToEnroll(f, enroll.Terms{AutoApprove: true}, facts)
		fleettest.Refused(t, err, kind, "")
	}
}

func TestEachClusterHasItsOwnRoomForPendingMachines(t *testing.T) {
	f := fleettest.Open(t)
	var wg sync.WaitGroup
	for i := range enroll.MaxPending + 5 {
		wg.Go(func() { _, _ = tryToEnroll(f, enroll.Terms{}, board(10+i, 10+i)) })
	}
	wg.Wait()
	if got := inventory.Count(f.Ledger.Latest())[record.Pending]; got != enroll.MaxPending {
		t.Errorf("%d are pending", got)
	}
	_, err := tryToEnroll(f, enroll.Terms{}, board(1, 1))
	fleettest.Refused(t, err, refusal.WrongState, "1000 machines of the cluster prod await approval")

	for i, cluster := range []string{"other", ""} {
		_, err := enrolment(f).Enroll(t.Context(), auth.Caller{Clusters: auth.Only(cluster)}, enroll.Terms{}, &musterv1.EnrollInstanceRequest{Instance: f.Instance("{" + board(2+i, 2+i) + "}")})
		fleettest.Must(t, err)
	}
	_, err = tryToEnroll(f, enroll.Terms{AutoApprove: true}, board(4, 4)) // it needs no room
	fleettest.Must(t, err)
	for _, in := range f.All() {
		if in.Cluster == "prod" && in.State == record.Pending {
			f.OK(f.Purge(in.Id))
			break
		}
	}
	enrolled(f, board(1, 1))
}

// The record's Node may run in any cluster.
func TestAConfinedTokenLeavesARecordWithoutAClusterAsItIs(t *testing.T) {
	f := fleettest.Open(t, `{'id':'i','name':'n1'}`)
	facts, before := `'name':'n1',`+fleettest.IP(1)+","+board(1, 1), f.Revision()
	resp := enrolled(f, facts)
	if notes := strings.Join(resp.Notes, "\n"); resp.Id != "i" || f.Revision() != before || !strings.Contains(notes, "muster set n1 --cluster prod") {
		t.Errorf("got %v, and %d commits", resp, f.Revision()-before)
	}

	_, err := enrolment(f).Enroll(t.Context(), fleettest.Tester, enroll.Terms{Zone: "z"}, &musterv1.EnrollInstanceRequest{Instance: f.Instance("{" + facts + "}")})
	if got := f.OK(f.Get("i")); err != nil || got.Zone != "z" || got.Cluster != "" {
		t.Errorf("a token that is not confined gave %v, %v", got, err)
	}
}

func TestAutomaticApproval(t *testing.T) {
	f := fleettest.Open(t)
	for i, want := range []musterv1.Instance_State{record.Active, record.Pending} { // the second has the first one's address
		if resp, err := tryToEnroll(f, enroll.Terms{AutoApprove: true}, fmt.Sprintf(`'name':'n%d',%s,%s`, i, fleettest.IP(1), board(i+1, i+1))); resp.GetState() != want {
			t.Errorf("got %v (%v), want %v", resp, err, want)
		}
	}
}
