package apply_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/apply"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

var must, tester = fleettest.Must, fleettest.Tester

type fleet struct {
	*fleettest.Fleet
	t      *testing.T
	caller auth.Caller
	// last is the answer to the latest request.
	last *musterv1.ApplyResponse
	// whilePlanning is optional.
	whilePlanning func() error
}

func open(t *testing.T, records ...string) *fleet {
	t.Parallel()
	return &fleet{Fleet: fleettest.Open(t, records...), t: t, caller: tester}
}

// send takes manifests such as "machine 'name':'n1'". The source is git, unless the options name one.
func (f *fleet) send(options string, manifests ...string) (err error) {
	f.t.Helper()
	var all []string
	for _, m := range manifests {
		kind, fields, _ := strings.Cut(m, " ")
		fields, cleared, _ := strings.Cut(fields, " clear ")
		all = append(all, fmt.Sprintf("{'%s':{%s},'clear':[%s]}", kind, fields, cleared))
	}
	if !strings.Contains(options, "'source'") {
		options += "'source':'git',"
	}
	req := fleettest.Parse(f.t, new(musterv1.ApplyRequest), "{"+options+"'manifests':["+strings.Join(all, ",")+"]}")
	request, err := apply.New(f.caller, wire.Options(req))
	must(f.t, err)
	request.Add(req)
	request.CheckMemory = f.whilePlanning
	f.last, err = request.Run(f.t.Context(), f.Edits)
	return err
}

// gives previews a request, makes it, and checks that both report what is wanted. Unchanged resources are left out.
func (f *fleet) gives(want, options string, manifests ...string) {
	f.t.Helper()
	options += "'alwaysReport':true,"
	before := f.Revision()
	must(f.t, f.send(options+"'validateOnly':true,", manifests...))
	if got := f.brief(); got != want || f.Revision() != before {
		f.t.Fatalf("the preview made %d commits, and gives\n%s\nwant\n%s\n%v", f.Revision()-before, got, want, f.last)
	}
	must(f.t, f.send(options+"'confirm':'"+f.last.Digest+"',", manifests...))
	isInvalid := strings.Contains(want, "INVALID")
	if got := f.brief(); got != want || isInvalid != (f.last.Refusal != "") || isInvalid && f.Revision() != before {
		f.t.Fatalf("got\n%s\nwant\n%s\n%v", got, want, f.last)
	}
	if !isInvalid && !strings.Contains(want, "KEPT") && !strings.Contains(want, "UNDECLARED") {
		before, answer := f.Revision(), f.last
		must(f.t, f.send(options, manifests...))
		if got := f.brief(); got != "" || f.Revision() != before {
			f.t.Fatalf("doing it again made %d commits, and gives %q", f.Revision()-before, got)
		}
		f.last = answer
	}
}

