package address_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	one       = `'ranges': ['10.0.0.1']`
	nine      = `'ranges': ['10.0.0.1-10.0.0.9']`
	dualStack = `'families': ['IPV6', 'IPV4']`
)

func TestEveryUsableAddressIsHandedOutOnce(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.0/29', '10.0.1.0/31', '10.0.2.255-10.0.3.0'], 'exclude': ['10.0.0.6']`)
	f.register(`'name': 'n1', 'cluster': 'edge', 'addresses': [{'address': '10.0.0.1'}, {'type': 'ExternalIP', 'address': '10.0.0.2'}]`)
	f.register(`'name': 'n2', 'bmc': {'url': 'redfish://10.0.0.3:8443/redfish/v1/Systems/1'}`)
	var got []string
	for i := range 6 {
		got = append(got, f.create(fmt.Sprint("prod/a/s", i), "").ip())
	}
	slices.Sort(got)
	if want := []string{"10.0.0.4", "10.0.0.5", "10.0.1.0", "10.0.1.1", "10.0.2.255", "10.0.3.0"}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	f.create("prod/a/late", "").is("WAITING AddressPoolFull", "no free IPv4 address")
	f.create("prod/a/bmc", `'requested': ['10.0.0.3']`).is("WAITING AddressTaken", "the BMC of the machine n2")
	f.create("prod/a/node", `'requested': ['10.0.0.1']`).is("WAITING AddressTaken", "a machine of another cluster")
	f.create("prod/a/end", `'requested': ['10.0.0.7']`).is("WAITING AddressTaken", "first or last address")
}

func TestNewAddressesAreScatteredOverAHugePool(t *testing.T) {
	f := withPool(t, `'ranges': ['2001:db8::/32']`)
	subnets := map[string]bool{}
	for i := range 20 {
		subnets[f.create(fmt.Sprint("prod/a/s", i), `'families': ['IPV6']`).has("2001:db8:").ip()[:13]] = true
	}
	if len(subnets) < 15 {
		t.Errorf("they are only in %v", subnets)
	}
}

func TestAReleasedAddressWaitsForItsService(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.1-10.0.0.2'], 'hold': '600s'`)
	first, second := f.create("prod/a/first", ""), f.create("prod/a/second", "")
	firstIP, secondIP := first.ip(), second.ip()
	second.delete()
	f.now = f.now.Add(time.Minute)
	first.delete()

	other := f.create("edge/a/second", "").is("WAITING AddressPoolFull", "until a hold ends at 2026-03-01T12:10:00Z")
	if wait := other.answer.RetryAfter.AsDuration(); wait != 9*time.Minute {
		t.Errorf("it is to try again in %v", wait)
	}
	f.create("edge/a/asks", `'requested': ['`+firstIP+`']`).is("WAITING AddressTaken", "on hold until 2026-03-01T12:11:00Z")
	f.create("prod/a/first", "").has(firstIP).delete()
	for _, name := range []string{"prod/b/asks", "prod/a/asks", "prod/b/first"} { // the hold is for the owner alone
		f.create(name, `'requested': ['`+firstIP+`']`).is("WAITING AddressTaken", "on hold until").delete()
	}

	f.now = f.now.Add(time.Hour)
	other.sync().has(secondIP) // the one that was released first
	f.create("prod/a/second", "").has(firstIP)
}

func TestAReleasedAddressIsForgottenAfterThirtyDays(t *testing.T) {
	f := withPool(t, nine)
	f.create("prod/a/old", `'requested': ['10.0.0.1']`).delete()
	f.now = f.now.Add(31 * 24 * time.Hour)
	f.create("prod/a/new", `'requested': ['10.0.0.2']`)
	f.now = f.now.Add(-31 * 24 * time.Hour) // the list would hide it otherwise
	f.ledgerIs("10.0.0.2 ALLOCATED prod a/new")
}

