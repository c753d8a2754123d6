package enroll_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// withFacts describes the machine nN.
func withFacts(n int, facts string) string {
	return fmt.Sprintf(`'name':'n%d',%s,'facts':{%s}}`, n, strings.TrimSuffix(board(n, n), "}"), facts)
}

func factsOfN1(f *fleettest.Fleet) *musterv1.HardwareFacts {
	return f.OK(f.Get("n1")).Hardware.GetFacts()
}

func TestOnlyAnEnrolmentReplacesFacts(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n1','cluster':'prod'}`)
	enrolled(f, withFacts(1, `'cpuCores':8,'disks':[{'name':'sda'},{'name':'sdb'}]`))
	first := f.OK(f.Get("n1"))
	enrolled(f, withFacts(1, `'disks':[{'name':'vda'}]`))
	const want = `{'disks':[{'name':'vda'}]}`
	fleettest.Equal(t, factsOfN1(f), want)
	fleettest.Equal(t, fields.Diff(first, f.OK(f.Get("n1")))[0], `{'field':'hardware.facts','oldValue':'8 cores, 2 disks','newValue':'1 disk'}`)

	revision := f.Revision()
	enrolled(f, withFacts(1, `'disks':[{'name':'vda'}]`))
	enrolled(f, board(1, 1))
	if f.Revision() != revision {
		t.Errorf("the same facts, or none, made the record %v", f.OK(f.Get("n1")))
	}
	f.OK(f.Put("n1", `{'name':'n1','hardware':{'serial':'a','facts':{'cpuCores':1}}}`))
	f.OK(f.Patch("n1", `{'hardware':{'serial':'b'}}`, "hardware"))
	f.OK(f.Patch("n1", `{}`, "hardware.facts"))
	f.OK(f.Patch("n1", `{}`, "hardware"))
	fleettest.Equal(t, factsOfN1(f), want)
}

func TestNoFactFailsAnEnrolment(t *testing.T) {
	f := fleettest.Open(t)
	enrolled(f, withFacts(1, `'cpuModel':'a\u001b[2J\nb','cpuCores':-1,'bmcAddress':'127.0.0.1',
		'gpus':[{'pciId':'x y','model':'`+strings.Repeat("é", 999)+`'}],'nics':[{'name':'a b','mac':'x','link':'$(x)'}],
		'disks':[`+strings.Repeat(`{'name':'sr0','removable':true},`, 99)+`{'name':'../sda','id':'a b'},{'name':'sdb'}]`))
	fleettest.Equal(t, factsOfN1(f), `{'cpuModel':'a [2J b','gpus':[{'model':'`+strings.Repeat("é", 64)+`'}],'nics':[{}],
		'disks':[{},{'name':'sdb'}`+strings.Repeat(`,{'name':'sr0','removable':true}`, 62)+`]}`)
}

func TestARecordWithANodeTakesFactsOnlyFromThatNodesMachine(t *testing.T) {
	for uuid, isTaken := range map[string]bool{"a0000000-0000-0000-0000-000000000001": true, "": false} {
		f := fleettest.Open(t, `{'id':'i','name':'n1','cluster':'prod',`+board(1, 1)+`}`)
		f.Report(`{'cluster':'prod','nodes':[{'name':'n1','instanceId':'i','ready':true,'outcome':'MANAGED','systemUuid':'` + uuid + `'}]}`)
		enrolled(f, withFacts(1, `'bmcAddress':'192.0.2.201'`))
		if got := f.OK(f.Get("i")); (got.Hardware.Facts != nil) != isTaken || (got.Bmc != nil) != isTaken {
			t.Errorf("with the Node's UUID %q, the record is %v", uuid, got)
		}
	}
}

func TestANewBoardBringsItsFacts(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n1','cluster':'prod'}`)
	enrolled(f, withFacts(1, `'cpuCores':8`))
	enrolled(f, withFacts(2, `'bmcAddress':'192.0.2.202'`))
	f.OK(f.Edits.Approve(t.Context(), fleettest.Tester, &musterv1.ApproveInstanceRequest{Ref: "n2", Replaces: "n1"}))
	fleettest.Equal(t, factsOfN1(f), `{'bmcAddress':'192.0.2.202'}`)
	fleettest.Equal(t, f.OK(f.Get("n1")).Bmc, `{'url':'redfish://192.0.2.202'}`)
}

func TestOnlyARecordWithoutABMCGetsTheReportedOne(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n1','cluster':'prod','bmc':{'url':'ipmi://192.0.2.201','credentials':'fra'},`+fleettest.IP(1)+`}`)
	for i, c := range [][2]string{
		{"192.0.2.209", `{'url':'ipmi://192.0.2.201','credentials':'fra'}`},
		{"192.0.2.202", `{'url':'redfish://192.0.2.202'}`},
		{"2001:db8::3", `{'url':'redfish://[2001:db8::3]'}`},
	} {
		enrolled(f, withFacts(i+1, `'bmcAddress':'`+c[0]+`'`))
		fleettest.Equal(t, f.OK(f.Get(fmt.Sprint("n", i+1))).Bmc, c[1])
	}
	for _, address := range []string{"192.0.2.201", "192.0.2.1", "bmc.example.com", "0.0.0.0", "fe80::1"} {
		enrolled(f, withFacts(4, `'bmcAddress':'`+address+`'`))
		if got := f.OK(f.Get("n4")).Bmc; got != nil {
			t.Errorf("%s gave %v", address, got)
		}
	}
}

func TestNeitherAnUndoNorASourceGivesAReportedBMCCredentials(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n1','cluster':'prod','bmc':{'url':'ipmi://192.0.2.201','credentials':'fra'}}`)
	f.OK(f.PatchAs(fleettest.PartOf("oops"), "n1", `{}`, "bmc"))
	enrolled(f, withFacts(1, `'bmcAddress':'192.0.2.66'`))
	enrolled(f, withFacts(1, `'cpuCores':8`))

	_, err := f.Changes.Undo(t.Context(), fleettest.Tester, &musterv1.UndoChangeRequest{Ref: "oops"})
	fleettest.Must(t, err)
	_, err = f.Put("n1", `{'name':'n1','source':'sheet','bmc':{'credentials':'fra'}}`)
	fleettest.Refused(t, err, refusal.Invalid, "may have come from the machine")
	fleettest.Equal(t, f.OK(f.Get("n1")).Bmc, `{'url':'redfish://192.0.2.66'}`)

	f.OK(f.Patch("n1", `{'bmc':{'credentials':'fra'}}`, "bmc.credentials"))
}
