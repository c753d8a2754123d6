package address_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestABadPoolIsRefusedWithTheCause(t *testing.T) {
	f := withPool(t, `'ranges': ['192.0.2.128/26'], 'exclude': ['192.0.2.190']`)
	for fields, want := range map[string]string{
		``:                                                    "ranges: is required",
		`'ranges': ['198.51.100.0/33']`:                       `ranges[0]: "198.51.100.0/33" is not valid`,
		`'ranges': ['198.51.100.10-20']`:                      "both ends in full",
		`'ranges': ['198.051.100.1']`:                         "is not valid",
		`'ranges': ['2001:db8::1%eth0']`:                      "is not valid",
		`'ranges': ['198.51.100.9/24']`:                       "write 198.51.100.0/24, or a range such as 198.51.100.9-198.51.100.255",
		`'ranges': ['198.51.100.9-198.51.100.1']`:             "ends before it begins",
		`'ranges': ['198.51.100.9-2001:db8::1']`:              "mixes IPv4 and IPv6",
		`'ranges': ['0.0.0.0/0']`:                             "has unspecified addresses",
		`'ranges': ['169.254.169.0/24']`:                      "has link-local addresses",
		`'ranges': ['ff02::/112']`:                            "has multicast addresses",
		`'ranges': ['10.0.0.0/24', '10.0.0.7']`:               "ranges[1]: 10.0.0.7 overlaps 10.0.0.0/24",
		`'ranges': ['192.0.2.100-192.0.2.129']`:               "192.0.2.128-192.0.2.129 is in the address pool lan too",
		`'ranges': ['10.0.0.1'], 'exclude': ['10.0.1.1']`:     "exclude[0]: 10.0.1.1 is outside the ranges",
		`'ranges': ['10.0.0.1'], 'exclude': ['10.0.0.1']`:     "leaves no address",
		`'ranges': ['10.0.0.1'], 'clusters': []`:              "clusters: is required",
		`'ranges': ['10.0.0.1'], 'clusters': ['a b']`:         "clusters[0]",
		`'ranges': ['10.0.0.1'], 'namespaces': ['*']`:         "leave the list empty",
		`'ranges': ['10.0.0.1'], 'hold': '-1s'`:               "hold: -1s is not valid",
		`'ranges': ['10.0.0.1'], 'maxPerCluster': -1`:         "maxPerCluster: -1 is negative",
		`'ranges': [` + strings.Repeat(`'x', `, 256) + `'x']`: "257 entries are over the limit",
	} {
		f.refuses(f.put("other", fields), want)
	}
	f.must(f.put("other", `'ranges': ['192.0.2.190']`)) // lan excludes it
}

func TestAPoolIsStoredInItsUsualSpelling(t *testing.T) {
	f := withPool(t, `'ranges': [' 2001:DB8:0::/112', '10.0.0.1 - 10.0.0.5', '10.0.1.1-10.0.1.1'], 'clusters': [' Prod'], 'paused': true`)
	p, err := f.GetPool(ctx, admin, &musterv1.GetAddressPoolRequest{Ref: "lan"})
	f.must(err)
	got := slices.Concat(p.Ranges, p.Clusters, []string{p.Hold.AsDuration().String()})
	if want := []string{"2001:db8::/112", "10.0.0.1-10.0.0.5", "10.0.1.1", "prod", "1h0m0s"}; !slices.Equal(got, want) || p.Paused {
		t.Errorf("got %v", p)
	}
}

func TestAnEditNeverStrandsAnAddress(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.1-10.0.0.9']`)
	web := f.create("prod/shop/web", `'requested': ['10.0.0.2']`)
	_, err := f.reserve(`'ip': '10.0.0.5'`)
	f.must(err)
	deletePool := func() error {
		_, err := f.DeletePool(ctx, admin, &musterv1.DeleteAddressPoolRequest{Ref: "lan"})
		return err
	}
	f.refuses(f.put("lan", `'ranges': ['10.0.0.3-10.0.0.9']`), "would leave out 10.0.0.2 (the Service shop/web in prod)")
	f.refuses(f.put("lan", `'ranges': ['10.0.0.1-10.0.0.9'], 'exclude': ['10.0.0.5']`), "10.0.0.5 (a reservation)")
	f.refuses(f.put("lan", `'ranges': ['10.0.0.1-10.0.0.9'], 'clusters': ['edge']`), "would shut out the cluster that has 10.0.0.2")
	f.refuses(deletePool(), "is in use: 10.0.0.2")

	f.must(f.put("lan", `'ranges': ['10.0.0.2-10.0.0.5'], 'clusters': ['prod'], 'namespaces': ['other'], 'manual': true`))
	web.sync().has("10.0.0.2")
	web.delete()
	f.must(f.release(`'ref': '10.0.0.5'`))
	f.must(deletePool())
}