func TestWhichPoolAServiceGets(t *testing.T) {
	f := withPool(t, one)
	f.must(f.put("a-closed", `'ranges': ['10.1.0.0/24'], 'clusters': ['edge']`))
	f.must(f.put("b-public", `'ranges': ['10.2.0.0/24'], 'manual': true`))
	f.must(f.put("more", `'ranges': ['10.3.0.0/24']`))
	f.must(f.put("team", `'ranges': ['10.4.0.0/24'], 'namespaces': ['team']`))
	f.create("prod/team/s", "").has("10.4.")
	f.create("prod/a/first", "").has("10.0.")
	f.create("prod/a/second", "").has("10.3.")
	f.create("prod/a/exact", `'requested': ['10.2.0.9']`).has("10.2.0.9")
	f.create("prod/a/public", `'pool': 'b-public'`).has("10.2.").delete()
	f.create("prod/a/public", "").has("10.3.") // it no longer asks for the manual pool
	f.create("prod/a/closed", `'pool': 'a-closed'`).is("WAITING NoAddressPool", `no address pool "a-closed" is open`)
	f.create("prod/a/team", `'pool': 'team'`).is("WAITING AddressPoolClosed", "not open to the namespace a")
	f.create("prod/a/v6", `'families': ['IPV6']`).is("WAITING NoAddressPool", "has IPv6 addresses")
}

func TestABadRequestSaysWhatIsWrong(t *testing.T) {
	f := withPool(t, nine)
	f.must(f.put("other", `'ranges': ['10.1.0.1']`))
	for fields, want := range map[string]string{
		`'requested': ['ten']`:                       `"ten" is not an IP address`,
		`'requested': ['10.0.0.1', '10.0.0.2']`:      "asks for both 10.0.0.1 and 10.0.0.2",
		`'requested': ['2001:db8::1']`:               "spec.ipFamilies lacks IPv6",
		`'requested': ['10.0.0.1'], 'pool': 'other'`: `is in the pool lan and not in "other"`,
	} {
		f.create("prod/a/s", fields).is("WAITING InvalidAddressRequest", want)
	}
	f.create("prod/a/s", `'requested': ['10.9.9.9']`).is("WAITING NoAddressPool", "10.9.9.9 is in no address pool")
	f.ledgerIs()
}

func TestDualStack(t *testing.T) {
	f := withPool(t, nine)
	required := f.create("prod/a/required", dualStack).is("WAITING NoAddressPool", "IPv6 and IPv4")
	f.ledgerIs()
	preferred := f.create("prod/a/preferred", dualStack+`, 'prefersDualStack': true`).has("10.0.0.")
	first := preferred.ip()

	f.must(f.put("more", `'ranges': ['10.1.0.0/24', '2001:db8:1::/64']`))
	required.sync().has("2001:db8:1:", "10.1.0.")
	f.create("prod/a/whole", dualStack+`, 'prefersDualStack': true`).has("2001:db8:1:", "10.1.0.")
	f.create("prod/a/half", dualStack+`, 'requested': ['10.1.0.0', '2001:db8:1::5']`).is("WAITING AddressTaken", "first or last")
	f.create("prod/a/half", dualStack+`, 'requested': ['2001:DB8:1::5']`).has("2001:db8:1::5", "10.1.0.")
	preferred.sync().has(first) // both would have to come from its pool

	f.must(f.put("lan", `'ranges': ['10.0.0.1-10.0.0.9', '2001:db8::1']`))
	preferred.sync().has("2001:db8::1", first)
	preferred.Families = []musterv1.IPFamily{musterv1.IPFamily_IPV4}
	preferred.sync().has(first)
	if a := f.list(admin, `'q': '2001:db8:0::1'`); len(a) != 1 || a[0].State != musterv1.PoolAddress_RELEASED {
		t.Errorf("its IPv6 address is %v", a)
	}
}

