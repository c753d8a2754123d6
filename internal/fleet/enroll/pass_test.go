package enroll_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/enroll"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// firstMAC is that of board(…, 1).
const firstMAC = "02-00-5e-00-00-01"

// A bootNetwork has the profiles discovery and default, and a boot token of the cluster prod.
type bootNetwork struct {
	*fleettest.Fleet
	token *musterv1.Token
}

var admin = auth.Caller{Name: "admin", Grants: auth.Grants{{Role: auth.Admin}}}

func newBootNetwork(t *testing.T, records ...string) bootNetwork {
	f := fleettest.Open(t, records...)
	for _, text := range []string{
		`{'ref':'discovery','profile':{'template':true,'userData':'{{ raw .EnrollConfig }}'}}`,
		`{'ref':'default','profile':{'userData':'installer'}}`,
	} {
		req := fleettest.Parse(t, new(musterv1.PutBootProfileRequest), text)
		_, err := profile.Profiles{Ledger: f.Ledger}.Put(t.Context(), fleettest.Tester, req)
		fleettest.Must(t, err)
	}
	req := &musterv1.CreateTokenRequest{Token: &musterv1.Token{Role: auth.Boot, Cluster: "prod"}}
	boot, err := token.Tokens{Ledger: f.Ledger}.Create(t.Context(), admin, req)
	fleettest.Must(t, err)
	return bootNetwork{f, boot}
}

func (n bootNetwork) userData(req install.Request) (install.Answer, error) {
	req.File, req.EnrollConfig = profile.UserData, func(credential string) (string, error) { return credential, nil }
	return n.Installs.Boot(n.T.Context(), req)
}

// boot returns a machine's user-data. For an unknown machine, that is its credential.
func (n bootNetwork) boot(machine string) install.Answer {
	answer, err := n.userData(install.Request{
		Caller: token.CallerOf(n.token), Token: n.token, Secret: token.HashOf(n.token.Secret), Machine: machine,
	})
	fleettest.Must(n.T, err)
	return answer
}

func (n bootNetwork) enroll(credential, facts string) (*musterv1.EnrollInstanceResponse, error) {
	pass, err := install.ReadPass(n.Ledger.Latest(), credential, n.Now())
	if err != nil {
		return nil, err
	}
	req := &musterv1.EnrollInstanceRequest{Instance: n.Instance("{" + facts + "}")}
	return enrolment(n.Fleet).Enroll(n.T.Context(), pass.Caller(), enroll.Terms{Pass: pass}, req)
}

func (n bootNetwork) isTold(credential, facts string, state musterv1.Instance_State) (id string) {
	n.T.Helper()
	resp, err := n.enroll(credential, facts)
	if err != nil || resp.State != state {
		n.T.Fatalf("got %v and %v, want %v", resp, err, state)
	}
	return resp.Id
}

func TestUnknownMachinesWriteNothing(t *testing.T) {
	n := newBootNetwork(t)
	n.boot("first") // the store gets its signing key
	revision := n.Revision()
	for i := range 100 {
		_, err := n.userData(install.Request{Credential: strings.TrimSuffix(n.boot(fmt.Sprint("s", i)).Seed, "/self/")})
		fleettest.Must(t, err)
	}
	if n.Revision() != revision {
		t.Errorf("they made %d commits", n.Revision()-revision)
	}
}

func TestAPassMakesOneRecordAtMost(t *testing.T) {
	for machine, facts := range map[string]func(i int) string{
		firstMAC:    func(i int) string { return fmt.Sprintf(`'name':'m%d',%s`, i, board(i, 1)) },
		"192.0.2.1": func(i int) string { return fleettest.IP(1) + "," + board(i, i) },
		"ubuntu":    func(i int) string { return `'name':'ubuntu',` + board(i, i) },
	} {
		n := newBootNetwork(t)
		credential := n.boot(machine).Content
		_, err := n.enroll(credential, `'name':'other',`+board(9, 9))
		fleettest.Refused(t, err, refusal.Forbidden, "only the machine that booted as")

		id := n.isTold(credential, facts(1), record.Pending)
		n.OK(n.Patch(id, `{'name':'renamed',`+fleettest.IP(77)+`}`, "name", "addresses"))
		revision := n.Revision()
		for i := 2; i < 5; i++ {
			if got := n.isTold(credential, facts(i), record.Pending); got != id || n.Revision() != revision {
				t.Errorf("%s has written %s after %s", machine, got, id)
			}
		}
	}
}

func TestAPassAltersNoOtherMachine(t *testing.T) {
	const own = `'name':'n1','instanceType':'t','hardware':{'serial':'S1','macs':['02005e000001','02005e000002']}`
	for _, c := range []struct{ promise, record, refusal string }{
		{"a name is no proof", `'name':'n1','cluster':'prod'`, ""},
		{"a record has another MAC", `'name':'n1','cluster':'prod','hardware':{'macs':['02005e000002']}`, "muster set n1 --mac"},
		{"a machine is installed", `'name':'n1','cluster':'prod','providerId':'old://1','hardware':{'serial':'S1'}`, "muster set n1 --mac"},
		{"a record has no cluster", `'name':'n1','hardware':{'serial':'S1'}`, "muster set n1 --mac"},
		{"a record has another cluster", `'name':'n1','cluster':'edge','hardware':{'serial':'S1'}`, "another cluster"},
	} {
		t.Run(c.promise, func(t *testing.T) {
			n := newBootNetwork(t, "{"+c.record+"}")
			before := n.OK(n.Get("n1"))
			credential := n.boot(firstMAC).Content
			if c.refusal == "" {
				n.isTold(credential, own, record.Pending)
			} else {
				_, err := n.enroll(credential, own)
				fleettest.Refused(t, err, refusal.Forbidden, c.refusal)
			}
			if after := n.OK(n.Get("n1")); !after.EqualVT(before) {
				t.Errorf("the record is now %v", after)
			}
		})
	}
}

