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

const hugeFleet = 1_000_000

// scale compares a daemon that has 100,000 records with one that has 10,000.
func (b *bench) scale() {
	var big, little *inventory
	var large, small series
	for round := range slowRounds {
		if round > 0 {
			big.Kill()
			little.Kill()
		}
		big, little = b.newInventory(), b.newInventory()
		large.add(big.fill(largeFleet))
		small.add(little.fill(smallFleet))
	}
	b.compareRounds("Import at 100,000 records", large, "at 10,000", small, linear)
	both := func(work string, do func(*inventory)) {
		var ours, theirs series
		for range slowRounds {
			ours.add(timed(func() { do(big) }))
			theirs.add(timed(func() { do(little) }))
		}
		b.compareRounds(work+" at 100,000 records", ours, "at 10,000", theirs, linear)
	}
	both("Start-up", (*inventory).restart)
	both("Export", (*inventory).exportAll)
	both("Full list", (*inventory).listAll)
	b.compareCalls("100,000", big, little)
	_, peak := memory(big.Process)
	b.addWithTarget("Daemon's memory, at the peak of all those", peak, atMost(500))
}

// million compares a daemon that has started with 1,000,000 records with one that has 10,000.
func (b *bench) million() {
	big, little := b.newInventory(), b.newInventory()
	for big.size < hugeFleet {
		big.fill(largeFleet)
	}
	little.fill(smallFleet)
	b.addValue("Start-up at 1,000,000 records", timed(big.restart))
	resting, _ := memory(big.Process)
	b.addValue("Daemon's memory, after that start-up", resting)
	b.compareCalls("1,000,000", big, little)
	_, peak := memory(big.Process)
	b.addWithTarget("Daemon's memory, at the peak of those", peak, atMost(1300))
}

func (b *bench) compareCalls(size string, big, little *inventory) {
	rates := measureRates(callers, big.resolver(), little.resolver())
	b.compareRounds("Lookups at "+size+" records", rates[0], "at 10,000", rates[1], aboutTheSame)
	rates = measureRates(1, big.change, little.change)
	b.compareRounds("Single writes at "+size+" records", rates[0], "at 10,000", rates[1], aboutTheSame)
}

func (inv *inventory) restart() {
	inv.Kill()
	check(inv.Start(inv.ctx))
}

func (inv *inventory) exportAll() {
	lines := strings.Count(inv.muster("", "export", "-o", "csv"), "\n")
	if lines != 1+inv.size {
		check(fmt.Errorf("the export has %d lines", lines))
	}
}

func (inv *inventory) change(n int) error {
	return inv.setZone(nameOf(scatter(n, inv.size)), fmt.Sprint("z", n))
}

func (inv *inventory) listAll() {
	if count := inv.count(""); count != inv.size {
		check(fmt.Errorf("the list has %d records", count))
	}
}

// count lists the records that match a label selector.
func (inv *inventory) count(selector string) (count int) {
	req := &musterv1.ListInstancesRequest{LabelSelector: selector}
	for more := true; more; more = req.PageToken != "" {
		page := must(inv.ListInstances(inv.ctx, req))
		count, req.PageToken = count+len(page.Instances), page.NextPageToken
	}
	return count
}
