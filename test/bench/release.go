package main

import (
	"slices"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const lastRelease = "035c9b6"

// notSlower bounds this tree's time, divided by the last release's. It leaves a margin for noise.
var notSlower = atMost(1.1)

// releasedInventory starts a daemon of the last release, which also gets that release's CLI.
func (b *bench) releasedInventory() *inventory {
	daemon := b.NewDaemon()
	daemon.Program = must(rig.BuildRelease(lastRelease)).Muster
	return b.startInventory(daemon)
}

// A pair has the rounds of this tree, and then those of the last release.
type pair [2]series

func (r *report) compareWithRelease(work string, p pair, t target) {
	r.compareRounds(work, p[0], lastRelease, p[1], t)
}

// largeImport compares an import of 100,000 rows with the last release's. The stores of the last round then serve to
// compare start-up, and the search for a MAC.
//
// Each round gets a new daemon, while another user changes a record every 5 ms. Start-up runs until /readyz answers,
// which is also when memory is read.
func (b *bench) largeImport() {
	table := machineTable(0, largeFleet)
	var both [2]*inventory
	var took, peak, longestWait pair
	for range slowRounds {
		for i, start := range []func() *inventory{func() *inventory { return b.newInventory() }, b.releasedInventory} {
			inv := start()
			inv.muster("", "add", bystander)
			inv.size = largeFleet
			progress("Importing %d records", largeFleet)
			waits := inv.writeWhile(func() { took[i].add(inv.importExpecting("created", table)) })
			longestWait[i].add(measurement{slices.Max(waits) / 1000, " s"})
			_, highest := memory(inv.Process)
			peak[i].add(highest)
			inv.Kill()
			both[i] = inv
		}
	}
	b.compareWithRelease("Import 100,000 rows", took, atMost(0.5))
	b.compareWithRelease("The daemon's peak memory during it", peak, atMost(0.55))
	b.compareWithRelease("Another write's longest wait during it", longestWait, atMost(0.33))

	b.compareStartUps(both)
	for _, inv := range both {
		check(inv.Start(b.ctx))
	}
	b.compareLists("Find a whole MAC among 100,000", both, byMAC, atMost(0.05))
}

// compareStartUps starts two stopped daemons in turn, and leaves them stopped.
func (b *bench) compareStartUps(both [2]*inventory) {
	var took, resident pair
	for range rounds {
		for i, inv := range both {
			took[i].add(timed(func() { check(inv.Start(b.ctx)) }))
			now, _ := memory(inv.Process)
			resident[i].add(now)
			inv.Kill()
		}
	}
	b.compareWithRelease("Start-up with 100,000 records", took, atMost(0.5))
	b.compareWithRelease("The daemon's memory after it", resident, atMost(0.5))
}
