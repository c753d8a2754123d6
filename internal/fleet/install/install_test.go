package install_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A rack has the machine n1 of the cluster prod, and an installer as its default profile.
type rack struct{ *fleettest.Fleet }

const installer = `'template':true,'ipxe':'#!ipxe\ninstall','userData':'post to {{.DoneURL}}'`

func newRack(t *testing.T, records ...string) rack {
	r := rack{fleettest.Open(t, append(records, `{'name':'n1','id':'1','cluster':'prod'}`)...)}
	r.putProfile(profile.Default, installer)
	return r
}

func (r rack) putProfile(name, fields string) { r.PutProfile(name, fields) }

// gets asks with a boot token, or with the credential of a seed. The answer must have a verdict and some words.
func (r rack) gets(machineOrSeed, file string, verdict install.Verdict, words string) install.Answer {
	r.T.Helper()
	req := install.Request{Machine: machineOrSeed, File: file, Caller: fleettest.Tester}
	if credential, isSeed := strings.CutSuffix(machineOrSeed, "/self/"); isSeed {
		req = install.Request{Credential: credential, File: file}
	}
	got, err := r.Installs.Boot(r.T.Context(), req)
	fleettest.Must(r.T, err)
	if got.Verdict != verdict || !strings.Contains(got.Content+got.Reason, words) || verdict != install.Served && got.Content != "" {
		r.T.Fatalf("%s of %s is %+v, want the verdict %d with %q", file, machineOrSeed, got, verdict, words)
	}
	return got
}

func (r rack) is(name string, state musterv1.Install_State, problem string) {
	r.T.Helper()
	got := install.NewView(r.Ledger.Latest(), fleettest.Tester, r.Now()).Of(r.OK(r.Get(name)))
	if got.GetState() != state || !strings.Contains(got.GetProblem(), problem) || problem == "" && got.GetProblem() != "" {
		r.T.Fatalf("%s is %v, want %v with the problem %q", name, got, state, problem)
	}
}

func (r rack) reportNode(fields string) {
	r.T.Helper()
	r.Report("{'cluster':'prod','nodes':[{'name':'n1','instanceId':'1','outcome':'MANAGED'," + fields + "}]}")
}

func (r rack) reinstall(force bool) error {
	_, err := r.Installs.Reinstall(r.T.Context(), fleettest.Tester, &musterv1.ReinstallInstanceRequest{Ref: "n1", Force: force})
	return err
}

func (r rack) done(seed string) {
	r.T.Helper()
	_, err := r.Installs.Done(r.T.Context(), strings.TrimSuffix(seed, "/self/"))
	fleettest.Must(r.T, err)
}

func TestAMachineGetsItsOwnFileOrTheReason(t *testing.T) {
	r := newRack(t, `{'name':'plain','zone':'no'}`, `{'name':'ours','cluster':'prod','bootProfile':'prod'}`,
		`{'name':'theirs','cluster':'edge','bootProfile':'prod'}`, `{'name':'early','bootProfile':'later'}`,
		`{'name':'new','state':'PENDING'}`, `{'name':'gone','state':'RETIRED'}`)
	r.putProfile(profile.Discovery, "'userData':'enrol'")
	r.putProfile("prod", "'cluster':'prod','template':true,'userData':'for {{.Name}}'")

	r.gets("plain", "user-data", install.Served, "post to")
	r.gets("plain", "meta-data", install.Served, `"availability-zone": "no"`)
	r.gets("ours", "ipxe", install.Ended, "no boot profile with the file ipxe")
	r.gets("ours", "user-data", install.Served, "for ours")
	r.gets("stranger", "user-data", install.Served, "enrol")
	r.gets("stranger", "meta-data", install.Served, `"instance-id": "discovery"`)
	r.gets("theirs", "user-data", install.Blocked, "a cluster that theirs is not in")
	r.gets("early", "user-data", install.Blocked, "later")
	r.is("early", install.Wanted, "later")
	r.gets("new", "user-data", install.Blocked, "muster approve new")
	r.gets("gone", "user-data", install.Gone, "is retired")

	for _, machine := range []string{"plain", "stranger"} {
		_, err := r.Installs.Boot(t.Context(), install.Request{Token: &musterv1.Token{Instance: "1"}, Machine: machine, File: "meta-data"})
		fleettest.Refused(t, err, refusal.Forbidden, "is for another machine")
	}
}