func TestSharing(t *testing.T) {
	f := withPool(t, nine)
	const asks = `'requested': ['10.0.0.1'], `
	tcp := f.create("prod/dns/tcp", `'current': ['10.0.0.1']`)
	udp := f.create("prod/dns/udp", asks+`'ports': ['UDP/53']`).is("WAITING AddressTaken", "both must ask for it")
	tcp.Ports = []string{"TCP/53"}
	tcp.request("10.0.0.1")
	udp.sync().has("10.0.0.1")
	f.create("prod/dns/clash", asks+`'ports': ['TCP/80', 'UDP/53']`).is("WAITING AddressTaken", "both have UDP/53")
	f.create("prod/dns/local", asks+`'ports': ['TCP/80'], 'localSelector': 'x'`).is("WAITING AddressTaken", "externalTrafficPolicy")
	f.create("prod/web/s", asks+`'ports': ['TCP/80']`).is("WAITING AddressTaken", "in another namespace")
	f.create("edge/dns/s", asks+`'ports': ['TCP/80']`).is("WAITING AddressTaken", "another cluster")

	udp.Ports = []string{"TCP/53"}
	udp.sync().is("CONFLICT AddressConflict", "both have the port TCP/53", "10.0.0.1")
	tcp.delete()
	udp.sync().has("10.0.0.1")
	f.ledgerIs("10.0.0.1 ALLOCATED prod dns/udp")
}

func TestAdoptionChangesNoAddress(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.0/28', '2001:db8::/64'], 'manual': true, 'namespaces': ['x'], 'maxPerCluster': 1`)
	f.pause()
	f.create("prod/a/first", `'current': ['10.0.0.0']`).has("10.0.0.0")
	f.create("prod/b/shares", `'current': ['10.0.0.0']`).has("10.0.0.0")
	f.create("prod/a/two", `'current': ['10.0.0.1', '10.0.0.2'], 'requested': ['10.0.0.1', '10.0.0.2']`).has("10.0.0.1", "10.0.0.2")
	f.create("prod/a/v6", `'current': ['10.0.0.3', '2001:db8::1']`).sync().has("10.0.0.3", "2001:db8::1")
	f.create("prod/a/class", `'current': ['10.0.0.4'], 'unmanaged': true`).is("FOREIGN", "", "10.0.0.4")
	f.create("prod/a/outside", `'current': ['10.9.9.9']`).is("FOREIGN", "", "10.9.9.9")
	f.create("prod/a/named", `'current': ['lb.example.com']`).is("FOREIGN", "", "lb.example.com")
	f.ledgerIs("10.0.0.0 ALLOCATED prod a/first b/shares", "10.0.0.1 ALLOCATED prod a/two", "10.0.0.2 ALLOCATED prod a/two",
		"10.0.0.3 ALLOCATED prod a/v6", "10.0.0.4 ALLOCATED prod a/class", "2001:db8::1 ALLOCATED prod a/v6")
}

func TestAnAddressChangesOnlyWithTheRequest(t *testing.T) {
	f := withPool(t, nine)
	f.create("edge/a/other", `'requested': ['10.0.0.3']`)
	s := f.create("prod/a/s", `'requested': ['10.0.0.1']`).request().has("10.0.0.1")
	s.request("10.0.0.3").is("WAITING AddressTaken", "another cluster", "10.0.0.1")

	s.Requested = []string{"10.0.0.2"}
	s.call(true, f.poolsVersion("prod")) // the status is not yet written
	f.ledgerIs("10.0.0.1 ALLOCATED prod a/s", "10.0.0.2 ALLOCATED prod a/s", "10.0.0.3 ALLOCATED edge a/other")
	s.sync().has("10.0.0.2")
	f.ledgerIs("10.0.0.1 RELEASED prod a/s", "10.0.0.2 ALLOCATED prod a/s", "10.0.0.3 ALLOCATED edge a/other")

	f.must(f.put("public", `'ranges': ['10.1.0.1']`))
	s.Pool = "public"
	s.request().has("10.1.0.1")
	f.create("prod/a/foreign", `'current': ['10.9.9.9'], 'pool': 'lan', 'annotated': true`).has("10.0.0.")
}

