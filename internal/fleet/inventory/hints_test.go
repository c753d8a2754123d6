package inventory

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Snapshots share their hints, so later commits, and the renewals that they bring, must not show in earlier ones.
func TestEverySnapshotFindsExactlyItsOwnRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		snapshots := []*index{newIndex()}
		for step := range 150 {
			next := snapshots[step].Fork().(*index)
			r := &record{seq: rapid.Uint64Range(1, 5).Draw(t, "seq"), Instance: &musterv1.Instance{
				Name: fmt.Sprint("n", step), Aliases: []string{rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "alias")}, State: active,
			}}
			op, _ := r.encode()
			if rapid.IntRange(0, 5).Draw(t, "purge") == 0 {
				op.Value = nil
			}
			if err := next.Apply(op.Key, op.Value); err != nil {
				t.Fatal(err)
			}
			snapshots = append(snapshots, next)
		}
		for step, ix := range snapshots {
			for _, c := range []clue{{byAlias, "a"}, {byAlias, "b"}, {byName, "a"}, {byName, fmt.Sprint("n", step-3)}, {byName, fmt.Sprint("n", step)}} {
				want := slices.DeleteFunc(ix.records.Values(), func(r *record) bool { return !r.has(c) })
				if got := slices.Collect(ix.find(c.facet, c.value, nil)); !slices.Equal(got, want) {
					t.Fatalf("snapshot %d finds %v by %v, want %v", step, got, c, want)
				}
			}
		}
	})
}
