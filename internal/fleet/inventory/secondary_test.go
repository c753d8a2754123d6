package inventory

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Snapshots share their secondary index, so later commits, and the rebuilds that they cause, must not show in earlier ones.
func TestEverySnapshotFindsExactlyItsOwnRecords(t *testing.T) {
	clusters := []string{"", "x", "y"}
	rapid.Check(t, func(t *rapid.T) {
		snapshots := []*Index{newIndex()}
		for step := range 150 {
			next := snapshots[step].Fork().(*Index)
			r := &Record{seq: rapid.Uint64Range(1, 5).Draw(t, "seq"), Instance: &musterv1.Instance{
				Name:    fmt.Sprint("n", step),
				Aliases: []string{rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "alias")},
				Cluster: rapid.SampledFrom(clusters).Draw(t, "cluster"),
				State:   record.Active,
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
			for _, id := range []record.Identifier{
				record.ByAlias.Of("a"), record.ByAlias.Of("b"), record.ByName.Of("a"),
				record.ByName.Of(fmt.Sprint("n", step-3)), record.ByName.Of(fmt.Sprint("n", step)),
			} {
				for _, among := range []Selection{All, UsableBy(""), UsableBy("x")} {
					want := slices.DeleteFunc(ix.records.Values(), func(r *Record) bool { return !record.Has(r.Instance, id) || !among.Has(r) })
					if got := slices.Collect(ix.Find(id, among)); !slices.Equal(got, want) {
						t.Fatalf("snapshot %d finds %v by %v in %v, want %v", step, got, id, among.scope, want)
					}
				}
			}
		}
	})
}

func TestASearchInOneClusterSkipsTheOthers(t *testing.T) {
	ix := newIndex()
	for i := range 1000 {
		ix.replace(nil, Edit{Next: &musterv1.Instance{Name: fmt.Sprint("site", i), Cluster: fmt.Sprint("c", i), Aliases: []string{"cp-1"}}}.record(ix.nextSeq()))
	}
	hash, in, visited := hashOf(record.ByAlias.Of("cp-1")), UsableBy("c500").scope, 0
	for seq := ix.secondary.after(hash, in, 0); seq != 0; seq = ix.secondary.after(hash, in, seq) {
		visited++
	}
	if visited != 2 { // the first holder, and the cluster's own
		t.Errorf("the search looked at %d records", visited)
	}
}