func (f *fleet) brief() string {
	var lines []string
	for _, r := range f.last.Results {
		line := fmt.Sprint(r.Action, " ", r.Name)
		for _, c := range r.Changes {
			if r.Action == musterv1.ApplyResult_UPDATED {
				line += fmt.Sprintf(" %s:%s>%s", c.Field, c.OldValue, c.NewValue)
			}
		}
		if r.Action != musterv1.ApplyResult_UNCHANGED {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "; ")
}

func (f *fleet) says(words string) {
	f.t.Helper()
	if !strings.Contains(strings.Join(strings.Fields(f.last.String()), " "), words) {
		f.t.Fatalf("the answer lacks %q: %v", words, f.last)
	}
}

func (f *fleet) installOfN1() musterv1.Install_State {
	return install.NewView(f.Ledger.Latest(), tester, f.Now()).Of(f.OK(f.Get("n1"))).GetState()
}

const (
	prune   = "'prune':true,"
	anchor  = "machine 'name':'anchor'"
	web     = "bootProfile 'name':'web','ipxe':'#!ipxe','generateNetworkConfig':true"
	lan     = "subnet 'name':'lan','cidr':'192.0.2.0/24'"
	gpus    = "machinePool 'name':'gpus','cluster':'prod'"
	public  = "addressPool 'name':'public','ranges':['198.51.100.0/28'],'clusters':['prod']"
	n1InAll = "machine 'name':'n1','cluster':'prod','pool':'gpus','bootProfile':'web','addresses':[{'address':'192.0.2.7'}]"
)

func TestAllKindsAreOneChangeInAnyOrder(t *testing.T) {
	for _, narrow := range []bool{false, true} {
		t.Run(fmt.Sprint("narrow ", narrow), func(t *testing.T) {
			f := open(t)
			if narrow {
				f.Fleet = fleettest.OpenNarrow(t)
			}
			before := f.Revision()
			f.gives("CREATED n1; CREATED gpus; CREATED lan; CREATED web; CREATED public", prune, n1InAll, gpus, lan, web, public)
			if commits := f.Revision() - before; !narrow && commits != 1 || len(f.last.Warnings)+len(f.last.Results[0].Warnings) > 0 {
				t.Fatalf("%d commits: %v", commits, f.last)
			}
			changes, err := f.Changes.List(t.Context(), tester, new(musterv1.ListChangesRequest))
			must(t, err)
			if len(changes.Changes) != 1 || changes.Changes[0].Id != f.last.ChangeId {
				t.Fatalf("the log has %v, and the answer %s", changes, f.last.ChangeId)
			}

			// The subnet is split while a machine needs it, and the pool changes its cluster together with its member.
			f.gives("UPDATED n1 cluster:prod>lab; UPDATED gpus cluster:prod>lab; CREATED low; CREATED high; PRUNED lan", prune,
				strings.Replace(n1InAll, "prod", "lab", 1), strings.Replace(gpus, "prod", "lab", 1), web, public,
				"subnet 'name':'low','cidr':'192.0.2.0/25'", "subnet 'name':'high','cidr':'192.0.2.128/25'")
			f.gives("UPDATED n1 addresses:192.0.2.7> bootProfile:web> pool:gpus>; PRUNED web; PRUNED gpus; PRUNED high; PRUNED low; PRUNED public",
				prune, "machine 'name':'n1','cluster':'lab'")
		})
	}
}

func TestManyResourcesFitAStoreWithSmallCommits(t *testing.T) {
	f := open(t)
	f.Fleet = fleettest.OpenNarrow(t)
	var manifests, want []string
	for i := range 70 {
		manifests = append(manifests, fmt.Sprintf("subnet 'name':'s%d','cidr':'10.0.%d.0/24'", i, i), fmt.Sprintf("machine 'name':'n%d'", i))
		want = append(want, fmt.Sprintf("CREATED s%d; CREATED n%d", i, i))
	}
	f.gives(strings.Join(want, "; "), "", manifests...)
}

func TestTwoResourcesMaySwapTheirRanges(t *testing.T) {
	f := open(t)
	pools := func(a, b int) []string {
		const format = "addressPool 'name':'%s','ranges':['198.51.100.%d'],'clusters':['*']"
		return []string{fmt.Sprintf(format, "a", a), fmt.Sprintf(format, "b", b)}
	}
	f.gives("CREATED a; CREATED b", "", pools(1, 2)...)
	f.gives("UPDATED a ranges:198.51.100.1>198.51.100.2; UPDATED b ranges:198.51.100.2>198.51.100.1", "", pools(2, 1)...)
	f.gives("INVALID a", "", pools(1, 1)...)
}

func TestWhatIsInUseIsKept(t *testing.T) {
	f := open(t)
	must(t, f.send("", n1InAll, gpus, lan, web, public, "machine 'name':'n2','cluster':'prod'", "machine 'name':'n3'"))
	f.RunNodes("prod", f.OK(f.Get("n1")), f.OK(f.Get("n2")))
	_, err := address.Service{Ledger: f.Ledger, Now: f.Now}.Reserve(t.Context(), tester, &musterv1.ReserveAddressRequest{Ip: "198.51.100.3"})
	must(t, err)

	f.gives("", prune)
	f.gives("CREATED anchor; KEPT n1; KEPT n2; PRUNED n3; KEPT web; KEPT gpus; KEPT lan; KEPT public", prune, anchor)
	f.gives("INVALID n2", "", "machine 'name':'n2','cluster':'lab'")
	f.gives("INVALID public", "", strings.Replace(public, "100.0/", "100.16/", 1))
	f.gives("INVALID web", "", web+",'everyBoot':true")
	f.gives("CREATED live; INVALID n2", "", "bootProfile 'name':'live','everyBoot':true", "machine 'name':'n2','cluster':'prod','bootProfile':'live'")
}

func TestAnInvalidManifestChangesAndPrunesNothing(t *testing.T) {
	f := open(t)
	must(t, f.send("", anchor, lan))
	for want, manifest := range map[string]string{
		"INVALID n1":  "machine 'name':'n1','addresses':[{'address':'192.0.2.777'}]",
		"INVALID new": "machine 'name':'NEW'",
		"INVALID n2":  "machine 'name':'n2','state':'PENDING'",
		"INVALID bad": "addressPool 'name':'bad','ranges':['x'],'clusters':['*']",
		"INVALID odd": "subnet 'name':'odd','cidr':'x'",
	} {
		f.gives("CREATED new; "+want+"; PRUNED anchor; PRUNED lan", prune, "machine 'name':'new'", manifest)
	}
	fleettest.Refused(t, f.send("", anchor+",'etag':'old'"), refusal.Stale, "manifests[0]: etag")
	fleettest.Refused(t, f.send("", lan+",'etag':'old'"), refusal.Stale, "manifests[0]: etag")
}

func TestTheDigestCoversEveryKind(t *testing.T) {
	f := open(t)
	must(t, f.send("'validateOnly':true,", web+",'userData':'a'"))
	fleettest.Refused(t, f.send("'confirm':'"+f.last.Digest+"',", web+",'userData':'b'"), refusal.Stale, "preview it again")
}

func TestOnlyWhatTheSourceGaveIsClearedOrPruned(t *testing.T) {
	f := open(t)
	f.gives("CREATED gpus; CREATED web; CREATED lan", "", gpus+",'minSize':1,'maxSize':4,'bootTimeout':'60s','nodeLabels':{'a':'1'}", web+",'userData':'x'", lan)
	edited := fleettest.Parse(t, new(musterv1.MachinePool), "{'cluster':'prod','minSize':2,'maxSize':4,'bootTimeout':'60s','nodeLabels':{'a':'1','b':'2'}}")
	_, err := pool.Table.Put(t.Context(), f.Ledger, tester, &musterv1.PutMachinePoolRequest{Ref: "gpus"}, edited)
	must(t, err)
	f.PutProfile("web", "'vendorData':'by hand'")
	f.gives("UPDATED gpus maxSize:4> nodeLabels:a=1,b=2>b=2 bootTimeout:1m0s>12m0s; UPDATED web userData:sha256:2d711642b726>", "", gpus, web)
	f.gives("UPDATED gpus minSize:2>", "", gpus+" clear 'minSize'")

	// A subnet that is deleted and made again by hand is no longer the source's.
	subnets := subnet.Subnets{Ledger: f.Ledger, AreNeededBy: profile.NeedsSubnets}
	_, err = subnets.Delete(t.Context(), tester, &musterv1.DeleteSubnetRequest{Ref: "lan"})
	must(t, err)
	_, err = subnets.Put(t.Context(), tester, &musterv1.PutSubnetRequest{Ref: "lan", Subnet: &musterv1.Subnet{Cidr: "192.0.2.0/24"}})
	must(t, err)
	f.gives("UPDATED web source:git>other", "'source':'other',", web)
	f.gives("UNDECLARED web; UNDECLARED lan", prune+"'listUndeclared':true,", gpus)
	f.gives("KEPT web; PRUNED lan", "'remove':[{'kind':'BootProfile','name':'web'},{'kind':'Subnet','name':'lan'},{'kind':'Subnet','name':'gone'}],")
}

func TestAConfinedCallerReachesOnlyItsCluster(t *testing.T) {
	f := open(t)
	must(t, f.send("", n1InAll, gpus, lan, web, public, "machine 'name':'l1','cluster':'lab'", "subnet 'name':'ls','cidr':'10.0.0.0/8','cluster':'lab'"))
	f.caller = auth.Caller{Name: "lab", Grants: auth.Grants{{Role: auth.Deployer, Cluster: "lab"}}, Clusters: auth.Only("lab")}
	f.gives("INVALID n1; INVALID gpus; INVALID web; INVALID public", "", "machine 'name':'n1'", gpus, web, public)
	f.gives("CREATED anchor; PRUNED l1; PRUNED ls", prune+"'listUndeclared':true,", anchor)
}

func TestSpellingAndOrderAreNoChange(t *testing.T) {
	f := open(t)
	f.gives("CREATED n1; CREATED p", "",
		"machine 'name':'n1','aliases':['a','b'],'addresses':[{'address':'2001:db8::7'}],'taints':[{'key':'a','effect':'NoSchedule'},{'key':'b','effect':'NoSchedule'}],"+
			"'hardware':{'systemUuid':'00112233-4455-6677-8899-aabbccddeeff','macs':['02:00:5e:00:00:01','02:00:5e:00:00:02']}",
		"addressPool 'name':'p','ranges':['2001:db8::/120','198.51.100.1'],'clusters':['a','b']")
	before := f.Revision()
	f.gives("", "",
		"machine 'name':'N1','aliases':['B','a'],'addresses':[{'address':'2001:DB8:0::7/64'}],'taints':[{'key':'b','effect':'noschedule'},{'key':'a','effect':'NoSchedule'}],"+
			"'hardware':{'systemUuid':'33221100554477668899AABBCCDDEEFF','macs':['0200.5e00.0002','02-00-5E-00-00-01']}",
		"addressPool 'name':'p','ranges':['198.51.100.1','2001:DB8:0::/120'],'clusters':['B','a']")
	if f.Revision() != before {
		t.Fatal("it was written")
	}
}

func TestOnlyTheSourceThatRetiredAMachineBringsItBack(t *testing.T) {
	f := open(t)
	const n1, retired = "machine 'name':'n1','bootProfile':'web','hardware':{'serial':'A1'}", ",'state':'RETIRED'"
	f.gives("", "", n1+retired)
	f.gives("CREATED n1; CREATED web", "", n1, web)
	id := f.OK(f.Get("n1")).Id
	f.gives("UPDATED n1 state:ACTIVE>RETIRED", "", n1+retired)
	f.gives("INVALID n1", "'source':'other',", n1)
	f.gives("INVALID n1", "", strings.Replace(n1, "A1", "B2", 1))
	f.gives("UPDATED n1 state:RETIRED>ACTIVE", "", n1)
	f.gives("PRUNED n1", prune, web)
	f.gives("UPDATED n1 state:RETIRED>ACTIVE", "", n1)
	if f.OK(f.Get("n1")).Id != id || f.installOfN1() != install.Installed {
		t.Fatalf("it came back as %v, %v", f.OK(f.Get("n1")), f.installOfN1())
	}

	f.gives("PRUNED n1", "'remove':[{'kind':'Machine','name':'"+id+"'}],")
	f.OK(f.Reinstate("n1"))
	f.OK(f.Retire("n1"))
	f.gives("INVALID n1", "", n1)
	f.gives("", "", n1+retired)
	f.gives("INVALID n1", "", n1)

	// Neither its successor nor its hardware's next record is retired in its place.
	f.OK(f.Create("{'name':'n1'}"))
	f.OK(f.Create("{'name':'n9','hardware':{'serial':'A1'}}"))
	f.gives("", "", n1+retired)
	f.Lists("{}", "n1 n9")
}

func TestANewNameNeverMakesASecondRecord(t *testing.T) {
	f := open(t)
	const hardware = ",'hardware':{'serial':'A1'}"
	f.gives("CREATED n1", "", "machine 'name':'n1','id':'one'"+hardware)
	f.gives("CREATED n1; UPDATED n2 name:n1>n2", "", "machine 'name':'n1'", "machine 'name':'n2','id':'one'"+hardware)
	f.gives("INVALID n3", "", "machine 'name':'n3'"+hardware)
	f.says("add id: one")
	f.gives("UPDATED n3 name:n2>n3", prune, "machine 'name':'n1'", "machine 'name':'n3'"+hardware)
	f.gives("CREATED blade", "", "machine 'name':'blade','id':'two'"+hardware)
}

func TestAPendingMachineIsApprovedOnlyByItsState(t *testing.T) {
	f := open(t, "{'name':'localhost-1','state':'PENDING','hardware':{'serial':'A1'},'addresses':[{'address':'2001:db8::9'}]}")
	const n1, netboot = "machine 'name':'n1','bootProfile':'netboot','hardware':{'serial':'A1'},'addresses':[{'address':'192.0.2.7'}]", "bootProfile 'name':'netboot','ipxe':'#!ipxe'"
	f.gives("UPDATED n1 name:localhost-1>n1 addresses:2001:db8::9>192.0.2.7 bootProfile:>netboot", "", n1)
	f.says("it stays pending")
	f.gives("INVALID n1", "", n1+",'state':'ACTIVE'")
	f.gives("UPDATED n1 state:PENDING>ACTIVE; CREATED netboot", "", n1+",'state':'ACTIVE'", netboot)
	f.says("erases and installs 1 machine")
	if f.installOfN1() != install.Wanted {
		t.Fatal(f.installOfN1())
	}
}

func TestAnInstallerForAWaitingMachineIsAnnounced(t *testing.T) {
	f := open(t, "{'name':'waiting'}", "{'name':'running'}")
	f.RunNodes("prod", f.OK(f.Get("running")))
	f.gives("CREATED default", "", "bootProfile 'name':'default','ipxe':'#!ipxe'")
	f.says("erases them: waiting;")
}

func TestAdoptingIsNoChangeButTakingOverIs(t *testing.T) {
	f := open(t, "{'name':'n1','zone':'a','rack':'r1'}", "{'name':'n2','source':'sheet'}")
	f.gives("UPDATED n2 source:sheet>git", "", "machine 'name':'n1','zone':'a'", "machine 'name':'n2'")
	f.gives("UPDATED n1 zone:a>", "", "machine 'name':'n1'")
	f.gives("UPDATED n1 rack:r1>", "", "machine 'name':'n1' clear 'rack','providerId'")
}

func TestAViewerPreviewsAllThatADeployerCouldDoButSeesNoFile(t *testing.T) {
	f := open(t)
	f.PutProfile("web", "'userData':'old secret','vendorData':'kept secret'")
	f.caller = auth.Caller{Name: "pr", Grants: auth.Grants{{Role: auth.Viewer}}}
	must(t, f.send("'validateOnly':true,'withResources':true,", n1InAll, gpus, web+",'userData':'new secret'"))
	hasResource := func(r *musterv1.ApplyResult) bool { return r.Resource != nil }
	if strings.Contains(f.last.String(), "secret") || !slices.ContainsFunc(f.last.Results, hasResource) {
		t.Fatal(f.last)
	}

	f.PutProfile("web", "'userData':'{{ secret }}'")
	must(t, f.send("'validateOnly':true,'alwaysReport':true,", web+",'template':true,'vendorData':'{{ own }}'"))
	f.says("the stored file is not a valid template")
	if text := f.last.String(); strings.Contains(text, "secret") || !strings.Contains(text, "own") {
		t.Fatal(text)
	}
}

func TestANewBoardStaysAlthoughTheManifestHasTheOldOne(t *testing.T) {
	f := open(t)
	const n1 = "machine 'name':'n1','hardware':{'serial':'OLD1'}"
	const uuid = "4c4c4544-0037-3010-8058-b4c04f564421"
	f.gives("CREATED n1", "", n1)
	must(t, f.send("", "machine 'name':'n1','hardware':{'serial':'OWN3','systemUuid':'"+uuid+"'}"))
	f.gives("UPDATED n1 hardware.systemUuid:"+uuid+"> hardware.serial:OWN3>OLD1", "", n1)
	f.Seed("{'name':'ubuntu','state':'PENDING','hardware':{'serial':'NEW2','systemUuid':'" + uuid + "'}}")
	f.OK(f.Edits.Approve(t.Context(), tester, &musterv1.ApproveInstanceRequest{Ref: "ubuntu", Replaces: "n1"}))
	f.gives("", "", n1)
	f.says("its board has been replaced")
}

func TestAPreviewEndsWhileTheWriterIsBusy(t *testing.T) {
	f := open(t)
	entered, release, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		done <- f.Ledger.Write(t.Context(), func(*ledger.Snapshot) ([]store.Op, error) {
			close(entered)
			<-release
			return nil, nil
		})
	}()
	<-entered
	err := f.send("'validateOnly':true,", n1InAll, gpus, lan, web, public)
	close(release)
	must(t, errors.Join(err, <-done))
}