func TestAPassCompletesOneRecordFromADeliveryNote(t *testing.T) {
	n := newBootNetwork(t, `{'name':'n1','cluster':'prod','hardware':{'serial':'S1'}}`,
		`{'name':'n2','cluster':'prod','hardware':{'serial':'S2'}}`)
	credential := n.boot(firstMAC).Content
	for _, serial := range []string{"S1", "S2"} {
		n.isTold(credential, `'hardware':{'serial':'`+serial+`','macs':['02005e000001']}`, record.Active)
	}
	fleettest.Equal(t, n.OK(n.Get("n2")).Hardware, `{'serial':'S2'}`)
	if got := n.boot(firstMAC); got.Name != "n1" || got.Content != "installer" {
		t.Errorf("got %+v", got)
	}
}

func TestAnOldPassOnlyTellsOfApprovalUntilTheInstallationBegins(t *testing.T) {
	n := newBootNetwork(t)
	first, unused := n.boot(firstMAC), n.boot("02-00-5e-00-00-02").Content
	id := n.isTold(first.Content, board(1, 1), record.Pending)

	n.Later = 50 * time.Minute
	renewed, err := n.userData(install.Request{Credential: strings.TrimSuffix(first.Seed, "/self/")})
	fleettest.Must(t, err)
	n.Later = 70 * time.Minute
	_, err = n.userData(install.Request{Credential: strings.TrimSuffix(renewed.Seed, "/self/")})
	fleettest.Refused(t, err, refusal.Unauthenticated, "boot from the network again")
	_, err = n.enroll(unused, board(2, 2))
	fleettest.Refused(t, err, refusal.Unauthenticated, "first hour")

	n.Later = 72 * time.Hour
	revision := n.Revision()
	n.isTold(renewed.Content, `'instanceType':'t',`+board(1, 1), record.Pending)
	if n.Revision() != revision || inventory.Count(n.Ledger.Latest())[record.Pending] != 1 {
		t.Error("an old pass has written something")
	}
	n.OK(n.Edits.Approve(t.Context(), fleettest.Tester, &musterv1.ApproveInstanceRequest{Ref: id}))
	n.isTold(first.Content, board(1, 1), record.Active)

	n.boot(firstMAC)
	n.OK(n.Installs.Reinstall(t.Context(), fleettest.Tester, &musterv1.ReinstallInstanceRequest{Ref: id}))
	_, err = n.enroll(first.Content, board(1, 1))
	fleettest.Refused(t, err, refusal.Unauthenticated, "installation of its machine began")
}

func TestANewBoardLearnsThatItHasReplacedAnInstalledOne(t *testing.T) {
	n := newBootNetwork(t, `{'id':'i','name':'n1','cluster':'prod',`+board(2, 2)+`}`)
	n.boot("n1")
	credential := n.boot(firstMAC).Content
	id := n.isTold(credential, board(1, 1), record.Pending)
	n.OK(n.Edits.Approve(t.Context(), fleettest.Tester, &musterv1.ApproveInstanceRequest{Ref: id, Replaces: "n1"}))
	if got := n.isTold(credential, board(1, 1), record.Active); got != "i" {
		t.Errorf("it is told of %s", got)
	}
}

func TestAPassEndsWithTheSecretOfItsBootToken(t *testing.T) {
	n := newBootNetwork(t)
	answer := n.boot(firstMAC)
	req := fleettest.Parse(t, new(musterv1.RotateTokenRequest), `{'ref':'`+n.token.Name+`','grace':'0s'}`)
	_, err := token.Tokens{Ledger: n.Ledger}.Rotate(t.Context(), admin, req)
	fleettest.Must(t, err)
	_, err = n.enroll(answer.Content, board(1, 1))
	fleettest.Refused(t, err, refusal.Unauthenticated, "ended with its boot token")
	_, err = n.userData(install.Request{Credential: strings.TrimSuffix(answer.Seed, "/self/")})
	fleettest.Refused(t, err, refusal.Unauthenticated, "ended with its boot token")
}

func TestAMachineWhoseEnrolmentIsRefusedGoesOnToItsDiskForAWhile(t *testing.T) {
	n := newBootNetwork(t, `{'name':'n1','cluster':'prod','hardware':{'macs':['02005e000002']}}`)
	n.PutProfile(profile.Discovery, `'ipxe':'#!ipxe'`)
	_, err := n.enroll(n.boot(firstMAC).Content, `'name':'n1','hardware':{'macs':['02005e000001','02005e000002']}`)
	fleettest.Refused(t, err, refusal.Forbidden, "muster set n1 --mac")

	script := func(machine string) install.Answer {
		answer, err := n.Installs.Boot(t.Context(), install.Request{Caller: token.CallerOf(n.token), Machine: machine, File: "ipxe"})
		fleettest.Must(t, err)
		return answer
	}
	if got := script(firstMAC); got.Verdict != install.Blocked || !strings.Contains(got.Reason, "muster set n1 --mac") {
		t.Errorf("its next boot gets %+v", got)
	}
	if got := script("another"); got.Verdict != install.Served {
		t.Errorf("another machine gets %+v", got)
	}
	n.Later = time.Hour
	if got := script(firstMAC); got.Verdict != install.Served {
		t.Errorf("an hour later it gets %+v", got)
	}
}
