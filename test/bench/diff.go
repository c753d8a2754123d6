package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const diffedMachines = 10_000

// diff compares a diff of unchanged machines with an export of them, and watches what it does to another user's writes.
func (b *bench) diff() {
	inv := b.newInventory()
	defer inv.Kill()
	inv.fill(diffedMachines)
	file := filepath.Join(b.Dir, "machines.yaml")
	check(os.WriteFile(file, []byte(inv.muster("", "export", "-o", "manifests")), 0o600))
	inv.muster("", "apply", "-f", file)
	// A stop stores when the tokens were last used. That commit would otherwise come during the rounds.
	check(inv.Stop())
	check(inv.Start(b.ctx))
	inv.connect()

	export := func() { inv.muster("", "export") }
	diff := func() {
		_, notes, err := inv.CLI(inv.ctx, "", "diff", "-f", file, "--prune")
		check(err)
		if want := fmt.Sprintf("%d unchanged", diffedMachines); !strings.Contains(notes, want) {
			check(fmt.Errorf("the diff does not say %q:\n%s", want, notes))
		}
	}
	var diffs, exports, manifests series
	before := inv.settledRevision()
	for range rounds {
		diffs.add(timed(diff))
		exports.add(timed(export))
		manifests.add(timed(func() { inv.muster("", "export", "-o", "manifests") }))
	}
	commits := measurement{value: inv.revision() - before}
	b.compareRounds("muster diff of 10,000 unchanged machines", diffs, "muster export", exports, atMost(2))
	b.compareRounds("The same", diffs, "muster export -o manifests", manifests, atMost(2))
	b.addWithTarget("Commits in all those rounds", commits, atMost(0))

	// An export takes the same cores, and never enters the writer.
	inv.muster("", "add", bystander)
	var duringDiff, duringExport series
	for range rounds {
		duringDiff.add(measurement{slices.Max(inv.writeWhile(diff)), " ms"})
		duringExport.add(measurement{slices.Max(inv.writeWhile(export)), " ms"})
	}
	b.compareRounds("Another user's slowest write during a diff", duringDiff, "during an export", duringExport, atMost(2))
}