func TestOnlyANewPoolStartsPaused(t *testing.T) {
	f := newFixture(t)
	apply := func() bool {
		p, err := f.PutPool(ctx, admin, parse(f, new(musterv1.PutAddressPoolRequest),
			`'ref': 'lan', 'startPaused': true, 'pool': {'ranges': ['10.0.0.1'], 'clusters': ['*']}`))
		f.must(err)
		return p.Paused
	}
	if created, again := apply(), apply(); !created || !again {
		t.Error("the pool is not paused")
	}
	f.resume()
	if apply() {
		t.Error("applying the pool again has paused it")
	}
}

func TestAPoolsCountsAddUp(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.0/28', '2001:db8::/64'], 'exclude': ['10.0.0.14']`)
	f.register(`'name': 'n1', 'addresses': [{'address': '10.0.0.1'}, {'address': '10.0.0.2'}]`)
	f.create("prod/a/conflict", `'current': ['10.0.0.2']`)
	f.create("prod/a/first", `'current': ['10.0.0.0']`)
	f.create("prod/a/held", `'requested': ['10.0.0.3']`).delete()
	_, err := f.reserve(`'ip': '10.0.0.4'`)
	f.must(err)
	want := parse(f, new(musterv1.AddressPoolStatus), `'conflicts': 1, 'usage': [
		{'family': 'IPV4', 'size': 14, 'allocated': 2, 'reserved': 1, 'held': 1, 'machines': 1, 'free': 9},
		{'family': 'IPV6', 'size': 18446744073709551616, 'free': 18446744073709551616}]`)
	if got := f.Summaries(admin)[0].Status; !proto.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAConfinedTokenLearnsNothingOfOtherClusters(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.1-10.0.0.9'], 'clusters': ['prod', 'secret']`)
	f.must(f.put("private", `'ranges': ['10.0.1.1'], 'clusters': ['secret']`))
	f.create("secret/secret/one", `'requested': ['10.0.0.1']`)
	f.create("secret/secret/two", `'requested': ['10.0.0.2']`)
	prod := auth.Caller{Name: "ops", Grants: auth.Grants{{Role: auth.Operator, Cluster: "prod"}}, Clusters: auth.Only("prod")}

	pools, err := f.ListPools(ctx, prod, new(musterv1.ListAddressPoolsRequest))
	f.must(err)
	_, taken := f.Reserve(ctx, prod, &musterv1.ReserveAddressRequest{Ip: "10.0.0.2"})
	f.refuses(taken, "a Service of another cluster")
	seen := fmt.Sprint(pools, taken, f.create("prod/a/asks", `'requested': ['10.0.0.2']`).answer,
		f.create("prod/a/has", `'current': ['10.0.0.1']`).answer, f.list(prod, ""), f.list(prod, `'q': 'secret'`))
	if strings.Contains(seen, "secret") || strings.Contains(seen, "private") || len(f.list(prod, "")) != 1 {
		t.Errorf("the token sees %s", seen)
	}

	_, err = f.Release(ctx, prod, &musterv1.ReleaseAddressRequest{Ref: "10.0.0.2", Force: true})
	f.refuses(err, "is neither allocated nor reserved")
	_, err = f.ReleaseCluster(ctx, prod, &musterv1.ReleaseClusterAddressesRequest{Cluster: "secret"})
	f.refuses(err, "is confined to the cluster prod")
	_, err = f.Pause(ctx, prod, &musterv1.PauseAddressPoolRequest{Ref: "lan"})
	f.refuses(err, "other clusters share the address pool")
	_, err = f.Release(ctx, prod, &musterv1.ReleaseAddressRequest{Ref: "10.0.0.1"})
	f.must(err)
	f.ledgerIs("10.0.0.1 ALLOCATED secret secret/one", "10.0.0.2 ALLOCATED secret secret/two")

	_, err = f.Assign(ctx, auth.Caller{Name: "any", Grants: auth.Grants{{Role: auth.CCM}}}, &musterv1.AssignAddressesRequest{Cluster: "prod"})
	f.refuses(err, "is not confined to a cluster")
}

func TestAPreviewNamesNoPoolThatIsClosedToTheCluster(t *testing.T) {
	f := withPool(t, nine)
	f.must(f.put("private", `'ranges': ['10.0.1.1-10.0.1.9']`))
	f.create("prod/a/earlier", `'pool': 'private'`).delete()
	f.must(f.put("private", `'ranges': ['10.0.1.1-10.0.1.9'], 'clusters': ['secret']`))
	req := new(musterv1.PreviewAddressesRequest)
	for name, fields := range map[string]string{
		"has": `'current': ['10.0.1.1']`, "asks": `'requested': ['10.0.1.2']`, "earlier": `'announcersPool': 'other'`,
		"disagrees": `'requested': ['10.0.1.3'], 'pool': 'lan'`, "second-family": dualStack + `, 'current': ['10.0.1.4']`,
	} {
		req.Services = append(req.Services, f.define("prod/a/"+name, fields).ServiceFacts)
	}
	resp, err := f.Preview(ctx, auth.Caller{Name: "ops", Grants: auth.Grants{{Role: auth.Viewer, Cluster: "prod"}}, Clusters: auth.Only("prod")}, req)
	f.must(err)
	if seen := fmt.Sprint(resp); len(resp.Assignments) != 5 || strings.Contains(seen, "private") {
		t.Errorf("the token sees %s", seen)
	}
}
