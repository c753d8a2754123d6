package install_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/enroll"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has the mistakes of people that must not erase a disk.

const ownUUID, otherUUID = "4c4c4544-0037-3010-8058-b4c04f564433", "4c4c4544-0037-3010-8058-b4c04f564434"

func hardware(mac int, uuid, serial, disk string) string {
	return fmt.Sprintf(`'hardware':{'macs':['00005e0053%02d'],'systemUuid':'%s','serial':'%s','facts':{'disks':[{%s}]}}`,
		mac, uuid, serial, disk)
}

func (r rack) enrol(name, hardware string, autoApprove bool) *musterv1.EnrollInstanceResponse {
	r.T.Helper()
	req := &musterv1.EnrollInstanceRequest{Instance: r.Instance("{'name':'" + name + "'," + hardware + "}")}
	resp, err := enroll.Service{Edits: r.Edits}.Enroll(r.T.Context(), fleettest.Tester, enroll.Terms{AutoApprove: autoApprove}, req)
	fleettest.Must(r.T, err)
	return resp
}

func (r rack) approve(fields string) (*musterv1.Instance, error) {
	return r.Edits.Approve(r.T.Context(), fleettest.Tester, fleettest.Parse(r.T, new(musterv1.ApproveInstanceRequest), "{"+fields+"}"))
}

func (r rack) cancel() {
	r.T.Helper()
	r.OK(r.Installs.Reinstall(r.T.Context(), fleettest.Tester, &musterv1.ReinstallInstanceRequest{Ref: "n1", Cancel: true}))
}

func TestARepairedMachineIsNotApprovedAsANewOne(t *testing.T) {
	for _, c := range []struct{ promise, hardware, refusal string }{
		{"new NICs", hardware(2, ownUUID, "S1", "'id':'other'"), "the UUID and the serial of n1"},
		{"a new board keeps the disk's id", hardware(2, otherUUID, "S2", "'id':'wwn-1'"), "approve new --replaces n1"},
		{"and its serial", hardware(2, otherUUID, "S2", "'serial':'D1'"), "a disk of n1"},
		{"boards may share a UUID", hardware(2, ownUUID, "S2", "'id':'other'"), ""},
		{"blades may share a serial", hardware(2, otherUUID, "S1", "'id':'other'"), ""},
		{"a stick may move", hardware(2, otherUUID, "S2", "'id':'wwn-1','removable':true"), ""},
	} {
		t.Run(c.promise, func(t *testing.T) {
			r := newRack(t)
			r.enrol("n1", hardware(1, ownUUID, "S1", "'id':'wwn-1','serial':'D1'"), false)
			r.reportNode("'ready':true")
			r.Report("{'cluster':'prod','deleted':['n1']}")
			if got := r.enrol("new", c.hardware, true); got.Name != "new" || (got.State == record.Active) != (c.refusal == "") {
				t.Fatalf("an automatic approval gives %v", got)
			}
			if c.refusal != "" {
				_, err := r.approve("'ref':'new'")
				fleettest.Refused(t, err, refusal.WrongState, c.refusal)
				r.OK(r.approve("'ref':'new','force':true"))
			}
			r.is("new", install.Wanted, "")
		})
	}
}

func TestAMachineThatAppearsWhileOneWithUnknownDisksIsDownMayBeItsNewBoard(t *testing.T) {
	r := newRack(t)
	r.OK(r.Patch("n1", "{'rack':'r1'}"))
	for i, name := range []string{"earlier", "board", "elsewhere"} {
		r.enrol(name, hardware(i+2, "", "", "'id':'"+name+"'"), false)
		if name == "earlier" {
			r.reportNode("'notReadyTime':'" + time.Now().UTC().Format(time.RFC3339Nano) + "'")
		}
	}
	r.OK(r.Patch("elsewhere", "{'rack':'r2'}"))
	_, err := r.approve("'ref':'board'")
	fleettest.Refused(t, err, refusal.WrongState, "approve board --replaces n1")
	if got := r.enrol("automatic", hardware(9, "", "", ""), true); got.State != record.Pending {
		t.Errorf("an automatic approval gives %v", got.State)
	}
	r.OK(r.approve("'ref':'earlier'"))
	r.OK(r.approve("'ref':'elsewhere'"))
	r.reportNode("'ready':true")
	r.OK(r.approve("'ref':'board'"))
}