// The shim may see a Service that is deleted and made again as one change.
func TestAJumpOfTheClockNeitherLengthensNorEndsAHold(t *testing.T) {
	const jump = 100 * 24 * time.Hour
	for name, c := range map[string]struct{ atRelease, afterwards time.Duration }{
		"ahead at the release": {atRelease: jump}, "behind afterwards": {afterwards: -jump},
	} {
		t.Run(name, func(t *testing.T) {
			f := withPool(t, `'ranges': ['10.0.0.1'], 'hold': '600s'`)
			first, start := f.create("prod/a/first", ""), f.now
			f.now = start.Add(c.atRelease)
			first.delete()
			f.now = start.Add(c.afterwards)
			other := f.create("edge/a/other", "").is("WAITING AddressPoolFull", "until a hold ends")
			f.now = start.Add(9 * time.Minute)
			other.sync().is("WAITING AddressPoolFull", "until a hold ends at 2026-03-01T12:10:00Z")
			f.now = start.Add(10 * time.Minute)
			other.sync().has("10.0.0.1")
		})
	}
}

func TestAServiceThatWaitsHoldsNoAddressThatItNeitherHasNorWants(t *testing.T) {
	f := withPool(t, nine)
	f.create("edge/a/other", `'requested': ['10.0.0.3']`)
	f.must(f.put("full", `'ranges': ['10.1.0.1'], 'manual': true`))
	f.create("edge/a/full", `'pool': 'full'`)
	for _, request := range []string{`'requested': ['10.0.0.3']`, `'pool': 'full'`} {
		f.create("prod/a/s", `'requested': ['10.0.0.1']`).has("10.0.0.1")
		f.create("prod/a/s", request)
		f.ledgerIs("10.0.0.1 RELEASED prod a/s", "10.0.0.3 ALLOCATED edge a/other", "10.1.0.1 ALLOCATED edge a/full")
	}
	f.create("prod/a/s", "").has("10.0.0.1")
}

func TestAServiceKeepsAnAddressThatTheDaemonHasForgotten(t *testing.T) {
	f := newFixture(t)
	const given = `'current': ['10.5.0.1'], 'currentPool': 'lan'`
	for _, setUp := range []func(){func() {}, func() { f.must(f.put("lan", nine)) }} {
		setUp()
		for _, request := range []string{"", `, 'pool': 'lan', 'annotated': true`, `, 'requested': ['10.5.0.1'], 'annotated': true`} {
			f.create("prod/a/s", given+request).is("WAITING AddressNotInPool", "the Service keeps it", "10.5.0.1")
		}
	}
	f.must(f.put("renamed", `'ranges': ['10.5.0.1']`))
	f.create("prod/a/s", given+`, 'pool': 'lan', 'annotated': true`).sync().has("10.5.0.1")
}

func TestNothingIsHandedOutBeforeTheShimHasSentEveryService(t *testing.T) {
	f := withPool(t, one)
	before := f.poolsVersion("prod")
	f.must(f.put("lan", nine))
	for _, version := range []string{"", before} {
		if answer := f.define("prod/a/new", "").call(true, version); answer.Outcome != 0 || len(answer.Addresses) > 0 {
			t.Errorf("the answer is %v", answer)
		}
	}
	f.define("prod/a/old", `'current': ['10.0.0.5']`).call(false, "")
	f.ledgerIs("10.0.0.5 ALLOCATED prod a/old")
}

func TestOnlyAFreshReadReleases(t *testing.T) {
	f := withPool(t, one)
	f.create("prod/a/s", "")
	for _, fields := range []string{`'gone': true`, `'current': ['10.9.9.9']`} {
		if answer := f.define("prod/a/s", fields).call(false, f.poolsVersion("prod")); !answer.NeedsRead {
			t.Errorf("the answer is %v", answer)
		}
	}
	f.ledgerIs("10.0.0.1 ALLOCATED prod a/s")
}