func TestAMachineIsInstalledOnce(t *testing.T) {
	r := newRack(t)
	etag := r.OK(r.Get("n1")).Etag
	r.is("n1", install.Wanted, "")
	seed := r.gets("n1", "ipxe", install.Served, "install").Seed
	r.is("n1", install.Installing, "")
	r.gets(seed, "user-data", install.Served, seed+"done")
	r.gets("n1", "ipxe", install.Ended, "has had its installer")
	r.gets(seed, "user-data", install.Served, "post to")
	r.is("n1", install.Installing, "")

	r.done(seed)
	r.is("n1", install.Installed, "")
	r.gets("n1", "ipxe", install.Ended, "muster reinstall n1")
	r.gets(seed, "user-data", install.Ended, "")
	r.gets(seed, "meta-data", install.Served, `"local-hostname": "n1"`)
	if r.OK(r.Get("n1")).Etag != etag {
		t.Error("the installation has moved the etag")
	}

	// Whoever has kept the old address gets nothing of the next installation, and cannot end it.
	fleettest.Must(t, r.reinstall(false))
	r.gets(seed, "user-data", install.Ended, "earlier installation")
	r.done(seed)
	r.is("n1", install.Wanted, "")
	_, err := r.Installs.Boot(t.Context(), install.Request{Credential: strings.TrimSuffix(seed, "/self/") + "A", File: "meta-data"})
	fleettest.Refused(t, err, refusal.Unauthenticated, "not valid")
}

func TestAnInstallerThatNeverStartsIsServedThreeTimesAndFails(t *testing.T) {
	r := newRack(t)
	for range 3 {
		r.gets("n1", "ipxe", install.Served, "install")
	}
	r.gets("n1", "ipxe", install.Ended, "3 times")
	r.is("n1", install.Installing, "3 times")
	r.Later = 61 * time.Minute
	r.is("n1", install.Failed, "never fetched its user-data")
	r.gets("n1", "user-data", install.Ended, "has failed")
	fleettest.Must(t, r.reinstall(false))
	r.gets("n1", "ipxe", install.Served, "install")
}

func TestAMachineThatHasHadANodeStaysInstalled(t *testing.T) {
	for name, lose := range map[string]func(rack){
		"its Node is deleted": func(r rack) { r.Report("{'cluster':'prod','deleted':['n1']}") },
		"the record changes":  func(r rack) { r.OK(r.Patch("n1", "{'name':'other'}")); r.OK(r.Patch("1", "{'name':'n1'}")) },
		"its cluster is forgotten": func(r rack) {
			r.Later = time.Hour
			_, err := r.Nodes.ForgetCluster(r.T.Context(), fleettest.Tester, &musterv1.ForgetClusterRequest{Cluster: "prod"})
			fleettest.Must(r.T, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			// The Node is there before its record, so no report ever names the two together.
			r := rack{fleettest.Open(t)}
			r.putProfile(profile.Default, installer)
			r.Report("{'cluster':'prod','nodes':[{'name':'n1','outcome':'UNMANAGED'}]}")
			r.Seed(`{'name':'n1','id':'1','cluster':'prod'}`)
			r.gets("n1", "ipxe", install.Ended, "is installed")
			lose(r)
			r.gets("n1", "ipxe", install.Ended, "is installed")
		})
	}
}

func TestAMachineThatMayHaveASystemStartsAsInstalled(t *testing.T) {
	r := newRack(t, `{'name':'exported','providerId':'rke2://exported'}`)
	operator := auth.Caller{Name: "operator", Grants: auth.Grants{{Role: auth.Operator}}}
	r.OK(r.PatchAs(operator, "n1", "{'pool':'spares'}"))
	r.OK(r.PatchAs(operator, "n1", "{}", "pool"))
	_, err := r.Import(fleettest.Tester, "'rows':[{'instance':{'name':'node'},'keepName':true},{'instance':{'name':'row'}}]")
	fleettest.Must(t, err)
	for _, name := range []string{"exported", "n1", "node"} {
		r.is(name, install.Installed, "")
	}
	r.is("row", install.Wanted, "")
}

