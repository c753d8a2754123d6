package main

import (
	"fmt"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// With ten times the records, a rate should stay about the same, and a duration should grow at most linearly. Both
// targets leave a margin for noise and for CPU cache effects.
var (
	aboutTheSame = atLeast(0.75)
	linear       = atMost(12.5)
)

// scale compares a daemon that has 100,000 records with one that has 10,000.
func (b *bench) scale() {
	const peer = "at 10,000"
	medians := func(work string, measure func(i int) measurement) {
		var took [2][]float64
		for round := range 6 {
			took[round%2] = append(took[round%2], measure(round%2).value)
		}
		b.compare(work+" at 100,000 records", measurement{percentile(took[0], 50), " s"},
			peer, measurement{percentile(took[1], 50), " s"}, linear)
	}
	var pair [2]*inventory
	medians("Import", func(i int) measurement {
		if pair[i] != nil {
			pair[i].Kill()
		}
		pair[i] = b.newInventory()
		return pair[i].fill([]int{largeFleet, smallFleet}[i])
	})
	big, little := pair[0], pair[1]
	imported, peak := memory(big.Process)
	b.addValue("Daemon's memory, at the peak of that import", peak)
	b.addWithTarget("Daemon's memory, after it", imported, atMost(500))

	both := func(work string, do func(*inventory)) {
		medians(work, func(i int) measurement { return timed(func() { do(pair[i]) }) })
	}
	both("Start-up", func(inv *inventory) {
		inv.Kill()
		check(inv.Start(b.ctx))
	})
	resting, _ := memory(big.Process)
	b.addValue("Daemon's memory, after start-up", resting)
	both("Export", func(inv *inventory) {
		lines := strings.Count(inv.muster("", "export", "-o", "csv"), "\n")
		if lines != 1+inv.size {
			check(fmt.Errorf("the export has %d lines", lines))
		}
	})
	both("Full list", (*inventory).listAll)

	rates := measureRates(callers, big.resolver(), little.resolver())
	b.compare("Lookups at 100,000 records", rates[0], peer, rates[1], aboutTheSame)
	rates = measureRates(1, big.change, little.change)
	b.compare("Single writes at 100,000 records", rates[0], peer, rates[1], aboutTheSame)
	_, peak = memory(big.Process)
	b.addWithTarget("Daemon's memory, at the peak of all those", peak, atMost(500))
}

func (inv *inventory) change(n int) error {
	return inv.setZone(nameOf(scatter(n, inv.size)), fmt.Sprint("z", n))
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