func TestADiskThatSeveralMachinesInUseHaveIdentifiesNone(t *testing.T) {
	r := newRack(t)
	enrol := func(i int) musterv1.Instance_State {
		return r.enrol(fmt.Sprint("vm", i), hardware(i, "", "", "'serial':'QM00001'"), true).State
	}
	enrol(1)
	enrol(2)
	r.RunNodes("prod", r.OK(r.Get("vm1")), r.OK(r.Get("vm2")))
	if state := enrol(3); state != record.Active {
		t.Errorf("the third is %v", state)
	}
}

func TestAnUnknownMachineThatMayBeANodeGoesOnToItsDisk(t *testing.T) {
	r := newRack(t)
	r.putProfile(profile.Discovery, `'ipxe':'#!ipxe\ndiscover'`)
	r.enrol("n1", hardware(1, ownUUID, "S1", ""), false)
	r.reportNode("'ready':true,'systemUuid':'" + ownUUID + "'")
	boots := func(uuid, want string) {
		t.Helper()
		got, err := r.Installs.Boot(t.Context(), install.Request{Machine: "stranger", File: "ipxe", UUID: uuid})
		if err != nil || !strings.Contains(got.Content+got.Reason, want) {
			t.Errorf("got %+v (%v), want %q", got, err, want)
		}
	}
	boots(ownUUID, "the Node n1 of the cluster")
	boots(otherUUID, "#!ipxe")
	r.Seed("{'name':'twin','hardware':{'systemUuid':'" + ownUUID + "','macs':['00005e005302']}}")
	boots(ownUUID, "#!ipxe")
	r.Later = time.Hour
	boots(otherUUID, "is silent")
}

func TestOnlyForceGivesANodeAProfileAtEveryBoot(t *testing.T) {
	r := newRack(t, `{'name':'spare','cluster':'prod'}`)
	r.reportNode("'ready':true")
	put := func(fields string) error {
		req := fleettest.Parse(t, new(musterv1.PutBootProfileRequest), "{'ref':'default',"+fields+"}")
		_, err := profile.Profiles{Ledger: r.Ledger}.Put(t.Context(), fleettest.Tester, req)
		return err
	}
	for _, use := range []string{".Disk", "$.Disk | shell", "if true }}{{ (.).Disk }}{{ end"} {
		err := put("'force':true,'profile':{'everyBoot':true,'ipxe':'{{ " + use + " }}'}")
		fleettest.Refused(t, err, refusal.Invalid, "does not go with .Disk")
	}
	fleettest.Refused(t, put("'profile':{'everyBoot':true}"), refusal.WrongState, "boot: n1;")

	r.putProfile("diskless", "'everyBoot':true,"+installer)
	r.OK(r.Patch("spare", "{'bootProfile':'diskless'}"))
	_, err := r.Patch("n1", "{'bootProfile':'diskless'}")
	fleettest.Refused(t, err, refusal.WrongState, "at every boot")
	r.gets("n1", "ipxe", install.Ended, "its profile needs --every-boot")

	fleettest.Must(t, put("'force':true,'profile':{'everyBoot':true}"))
	fleettest.Must(t, put("'profile':{'vendorData':'a later write needs no force'}"))
	r.OK(r.Patch("n1", "{'zone':'nor-does-this'}"))
	r.gets("n1", "ipxe", install.Served, "install")
}

func TestAReinstallWhoseInstallerNeverRanSaysSo(t *testing.T) {
	for _, c := range []struct {
		promise, profile, problem string
		later                     time.Duration
	}{
		{"the old Node comes back", "", "it was not reinstalled", 0},
		{"it comes back after the timeout", "", "it was not reinstalled", 2 * time.Hour},
		{"a script alone may install", `'ipxe':'#!ipxe\ninstall'`, "", 0},
	} {
		t.Run(c.promise, func(t *testing.T) {
			r := newRack(t)
			if c.profile != "" {
				r.putProfile("own", c.profile)
				r.OK(r.Patch("n1", "{'bootProfile':'own'}"))
			}
			r.reportNode("'ready':true,'bootId':'a'")
			fleettest.Must(t, r.reinstall(true))
			r.gets("n1", "ipxe", install.Served, "install")
			r.Later = c.later
			r.reportNode("'ready':true,'bootId':'b'")
			r.is("n1", install.Installed, c.problem)
		})
	}
}

