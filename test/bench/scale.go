package main

import (
	"fmt"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// What "about the same" and "no faster than the record count" allow, for noise and for memory's caches.
var (
	aboutTheSame = atLeast(0.75)
	linear       = atMost(12.5)
)

// scale sets a daemon with 100,000 records beside one with 10,000.
func (b *bench) scale() {
	const peer = "at 10,000"
	medians := func(work string, measure func(i int) figure) {
		var took [2][]float64
		for turn := range 6 {
			took[turn%2] = append(took[turn%2], measure(turn%2).value)
		}
		b.compare(work+" at 100,000 records", figure{percentile(took[0], 50), " s"}, peer, figure{percentile(took[1], 50), " s"}, linear)
	}
	var pair [2]*inventory
	medians("Import", func(i int) figure {
		if pair[i] != nil {
			pair[i].Kill()
		}
		pair[i] = b.newInventory()
		return pair[i].fill([]int{large, small}[i])
	})
	big, little := pair[0], pair[1]
	imported, peak := memory(big.Process)
	b.note("Daemon's memory, at the peak of that import", peak)
	b.bound("Daemon's memory, after it", imported, atMost(500))

	both := func(work string, do func(*inventory)) {
		medians(work, func(i int) figure { return timed(func() { do(pair[i]) }) })
	}
	both("Start-up", func(inv *inventory) {
		inv.Kill()
		check(inv.Start(b.ctx))
	})
	resting, _ := memory(big.Process)
	b.note("Daemon's memory, after start-up", resting)
	both("Export", func(inv *inventory) {
		if lines := strings.Count(inv.muster("", "export", "-o", "csv"), "\n"); lines != 1+inv.size {
			check(fmt.Errorf("the export has %d lines", lines))
		}
	})
	both("Full list", (*inventory).listAll)

	rates := race(callers, big.resolver(), little.resolver())
	b.compare("Lookups at 100,000 records", rates[0], peer, rates[1], aboutTheSame)
	rates = race(1, big.change, little.change)
	b.compare("Single writes at 100,000 records", rates[0], peer, rates[1], aboutTheSame)
	_, peak = memory(big.Process)
	b.bound("Daemon's memory, at the peak of all those", peak, atMost(500))
}

func (inv *inventory) change(n int) error {
	return inv.rezone(nameOf(scatter(n, inv.size)), fmt.Sprint("z", n))
}

func (inv *inventory) listAll() {
	req, count := new(musterv1.ListInstancesRequest), 0
	for more := true; more; more = req.PageToken != "" {
		page := must(inv.ListInstances(inv.ctx, req))
		count, req.PageToken = count+len(page.Instances), page.NextPageToken
	}
	if count != inv.size {
		check(fmt.Errorf("the list has %d records", count))
	}
}