func TestNoInstallerIsServedInDoubt(t *testing.T) {
	const uuid = "4c4c4544-0037-3010-8058-b4c04f564433"
	r := newRack(t)
	r.putProfile(profile.Discovery, `'ipxe':'#!ipxe\ndiscover'`)
	r.Report("{'cluster':'edge','nodes':[{'name':'busy','outcome':'UNMANAGED','systemUuid':'" + uuid + "'}]}")
	for _, machine := range []string{"n1", "stranger"} {
		got, err := r.Installs.Boot(t.Context(), install.Request{Machine: machine, File: "ipxe", UUID: uuid})
		if err != nil || got.Verdict != install.Blocked || !strings.Contains(got.Reason, "has its UUID") ||
			machine == "n1" && strings.Contains(got.Reason, "edge") {
			t.Errorf("%s with a Node's UUID got %+v (%v)", machine, got, err)
		}
	}

	r.Report("{'cluster':'prod'}")
	fleettest.Must(t, r.reinstall(false)) // it asks for n1, and not for a machine that has n1's MAC by mistake
	got, err := r.Installs.Boot(t.Context(), install.Request{Machine: "n1", File: "ipxe", UUID: uuid})
	if err != nil || got.Verdict != install.Blocked {
		t.Errorf("another Node's machine got %+v (%v)", got, err)
	}

	r.Later = 4 * time.Minute
	r.gets("n1", "ipxe", install.Blocked, "is silent")
	fleettest.Refused(t, r.reinstall(false), refusal.WrongState, "is silent")
	fleettest.Must(t, r.reinstall(true))
	r.gets("n1", "ipxe", install.Served, "install")
}

func TestAWorkingMachineIsNotTakenForARecordThatHasItsMACByMistake(t *testing.T) {
	const uuid = "4c4c4544-0037-3010-8058-b4c04f564433"
	r := newRack(t, `{'name':'busy','id':'2','cluster':'prod','hardware':{'systemUuid':'`+uuid+`','macs':['00005e005301']}}`,
		`{'name':'twin','cluster':'prod','hardware':{'systemUuid':'`+uuid+`','macs':['00005e005302']}}`)
	r.Report("{'cluster':'prod','nodes':[{'name':'busy','instanceId':'2','outcome':'MANAGED','systemUuid':'" + uuid + "'}]}")
	for machine, want := range map[string]install.Verdict{"n1": install.Blocked, "twin": install.Served} {
		got, err := r.Installs.Boot(t.Context(), install.Request{Machine: machine, File: "ipxe", UUID: uuid})
		if err != nil || got.Verdict != want {
			t.Errorf("%s with a Node's UUID got %+v (%v)", machine, got, err)
		}
	}
	r.is("n1", install.Wanted, "check the MACs in the record of n1")
}

func TestANodeInAnotherClusterThanItsRecordEndsTheInstallationForGood(t *testing.T) {
	r := newRack(t)
	r.Report("{'cluster':'edge','nodes':[{'name':'n1','providerId':'muster://1','outcome':'UNMANAGED'}]}")
	r.Report("{'cluster':'edge','deleted':['n1']}")
	r.gets("n1", "ipxe", install.Ended, "is installed")
}

func TestARestoreEndsEveryOpenInstallation(t *testing.T) {
	r := newRack(t, `{'name':'begun'}`, `{'name':'pending','state':'PENDING'}`)
	r.gets("begun", "ipxe", install.Served, "install")
	fleettest.Must(t, r.Ledger.Write(t.Context(), func(s *ledger.Snapshot) ([]store.Op, error) { return install.EndAll(s), nil }))
	for _, name := range []string{"n1", "begun"} {
		r.is(name, install.Failed, "a backup was restored")
		r.gets(name, "ipxe", install.Ended, "has failed")
	}
	r.OK(r.Edits.Approve(t.Context(), fleettest.Tester, &musterv1.ApproveInstanceRequest{Ref: "pending"}))
	r.gets("pending", "ipxe", install.Served, "install")
}

func TestAReinstallEndsWhenTheOldNodeComesBack(t *testing.T) {
	const drained = "'ready':true,'cordoned':true,'bootId':'a'"
	for name, reports := range map[string][]string{
		"it has restarted":  {"'ready':true,'cordoned':true,'bootId':'b'"},
		"it is Ready again": {"'cordoned':true,'bootId':'a'", drained},
		"it is uncordoned":  {"'ready':true,'bootId':'a'"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRack(t)
			r.reportNode("'ready':true,'bootId':'a'")
			fleettest.Refused(t, r.reinstall(false), refusal.WrongState, "muster maintenance start n1")
			r.reportNode(drained)
			fleettest.Must(t, r.reinstall(true))
			for _, report := range reports {
				r.is("n1", install.Wanted, "")
				r.reportNode(report)
			}
			r.is("n1", install.Installed, "it was not reinstalled")
			r.gets("n1", "ipxe", install.Ended, "is installed")
		})
	}
}

func TestAReinstallOutlastsItsOldNodeButNotItsTime(t *testing.T) {
	r := newRack(t)
	r.reportNode("'ready':true,'bootId':'a'")
	fleettest.Must(t, r.reinstall(true))
	r.Later = 2 * time.Hour
	r.gets("n1", "ipxe", install.Ended, "did not fetch its installer in time")

	fleettest.Must(t, r.reinstall(true))
	seed := r.gets("n1", "ipxe", install.Served, "install").Seed
	r.reportNode("'bootId':'a'")
	r.gets(seed, "user-data", install.Served, "post to")
	r.reportNode("'bootId':'b'")
	r.is("n1", install.Installed, "")
}

