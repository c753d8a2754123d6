package profile_test

import (
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func putProfile(f *fleettest.Fleet, name, fields string) {
	f.T.Helper()
	req := fleettest.Parse(f.T, new(musterv1.PutBootProfileRequest), "{'ref':'"+name+"','profile':{"+fields+"}}")
	_, err := profile.Profiles{Ledger: f.Ledger}.Put(f.T.Context(), fleettest.Tester, req)
	fleettest.Must(f.T, err)
}

func TestAMachineGetsItsOwnFileOrWaits(t *testing.T) {
	f := fleettest.Open(t, `{'name':'plain','zone':'no'}`, `{'name':'ours','cluster':'prod','bootProfile':'prod'}`,
		`{'name':'theirs','cluster':'edge','bootProfile':'prod'}`, `{'name':'early','bootProfile':'later'}`,
		`{'name':'new','state':'PENDING'}`, `{'name':'gone','state':'RETIRED'}`)
	putProfile(f, profile.Default, "'userData':'for most'")
	putProfile(f, profile.Discovery, "'userData':'enrol'")
	putProfile(f, "prod", "'cluster':'prod','template':true,'userData':'for {{.Name}}'")
	for _, c := range []struct {
		promise, machine, file string
		want                   profile.Answer // a part of each field
	}{
		{"a record without a profile gets the default", "plain", "user-data", profile.Answer{File: "for most"}},
		{"a template is filled in", "ours", "user-data", profile.Answer{File: "for ours"}},
		{"an unknown machine gets discovery", "stranger", "user-data", profile.Answer{File: "enrol"}},
		{"with an instance-id that no record has", "stranger", "meta-data", profile.Answer{File: `"instance-id": "discovery"`}},
		{"a zone stays text", "plain", "meta-data", profile.Answer{File: `"availability-zone": "no"`}},
		{"without a script, iPXE goes on to the disk", "plain", "ipxe", profile.Answer{File: "exit 1"}},
		{"another cluster's profile is not given out", "theirs", "user-data", profile.Answer{Wait: "a cluster that theirs is not in"}},
		{"the default does not stand in for a missing profile", "early", "user-data", profile.Answer{Wait: "later"}},
		{"a pending machine waits", "new", "user-data", profile.Answer{Wait: "muster approve new"}},
		{"a retired machine is not discovered again", "gone", "user-data", profile.Answer{Gone: "is retired"}},
	} {
		got, err := profile.BootFile(f.Ledger.Latest(), fleettest.Tester, "", c.machine, c.file)
		fits := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
		if err != nil || !fits(got.File, c.want.File) || !fits(got.Wait, c.want.Wait) || !fits(got.Gone, c.want.Gone) {
			t.Errorf("%s: got %+v (%v), want %+v", c.promise, got, err, c.want)
		}
	}
}

func TestAMachinesTokenReadsOnlyThatMachinesFiles(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','id':'1'}`, `{'name':'b'}`)
	putProfile(f, profile.Discovery, "'userData':'enrol'")
	_, err := profile.BootFile(f.Ledger.Latest(), fleettest.Tester, "1", "a", "meta-data")
	fleettest.Must(t, err)
	for _, machine := range []string{"b", "stranger"} {
		_, err := profile.BootFile(f.Ledger.Latest(), fleettest.Tester, "1", machine, "meta-data")
		fleettest.Refused(t, err, refusal.Forbidden, "is for another machine")
	}
}
