package address_test

import (
	"fmt"
	"testing"
	"time"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestAReservation(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.1-10.0.0.2'], 'hold': '0s'`)
	for range 2 {
		_, err := f.reserve(`'ip': '10.0.0.1', 'cluster': 'prod', 'note': 'control plane'`)
		f.must(err)
		_, err = f.reserve(`'pool': 'lan', 'cluster': 'prod', 'service': 'a/ingress'`)
		f.must(err)
	}
	f.ledgerIs("10.0.0.1 RESERVED prod", "10.0.0.2 RESERVED prod a/ingress")
	f.create("prod/a/asks", `'requested': ['10.0.0.1']`).is("WAITING AddressTaken", "belongs to a reservation")
	f.create("prod/a/other", "").is("WAITING AddressPoolFull", "")
	f.create("prod/a/ingress", "").has("10.0.0.2").delete()
	f.ledgerIs("10.0.0.1 RESERVED prod", "10.0.0.2 RESERVED prod a/ingress")

	f.reportProd("uid-of-prod")
	has := f.create("prod/a/has", `'current': ['10.0.0.1']`).is("CONFLICT AddressConflict", "belongs to a reservation", "10.0.0.1")
	f.must(f.release(`'ref': '10.0.0.1'`))
	has.sync().has("10.0.0.1")
	f.must(f.release(`'ref': '10.0.0.2'`))
	f.create("edge/a/other", "").has("10.0.0.2")
}

func TestABadReservationIsRefused(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.0/29'], 'clusters': ['prod']`)
	f.register(`'name': 'n1', 'addresses': [{'address': '10.0.0.1'}]`)
	f.create("prod/a/s", `'requested': ['10.0.0.2']`)
	f.pause()
	for fields, want := range map[string]string{
		``:                                     "ip: is required",
		`'ip': '10.0.0'`:                       "is not an IP address",
		`'ip': '10.0.1.1'`:                     "is in no address pool",
		`'ip': '10.0.1.1', 'pool': 'lan'`:      "is not in the address pool lan",
		`'pool': 'typo'`:                       "there is no address pool",
		`'pool': 'lan'`:                        "is paused",
		`'ip': '10.0.0.1'`:                     "belongs to the machine n1",
		`'ip': '10.0.0.2'`:                     "belongs to the Service a/s in prod",
		`'ip': '10.0.0.3', 'cluster': 'edge'`:  "is not open to edge",
		`'ip': '10.0.0.3', 'service': 'a/s'`:   "cluster: is required with service",
		`'ip': '10.0.0.3', 'service': 'alone'`: "write NAMESPACE/NAME",
		`'ip': '10.0.0.3', 'note': 'a\nb'`:     "must be one line",
	} {
		_, err := f.reserve(fields)
		f.refuses(err, want)
	}
	f.ledgerIs("10.0.0.2 ALLOCATED prod a/s")
}

func (f *fixture) releaseCluster(name string) error {
	_, err := f.ReleaseCluster(ctx, admin, &musterv1.ReleaseClusterAddressesRequest{Cluster: name})
	return err
}

func TestTheAddressesOfAReportingClusterAreNotReleased(t *testing.T) {
	f := withPool(t, one)
	f.create("prod/a/s", "")
	f.reportProd("uid-of-prod")
	f.refuses(f.release(`'ref': '10.0.0.1'`), "its cluster prod is reporting")
	f.refuses(f.releaseCluster("prod"), "has reported in the last three minutes")

	f.now = f.now.Add(365 * 24 * time.Hour)
	f.ledgerIs("10.0.0.1 ALLOCATED prod a/s") // a silent cluster may still be announcing
	f.must(f.releaseCluster("prod"))
	other := f.create("edge/a/s", "").is("WAITING AddressPoolFull", "until a hold ends")
	f.must(f.release(`'ref': '10.0.0.1', 'force': true`))
	other.sync().has("10.0.0.1")
}

func TestARebuiltClusterGetsItsAddressesBackByName(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.0/22']`)
	var before []string
	for i := range 130 { // more than fit in one commit on etcd
		before = append(before, f.create(fmt.Sprint("prod/a/s", i), "").ip())
	}
	rebuilt := func(name string) *service {
		s := f.define("prod/a/"+name, "")
		s.uid = "new"
		return s.sync()
	}
	f.reportProd("new")
	rebuilt("s0").is("WAITING ClusterRebuilt", "muster address release --cluster prod").delete()
	newcomer := rebuilt("newcomer").has("10.0.")
	if count := len(f.list(admin, `'state': 'ALLOCATED'`)); count != 131 {
		t.Errorf("%d addresses are allocated", count)
	}

	f.must(f.releaseCluster("prod"))
	if left := f.list(admin, `'state': 'ALLOCATED'`); len(left) != 1 || left[0].Ip != newcomer.ip() {
		t.Errorf("these are left: %v", left)
	}
	for i, ip := range before {
		if got := rebuilt(fmt.Sprint("s", i)).ip(); got != ip {
			t.Errorf("s%d has %s, and had %s", i, got, ip)
		}
	}
}

func TestReleasingAReservedAddressInUseEndsOnlyTheReservation(t *testing.T) {
	f := withPool(t, one+`, 'hold': '0s'`)
	_, err := f.reserve(`'ip': '10.0.0.1', 'cluster': 'prod', 'service': 'a/s'`)
	f.must(err)
	s := f.create("prod/a/s", "")
	f.reportProd(s.uid)
	f.must(f.release(`'ref': '10.0.0.1'`))
	f.ledgerIs("10.0.0.1 ALLOCATED prod a/s")
	s.delete()
	f.ledgerIs("10.0.0.1 RELEASED prod a/s")
}

func TestTwoPeopleCannotReserveOneAddress(t *testing.T) {
	f := withPool(t, nine)
	_, err := f.reserve(`'ip': '10.0.0.1', 'note': 'prod'`)
	f.must(err)
	_, err = f.reserve(`'ip': '10.0.0.1', 'note': 'edge'`)
	f.refuses(err, `already reserved, with the note "prod"`)
	_, err = f.reserve(`'pool': 'lan', 'family': 'IPV6'`)
	f.refuses(err, "has no IPv6 range")
}