func TestAnUncordonedNodeEndsTheScriptButNotTheFiles(t *testing.T) {
	r := newRack(t)
	r.reportNode("'ready':true,'cordoned':true,'bootId':'a'")
	fleettest.Must(t, r.reinstall(true))
	seed := r.gets("n1", "ipxe", install.Served, "install").Seed
	r.reportNode("'ready':true,'bootId':'a'")
	r.gets("n1", "ipxe", install.Ended, "has been uncordoned")
	r.gets(seed, "user-data", install.Served, "post to")
}

func TestAReinstalledRackStaysWantedWhileItsNodesStop(t *testing.T) {
	const machines = 130 // more than one commit takes
	list := func(format string) string {
		var items []string
		for i := range machines {
			items = append(items, fmt.Sprintf(format, i))
		}
		return strings.Join(items, ",")
	}
	r := rack{fleettest.OpenNarrow(t)}
	r.putProfile(profile.Default, installer)
	_, err := r.Import(fleettest.Tester, "'rows':["+list("{'instance':{'name':'n%[1]d','id':'i%[1]d','cluster':'prod'}}")+"]")
	fleettest.Must(t, err)
	r.Report("{'cluster':'prod','nodes':[" + list("{'name':'n%[1]d','instanceId':'i%[1]d','outcome':'MANAGED','ready':true}") + "]}")
	for _, in := range r.All() {
		r.OK(r.Installs.Reinstall(t.Context(), fleettest.Tester, &musterv1.ReinstallInstanceRequest{Ref: in.Id, Force: true}))
	}
	for _, report := range []string{
		"'nodes':[" + list("{'name':'n%[1]d','instanceId':'i%[1]d','outcome':'MANAGED'}") + "]",
		"'deleted':[" + list("'n%d'") + "]",
	} {
		r.Report("{'cluster':'prod'," + report + "}")
		for _, in := range r.All() {
			r.is(in.Name, install.Wanted, "")
		}
	}
}

func TestAProfileThatCanInstallNothingIsRefused(t *testing.T) {
	for fields, words := range map[string]string{
		"'vendorData':'x'": "neither an iPXE script nor user-data",
		`'template':true,'ipxe':'#!ipxe','userData':'{{.Variables.missing}}'`: "missing",
	} {
		r := newRack(t)
		r.putProfile("own", fields)
		r.OK(r.Patch("n1", "{'bootProfile':'own'}"))
		fleettest.Refused(t, r.reinstall(true), refusal.WrongState, words)
	}
	r := newRack(t)
	r.putProfile(profile.Default, "'userData':'{{.Variables.missing}}'")
	r.gets("n1", "ipxe", install.Blocked, "missing") // although the script itself is sound
}

func TestAMachineWithoutADiskIsServedAtEveryBoot(t *testing.T) {
	r := newRack(t)
	r.putProfile(profile.Default, "'everyBoot':true")
	for i := range 5 {
		seed := r.gets("n1", "ipxe", install.Served, "install").Seed
		r.gets(seed, "user-data", install.Served, "post to")
		r.reportNode(fmt.Sprintf("'ready':true,'bootId':'%d'", i))
		r.gets(seed, "user-data", install.Ended, "")
	}
	// A boot that is under way does not ask for another profile's installer.
	r.gets("n1", "ipxe", install.Served, "install")
	r.putProfile(profile.Default, "'everyBoot':false")
	r.gets("n1", "ipxe", install.Ended, "is installed")
}

func TestRepeatedRequestsWriteNothing(t *testing.T) {
	r := newRack(t, `{'name':'new','state':'PENDING'}`)
	r.reportNode("'ready':true")
	ask := func() {
		r.gets("n1", "ipxe", install.Ended, "")
		r.gets("n1", "user-data", install.Ended, "")
		r.gets("n1", "meta-data", install.Served, "")
		r.gets("new", "ipxe", install.Blocked, "")
	}
	ask()
	revision := r.Revision()
	for range 20 {
		ask()
	}
	shown := install.NewView(r.Ledger.Latest(), fleettest.Tester, r.Now()).WithRequests(r.OK(r.Get("n1")))
	if r.Revision() != revision || len(shown.Requests) != 2 {
		t.Errorf("%d more commits, and the requests %v", r.Revision()-revision, shown.Requests)
	}
}