func TestAPausedPool(t *testing.T) {
	f := withPool(t, nine)
	f.must(f.put("more", `'ranges': ['10.1.0.1']`))
	f.create("prod/a/deleted", `'requested': ['10.0.0.2']`).delete()
	f.create("prod/a/cleared", `'requested': ['10.0.0.1']`)
	f.pause()
	f.create("prod/a/cleared", "").has("10.0.0.1")
	returned := f.create("prod/a/deleted", "").is("WAITING AddressPoolPaused", "muster address-pool resume lan")
	f.create("prod/a/new", "").has("10.1.0.1")

	f.pauseAsRestoreDoes()
	cleared := f.create("prod/a/cleared", "").is("WAITING AddressPoolPaused", "")
	f.create("edge/a/later", `'current': ['10.0.0.2']`).has("10.0.0.2") // a claim overrides the hold
	f.resume()
	cleared.sync().has("10.0.0.1")
	if returned.sync().has("10.0.0.").ip() == "10.0.0.2" {
		t.Error("two Services have one address")
	}
}

func TestAConflictIsReportedAndClearsNothing(t *testing.T) {
	f := withPool(t, nine)
	owner := f.create("prod/a/s", `'requested': ['10.0.0.1']`)
	other := f.create("edge/b/s", `'current': ['10.0.0.1']`).is("CONFLICT AddressConflict", "belongs to a Service of another", "10.0.0.1")
	owner.sync().is("CONFLICT AddressConflict", "another one has it too", "10.0.0.1")
	f.ledgerIs("10.0.0.1 ALLOCATED prod a/s !")

	owner.delete()
	f.ledgerIs("10.0.0.1 ALLOCATED edge b/s")
	other.sync().has("10.0.0.1")

	in := f.register(`'name': 'n1', 'addresses': [{'address': '10.0.0.1'}]`)
	if warning := address.Warning(f.Ledger.Latest(), admin, in); warning == nil || !strings.Contains(*warning, "the Service b/s in edge") {
		t.Errorf("the warning is %v", warning)
	}
	other.sync().is("CONFLICT AddressConflict", "also belongs to the machine n1", "10.0.0.1")
	other.request("10.0.0.2").has("10.0.0.2")

	f.must(f.put("closed", `'ranges': ['10.1.0.1'], 'clusters': ['prod']`))
	f.create("edge/b/closed", `'current': ['10.1.0.1']`).is("CONFLICT AddressPoolClosed", "not open to the cluster edge", "10.1.0.1")
}

func TestMaxPerCluster(t *testing.T) {
	f := withPool(t, nine+`, 'maxPerCluster': 2`)
	first := f.create("prod/a/first", `'requested': ['10.0.0.1']`)
	f.create("prod/a/second", `'requested': ['10.0.0.2'], 'ports': ['TCP/1']`)
	f.create("prod/a/shares", `'requested': ['10.0.0.2'], 'ports': ['TCP/2']`).has("10.0.0.2")
	third := f.create("prod/a/third", "").is("WAITING AddressLimitReached", "may have 2 addresses")
	f.create("prod/a/claims", `'current': ['10.0.0.9']`).is("CONFLICT AddressLimitReached", "raise maxPerCluster", "10.0.0.9")
	f.create("edge/a/s", `'requested': ['10.0.0.8']`).has("10.0.0.8")
	first.request("10.0.0.3").has("10.0.0.3")
	first.delete()
	third.sync().has("10.0.0.")

	f.create("prod/a/clashes", `'current': ['10.0.0.8']`).is("CONFLICT AddressConflict", "another cluster", "10.0.0.8")
	if conflicts := f.list(admin, `'conflicts': true`); len(conflicts) != 1 {
		t.Errorf("the conflicts are %v", conflicts)
	}
}

