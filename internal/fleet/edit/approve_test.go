package edit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/enroll"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func pending(name string, more ...string) string {
	return fmt.Sprintf(`{'name':'%[1]s','id':'i-%[1]s','state':'PENDING',%s}`, name, strings.Join(append(more, `'rack':'r'`), ","))
}

// approveRack approves the rack r, and returns each result in brief.
func approveRack(f *fleettest.Fleet, action string) (string, error) {
	answer, err := editMany(f, `'filter':{'rack':'r'},'withRecords':true,'approve':{`+action+`}`)
	var lines []string
	for _, r := range answer.GetResults() {
		line := append([]string{r.Id, r.Name}, fields.Addresses(r.Instance, record.InternalIP)...)
		if r.Refusal != "" {
			line = []string{r.Id, "refused"}
		}
		lines = append(lines, strings.Join(line, " "))
	}
	return strings.Join(lines, "; "), err
}

func approves(f *fleettest.Fleet, action, want string) {
	f.T.Helper()
	got, err := approveRack(f, action)
	fleettest.Must(f.T, err)
	if got != want {
		f.T.Fatalf("got  %s\nwant %s", got, want)
	}
}

func approveOne(f *fleettest.Fleet, request string) (*musterv1.Instance, error) {
	return f.Edits.Approve(f.T.Context(), fleettest.Tester, fleettest.Parse(f.T, new(musterv1.ApproveInstanceRequest), "{"+request+"}"))
}

func TestMachinesAreNumberedByRackUnitAndThenByEnrolment(t *testing.T) {
	f := fleettest.Open(t, pending("z", `'addresses':[{'address':'192.0.2.200'},{'address':'2001:db8::200'}]`), pending("a"),
		pending("high", `'rackUnit':12`), pending("low", `'rackUnit':3`))
	putSubnet(f, "lan", lan)
	approves(f, `'name':'N{seq:02}','ipFrom':['lan']`,
		"i-low n01 192.0.2.10; i-high n02 192.0.2.11; i-z n03 192.0.2.12; i-a n04 192.0.2.13")
}

func TestANumberIsPassedOverIfAnythingHasItsName(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n1','cluster':'other'}`, `{'name':'n2','state':'RETIRED'}`, `{'name':'a','aliases':['n3']}`,
		`{'name':'b','id':'n4'}`, `{'name':'n5.example.com'}`, `{'name':'n6','state':'PENDING'}`, pending("n9"), pending("new"))
	f.Report(`{'cluster':'other','nodes':[{'name':'n7','outcome':'UNMANAGED'},{'name':'n8.example.com','outcome':'UNMANAGED'}]}`)
	approves(f, `'name':'n{seq}'`, "i-n9 n9; i-new n10")
}

func TestAnApprovalThatIsRepeatedChangesNothing(t *testing.T) {
	f := fleettest.Open(t, pending("a"))
	putSubnet(f, "lan", lan)
	const request = `'ref':'i-a','name':'n{seq}','ipFrom':['lan']`
	first := f.OK(approveOne(f, request))
	if again := f.OK(approveOne(f, request)); again.Etag != first.Etag || again.Name != "n1" || len(again.Addresses) != 1 {
		t.Errorf("first %v, then %v", first, again)
	}

	putSubnet(f, "other", `'cidr':'198.51.100.0/24','allocate':['198.51.100.0/24']`)
	for _, request := range []string{`'name':'m{seq}'`, `'ipFrom':['other']`} {
		_, err := approveOne(f, `'ref':'i-a',`+request)
		fleettest.Refused(t, err, refusal.WrongState, "is not pending")
	}
}