func TestARequestToInstallCanBeTakenBack(t *testing.T) {
	r := newRack(t)
	r.cancel()
	r.is("n1", install.Installed, "")

	fleettest.Must(t, r.reinstall(false))
	r.cancel()
	r.is("n1", install.Installed, "was cancelled")
	r.gets("n1", "ipxe", install.Ended, "is installed")

	fleettest.Must(t, r.reinstall(false))
	seed := r.gets("n1", "ipxe", install.Served, "install").Seed
	r.cancel()
	r.is("n1", install.Failed, "its disk may be erased")
	r.gets(seed, "user-data", install.Ended, "")
	r.cancel()
	r.is("n1", install.Installed, "")
}

func TestAReinstallWithoutANodeEndsInTimeToo(t *testing.T) {
	r := newRack(t)
	r.done(r.gets("n1", "ipxe", install.Served, "install").Seed)
	for range 2 {
		fleettest.Must(t, r.reinstall(false))
	}
	r.Later = 2 * time.Hour
	r.gets("n1", "ipxe", install.Ended, "did not fetch its installer in time")
}

func TestANewBoardEndsTheRequest(t *testing.T) {
	for _, isReinstall := range []bool{false, true} {
		r := newRack(t, `{'name':'board','state':'PENDING','hardware':{'serial':'S2'}}`)
		if isReinstall {
			fleettest.Must(t, r.reinstall(false))
		}
		got, err := r.approve("'ref':'board','replaces':'n1'")
		if err != nil || !strings.Contains(fmt.Sprint(got.Warnings), "n1 now counts as installed") {
			t.Errorf("got %v, %v", got, err)
		}
		r.gets("n1", "ipxe", install.Ended, "is installed")
	}
}

func TestAReinstatementEndsEveryRequest(t *testing.T) {
	for _, history := range []string{"new", "new, reinstall", "installed, reinstall"} {
		t.Run(history, func(t *testing.T) {
			r := newRack(t)
			if strings.Contains(history, "installed") { // only then does the request have a deadline
				r.cancel()
			}
			if strings.Contains(history, "reinstall") {
				fleettest.Must(t, r.reinstall(true))
			}
			r.is("n1", install.Wanted, "")
			r.OK(r.Retire("n1"))
			got, err := r.Edits.Reinstate(t.Context(), fleettest.Tester, &musterv1.ReinstateInstanceRequest{Ref: "n1"})
			if err != nil || !strings.Contains(fmt.Sprint(got.Warnings), "count as installed") {
				t.Errorf("got %v, %v", got, err)
			}
			r.gets("n1", "ipxe", install.Ended, "is installed")
			fleettest.Must(t, r.reinstall(true))
			r.gets("n1", "ipxe", install.Served, "")
		})
	}
}

func TestAWriteThatArmsAnInstallerSaysSo(t *testing.T) {
	r := newRack(t, `{'name':'new','state':'PENDING'}`)
	r.putProfile("plain", "'userData':'no script'")
	warns := func(in *musterv1.Instance, err error) bool {
		t.Helper()
		fleettest.Must(t, err)
		return strings.Contains(fmt.Sprint(in.Warnings), "erases and installs 1 machine: "+in.Name)
	}
	if !warns(r.Create("{'name':'a'}")) || !warns(r.approve("'ref':'new'")) {
		t.Error("a warning is missing")
	}
	if warns(r.Create("{'name':'b','bootProfile':'plain'}")) || warns(r.Create("{'name':'c','providerId':'k3s://c'}")) ||
		warns(r.Patch("a", "{'zone':'z'}")) {
		t.Error("there is a needless warning")
	}
}

func TestAnApprovalIsRefusedByTheNameThatTheMachineKeeps(t *testing.T) {
	r := newRack(t)
	r.putProfile("edge", "'cluster':'edge',"+installer)
	r.putProfile("disk", "'template':true,'ipxe':'{{ .Disk }}'")
	r.putProfile("network", "'generateNetworkConfig':true")
	r.Seed(`{'name':'new','state':'PENDING','cluster':'prod'}`)
	for name, words := range map[string]string{
		"nope":    "there is no boot profile",
		"edge":    "a cluster that new is not in",
		"disk":    "fails for new: it has not reported its disks; run muster enroll on it, or choose the disk to erase with muster set new ",
		"network": "muster set new --uplink",
	} {
		r.OK(r.Patch("new", "{'bootProfile':'"+name+"'}"))
		_, err := r.approve("'ref':'new','name':'n2'")
		fleettest.Refused(t, err, refusal.WrongState, words)
	}
}