func TestFilesThatLackManyRunningMachinesPruneNothingUnconfirmed(t *testing.T) {
	for other, want := range map[string]string{"machine 'name':'off','cluster':'prod'": "PRUNED off", public: "PRUNED public"} {
		t.Run(want, func(t *testing.T) {
			f := open(t)
			must(t, f.send("", anchor, other))
			var running []*musterv1.Instance
			for i := range 6 {
				must(t, f.send("", fmt.Sprintf("machine 'name':'n%d','cluster':'prod'", i)))
				running = append(running, f.OK(f.Get(fmt.Sprint("n", i))))
			}
			f.RunNodes("prod", running...)
			must(t, f.send(prune, anchor, other))
			fleettest.Refused(t, f.send(prune, anchor), refusal.WrongState, "pruning that the guard refuses")
			f.gives("KEPT n0; KEPT n1; KEPT n2; KEPT n3; KEPT n4; KEPT n5; "+want, prune, anchor)
		})
	}
}

func TestTheDefaultProfileIsKeptWhileItInstallsAMachine(t *testing.T) {
	f := open(t)
	const installer = "bootProfile 'name':'default','ipxe':'#!ipxe','userData':'x'"
	must(t, f.send("", anchor, installer))
	f.gives("PRUNED default", prune, anchor)
	must(t, f.send("", installer))
	_, err := f.Installs.Boot(t.Context(), install.Request{Caller: tester, Machine: "anchor", File: "ipxe"})
	must(t, err)
	f.gives("KEPT default", prune, anchor)
}