func TestAWrongApprovalIsRefusedWithItsCauseAndChangesNothing(t *testing.T) {
	f := fleettest.Open(t, pending("a"), pending("b"))
	putSubnet(f, "lan", lan)
	putSubnet(f, "small", `'cidr':'198.51.100.0/24','allocate':['198.51.100.254-198.51.100.255']`)
	putSubnet(f, "plain", `'cidr':'203.0.113.0/25'`)
	putSubnet(f, "edge", `'cidr':'203.0.113.0/25','cluster':'edge','allocate':['203.0.113.0/25']`)
	before := f.Revision()
	for _, c := range []struct {
		action string
		kind   refusal.Kind
		words  string
	}{
		{`'name':'n1'`, refusal.Invalid, "or add {seq}"},
		{`'name':'n{seq:2}'`, refusal.Invalid, "is not a valid pattern"},
		{`'name':'n{seq}-{seq}'`, refusal.Invalid, "is not a valid pattern"},
		{`'name':'{rack}'`, refusal.Invalid, "is not a valid pattern"},
		{`'name':'n {seq}'`, refusal.Invalid, "name: "},
		{`'ipFrom':['none']`, refusal.NotFound, `there is no subnet "none"`},
		{`'ipFrom':['plain']`, refusal.WrongState, "--allocate FIRST-LAST"},
		{`'ipFrom':['lan','small']`, refusal.Invalid, "of the same IP family"},
		{`'ipFrom':['edge']`, refusal.WrongState, "only for the cluster edge"},
		{`'ipFrom':['small']`, refusal.WrongState, "has 1 free address for 2 machines"},
	} {
		_, err := approveRack(f, c.action)
		fleettest.Refused(t, err, c.kind, c.words)
	}
	if f.Revision() != before {
		t.Error("something was written")
	}
}

func TestNoKindOfApprovalTakesAMachineWhoseProfileFails(t *testing.T) {
	const hasDisk = `'variables':{'disk':'/dev/sda'}`
	f := fleettest.Open(t, pending("a", hasDisk), pending("b"), pending("c", hasDisk),
		`{'name':'old'}`, `{'name':'board','state':'PENDING','hardware':{'serial':'S1'}}`)
	putSubnet(f, "lan", lan)
	_, err := profile.Profiles{Ledger: f.Ledger}.Put(t.Context(), fleettest.Tester, &musterv1.PutBootProfileRequest{
		Ref: "default", Profile: fleettest.Parse(t, new(musterv1.BootProfile), `{'template':true,'userData':'disk: {{ .Variables.disk }}'}`),
	})
	fleettest.Must(t, err)
	const cause = "the boot profile default fails for "

	_, err = approveOne(f, `'ref':'b'`)
	fleettest.Refused(t, err, refusal.WrongState, cause+"b")

	const action = `'name':'n{seq}','ipFrom':['lan']`
	approves(f, action, "i-a n1 192.0.2.10; i-b refused; i-c n3 192.0.2.12")
	f.OK(f.Patch("b", "{"+hasDisk+"}"))
	approves(f, action, "i-b n2 192.0.2.11")

	enrolled, err := enroll.Service{Edits: f.Edits}.Enroll(t.Context(), fleettest.Tester, enroll.Terms{AutoApprove: true},
		&musterv1.EnrollInstanceRequest{Instance: f.Instance(`{'name':'d','hardware':{'serial':'S2'}}`)})
	if err != nil || enrolled.State != record.Pending || !strings.Contains(fmt.Sprint(enrolled.Notes), cause+"d") {
		t.Errorf("an automatic approval gives %v, %v", enrolled, err)
	}

	f.OK(approveOne(f, `'ref':'board','replaces':'old'`)) // that installs nothing
}

func TestApprovingTenTimesTheMachinesIsTenTimesTheWork(t *testing.T) {
	work := func(count int) float64 {
		f := fleettest.Open(t)
		putSubnet(f, "lan", `'cidr':'198.18.0.0/16','allocate':['198.18.0.0/16']`)
		_, err := f.Edits.Run(t.Context(), fleettest.Tester, edit.Request{AddSteps: func(p *edit.Plan) error {
			for i := range count {
				p.AddStep(inventory.Creation(&musterv1.Instance{Name: fmt.Sprint("host-", i), Rack: "r"})).Next.State = record.Pending
			}
			return nil
		}})
		fleettest.Must(t, err)
		return testing.AllocsPerRun(1, func() {
			answer, err := editMany(f, `'filter':{'rack':'r'},'validateOnly':true,'approve':{'name':'n{seq}','ipFrom':['lan']}`)
			if int(answer.GetImpact().GetMachines()) != count {
				t.Fatalf("got %v, %v", answer.GetImpact(), err)
			}
		})
	}
	if few, many := work(100), work(1000); many > 15*few {
		t.Errorf("100 machines allocate %.0f times, and 1,000 machines %.0f times", few, many)
	}
}