func TestAClusterAtItsLimitMovesOneServiceAtATime(t *testing.T) {
	f := withPool(t, nine+`, 'maxPerCluster': 2`)
	first, second := f.create("prod/a/first", `'requested': ['10.0.0.1']`), f.create("prod/a/second", `'requested': ['10.0.0.2']`)
	first.Requested = []string{"10.0.0.3"}
	first.call(true, f.poolsVersion("prod")) // the status is not yet written
	second.request("10.0.0.4").is("WAITING AddressLimitReached", "", "10.0.0.2")
	first.sync().has("10.0.0.3")
	second.sync().has("10.0.0.4")
}

func TestAClearedStatusLosesNoAddress(t *testing.T) {
	f := withPool(t, nine+`, 'hold': '0s'`)
	f.must(f.put("v6", `'ranges': ['2001:db8::/64']`))
	cleared := (*service).clearStatus
	cleared(f.create("prod/a/metallb", `'current': ['10.0.0.1'], 'announcersPool': 'production'`)).has("10.0.0.1")
	cleared(f.create("prod/a/two-pools", dualStack+`, 'current': ['2001:db8::1', '10.0.0.2']`)).has("2001:db8::1", "10.0.0.2")

	owner, intruder := f.create("prod/a/owner", `'current': ['10.0.0.3']`), f.create("edge/a/intruder", `'current': ['10.0.0.3']`)
	cleared(owner.sync()).is("CONFLICT AddressConflict", "another one has it too", "10.0.0.3")
	if cleared(intruder).has("10.0.0.").ip() == "10.0.0.3" {
		t.Error("the intruder got the owner's address back")
	}
	intruder.delete()

	owner.Requested = []string{"ten"}
	cleared(owner).is("WAITING InvalidAddressRequest", "")
	f.pauseAsRestoreDoes()
	owner.request().is("WAITING AddressPoolPaused", "")
	f.resume()
	f.create("edge/a/asks", `'requested': ['10.0.0.3']`).is("WAITING AddressTaken", "a Service of another cluster")
	owner.sync().has("10.0.0.3")
}

func TestMetalLBsPoolAnnotation(t *testing.T) {
	f := withPool(t, nine)
	f.must(f.put("private", `'ranges': ['10.1.0.0/24'], 'manual': true`))
	f.create("prod/a/same-name", `'announcersPool': 'private'`).has("10.1.0.")
	f.create("prod/a/stays", `'announcersPool': 'private', 'current': ['10.0.0.1']`).has("10.0.0.1")
	f.create("prod/a/adopted", `'announcersPool': 'other', 'current': ['10.1.0.0']`).has("10.1.0.0").delete()
	f.create("prod/a/adopted", `'announcersPool': 'other'`).has("10.1.0.0")
	f.create("prod/a/new", `'announcersPool': 'other'`).is("WAITING NoAddressPool", `no address pool "other"`)
}

func TestRequestsThatComeToDisagreeAreReported(t *testing.T) {
	f := withPool(t, nine)
	f.must(f.put("public", `'ranges': ['10.1.0.1']`))
	s := f.create("prod/a/s", `'requested': ['10.0.0.1']`)
	s.Pool = "public"
	s.sync().is("WAITING InvalidAddressRequest", `not in "public"`, "10.0.0.1")
}

func TestAnAnnouncersAnnotationsMustAgreeToo(t *testing.T) {
	f := withPool(t, nine)
	f.must(f.put("public", `'ranges': ['10.1.0.1']`))
	for fields, want := range map[string]string{
		`'announcersPool': 'public', 'requested': ['10.0.0.1']`:               `is in the pool lan and not in "public"`,
		`'announcersPool': 'public', 'pool': 'lan'`:                           `both the pool "lan" and the pool "public"`,
		`'announcersPool': 'public', 'otherAnnouncersPool': 'other'`:          `both the pool "public" and the pool "other"`,
		`'requested': [` + strings.Repeat(`'10.0.0.1', `, 32) + `'10.0.0.2']`: "more than 32 addresses",
	} {
		f.create("prod/a/s", fields).is("WAITING InvalidAddressRequest", want)
	}
	f.create("prod/a/keeps", `'announcersPool': 'public', 'requested': ['10.0.0.2'], 'current': ['10.0.0.2']`).
		is("WAITING InvalidAddressRequest", "", "10.0.0.2")
	f.create("prod/a/s", `'announcersPool': 'only-metallb-has-it', 'requested': ['10.0.0.1']`).has("10.0.0.1")
}