// sendOvertaken makes another write while a request is first being planned. That would never end inside the writer.
func (f *fleet) sendOvertaken(other func(), options string, manifests ...string) error {
	var once sync.Once
	f.whilePlanning = func() error {
		f.whilePlanning = nil
		once.Do(other)
		return nil
	}
	return f.send(options, manifests...)
}

func TestOtherWritesGoOnWhileAnApplyIsPlanned(t *testing.T) {
	f := open(t)
	must(t, f.send("", anchor, gpus, lan))

	// A second plan would be the one inside the writer.
	plans := 0
	f.whilePlanning = func() error {
		plans++
		return nil
	}
	must(t, f.send("", anchor, web))
	if plans != 1 {
		t.Fatalf("it was planned %d times", plans)
	}

	must(t, f.sendOvertaken(func() { f.PutProfile("web", "'vendorData':'by hand'") }, "", anchor, web+",'userData':'x'"))
	f.gives("", "", web+",'userData':'x','vendorData':'by hand'")

	must(t, f.sendOvertaken(func() { f.OK(f.Create("{'name':'member','cluster':'prod','pool':'gpus'}")) }, prune, anchor, web, lan))
	f.says("has members")

	must(t, f.sendOvertaken(func() { must(t, f.send("'source':'other',", lan)) }, prune, anchor, web, gpus))
	f.gives("", "'source':'other',", lan)
}
