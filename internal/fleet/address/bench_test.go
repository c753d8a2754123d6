package address_test

import (
	"fmt"
	"net/netip"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// fill stores a run of addresses as prod's, or as ones that it released long ago.
func (f *fixture) fill(first string, count int, areReleased bool) {
	var ops []store.Op
	for ip := netip.MustParseAddr(first); len(ops) < count; ip = ip.Next() {
		use := &stored.Use{Cluster: "prod", ClusterUid: "uid-of-prod", Service: fmt.Sprintf("old/s%x", ip.AsSlice())}
		row := &stored.Address{Uses: []*stored.Use{use}, SinceTime: timestamppb.New(f.now.AddDate(0, 0, -1))}
		if areReleased {
			row.Uses, row.Last = nil, use
		}
		value, err := proto.Marshal(row)
		f.must(err)
		ops = append(ops, store.Op{Bucket: "addresses", Key: ip.String(), Value: value})
	}
	f.must(f.Ledger.Write(ctx, func(*ledger.Snapshot) ([]store.Op, error) { return ops, nil }))
}

// addPools makes pools of eight addresses, whose names come before lan.
func (f *fixture) addPools(count int, fields string, areFull bool) {
	for i := range count {
		prefix := fmt.Sprintf("172.%d.%d.", 16+i/256, i%256)
		f.must(f.put(fmt.Sprint("a", i), fmt.Sprintf(`'ranges': ['%s1-%[1]s8']%s`, prefix, fields)))
		if areFull {
			f.fill(prefix+"1", 8, false)
		}
	}
}

// Each allocation includes its commit to a file. Run it with -benchtime 300x, so that no pool runs out.
func BenchmarkAllocation(b *testing.B) {
	const large, tight = `'ranges': ['10.0.0.0/8']`, `'ranges': ['10.0.0.0-10.0.153.255']` // 39,424 addresses
	for _, c := range []struct {
		name, pool string
		setUp      func(*fixture)
	}{
		{"empty", large, func(*fixture) {}},
		{"39000 addresses", large, func(f *fixture) { f.fill("10.0.0.1", 39_000, false) }},
		{"39000 addresses under maxPerCluster", large + `, 'maxPerCluster': 40000`, func(f *fixture) { f.fill("10.0.0.1", 39_000, false) }},
		{"39000 addresses in a nearly full pool", tight, func(f *fixture) { f.fill("10.0.0.0", 39_000, false) }},
		{"only released addresses", tight, func(f *fixture) { f.fill("10.0.0.0", 39_424, true) }},
		{"800 pools of other clusters", large, func(f *fixture) { f.addPools(800, `, 'clusters': ['edge']`, false) }},
		{"800 pools with room", large, func(f *fixture) { f.addPools(800, "", false) }},
		{"800 full pools", large, func(f *fixture) { f.addPools(800, "", true) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			f := withPool(b, c.pool)
			c.setUp(f)
			version := f.poolsVersion("prod")
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if answer := f.define(fmt.Sprint("prod/new/s", i), "").call(false, version); len(answer.Addresses) != 1 {
					b.Fatal(answer)
				}
			}
		})
	}
}