func TestServicesThatSwapAddressesAreToldOfEachOther(t *testing.T) {
	for _, other := range []string{"a/second", "b/second"} {
		f := withPool(t, nine)
		first, second := f.create("prod/a/first", `'requested': ['10.0.0.1']`), f.create("prod/"+other, `'requested': ['10.0.0.2']`)
		first.Ports, second.Ports = []string{"TCP/80"}, []string{"TCP/80"}
		second.sync()
		first.request("10.0.0.2")
		second.request("10.0.0.1").is("WAITING AddressTaken", "the Service a/first", "10.0.0.2")
		first.sync().is("WAITING AddressTaken", "the Service "+other, "10.0.0.1")
		if strings.Contains(first.answer.Message, "ports") {
			t.Errorf("the message is %s", first.answer.Message)
		}
	}
}

func TestAServiceWithOneOfTwoFamiliesSaysWhy(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.1', '2001:db8::1'], 'hold': '60s'`)
	f.create("prod/a/first", "").delete()
	s := f.create("prod/a/s", dualStack+`, 'prefersDualStack': true`).is("ASSIGNED", "has no free IPv4 address", "2001:db8::1")
	if !s.answer.LacksFamily || s.answer.RetryAfter.AsDuration() != time.Minute {
		t.Errorf("the answer is %v", s.answer)
	}
	f.now = f.now.Add(time.Minute)
	if s.sync().has("2001:db8::1", "10.0.0.1").answer.LacksFamily {
		t.Errorf("the answer is %v", s.answer)
	}
}

func TestARetiredMachinesAddressGoesOnlyToAServiceThatAsks(t *testing.T) {
	f := withPool(t, one)
	in := f.register(`'name': 'n1', 'addresses': [{'address': '10.0.0.1'}]`)
	_, err := edit.Service{Ledger: f.Ledger, Now: time.Now}.Retire(ctx, admin, &musterv1.RetireInstanceRequest{Ref: in.Id})
	f.must(err)
	f.create("prod/a/s", "").is("WAITING AddressPoolFull", "").request("10.0.0.1").has("10.0.0.1")
}

func TestAnOverlongStatusIsReportedAndLosesNothing(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.0/24']`)
	s := f.create("prod/a/s", `'requested': ['10.0.0.200']`)
	s.Requested = nil
	for i := range 32 {
		s.Current = slices.Insert(s.Current, 0, fmt.Sprint("10.0.0.", i))
	}
	s.sync().is("CONFLICT AddressLimitReached", "more than 32 addresses", s.Current...)
	if count := len(f.list(admin, `'state': 'ALLOCATED'`)); count != 33 {
		t.Errorf("%d addresses are allocated", count)
	}
}

func TestAPreviewWritesNothing(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.1-10.0.0.3']`)
	f.create("edge/a/s", `'current': ['10.0.0.3']`)
	f.pause()
	req := &musterv1.PreviewAddressesRequest{Cluster: "prod"}
	for i, fields := range []string{"", "", `'current': ['10.0.0.1']`, `'current': ['10.0.0.3']`} {
		req.Services = append(req.Services, f.define(fmt.Sprint("prod/a/s", i), fields).ServiceFacts)
	}
	resp, err := f.Preview(ctx, admin, req)
	f.must(err)
	got := fmt.Sprint(resp.PausedPools)
	for _, a := range resp.Assignments {
		got += fmt.Sprint(" ", a.Outcome, a.Addresses)
	}
	if want := "[lan] ASSIGNED [10.0.0.2] WAITING [] ASSIGNED [] CONFLICT []"; got != want {
		t.Errorf("got %s", got)
	}
	f.ledgerIs("10.0.0.3 ALLOCATED edge a/s")
}
