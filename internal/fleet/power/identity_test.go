package power_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
)

func TestACommandGoesOnlyToTheMachinesOwnBMC(t *testing.T) {
	const (
		own, flipped = "00112233-4455-6677-8899-aabbccddeeff", "33221100-5544-7766-8899-aabbccddeeff"
		placeholder  = "00000000-0000-0000-0000-000000000000"
		stranger     = "a0000000-0000-0000-0000-000000000001"
		neighbour    = "a0000000-0000-0000-0000-000000000002"
		hidden       = "a0000000-0000-0000-0000-000000000003"
		retired      = "a0000000-0000-0000-0000-000000000004"
	)
	withUUID := func(fields, uuid string) string {
		return fmt.Sprintf("{%s,'hardware':{'systemUuid':'%s'}}", fields, uuid)
	}
	f := fleettest.Open(t, withUUID("'name':'m'", own), "{'name':'blank'}", withUUID("'name':'neighbour'", neighbour),
		withUUID("'name':'secret','cluster':'edge'", hidden), withUUID("'name':'gone','state':'RETIRED'", retired))
	for _, c := range []struct {
		promise, machine string
		reported         []string
		allowMissing     bool
		want             string // a part of the error, or empty
	}{
		{"the same UUID passes", "m", []string{own}, false, ""},
		{"in either byte order", "m", []string{flipped}, false, ""},
		{"another UUID does not", "m", []string{stranger}, false, "the wrong BMC"},
		{"even if a missing one is allowed", "m", []string{stranger}, true, "the wrong BMC"},
		{"or a placeholder comes with it", "m", []string{placeholder, stranger}, true, "the wrong BMC"},
		{"a placeholder shows nothing", "m", []string{placeholder}, false, "gives no UUID"},
		{"a BMC without a UUID can be allowed", "m", nil, true, ""},
		{"a record without one never gets another's BMC", "blank", []string{neighbour}, true, "the UUID of neighbour"},
		{"even that of a cluster which the caller does not see", "blank", []string{hidden}, true, "gives the UUID of"},
		{"but a retired machine has no claim", "blank", []string{retired}, true, ""},
	} {
		guard := power.Guard{Records: inventory.IndexOf(f.Ledger.Latest()), Caller: auth.Caller{Clusters: auth.Only("prod")}, AllowMissingUUID: c.allowMissing}
		err := guard.CheckReading(f.OK(f.Get(c.machine)), bmc.Reading{UUIDs: c.reported})
		if got := fmt.Sprint(err); (err == nil) != (c.want == "") || !strings.Contains(got, c.want) || strings.Contains(got, "secret") {
			t.Errorf("%s: got %v, want %q", c.promise, err, c.want)
		}
	}
}
