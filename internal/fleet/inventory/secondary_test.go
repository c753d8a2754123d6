package inventory

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"weak"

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
					var want []*Record
					for e := range ix.Unsorted() {
						if r := e.Record(); record.Has(r.Instance, id) && among.Has(r) {
							want = append(want, r)
						}
					}
					if got := slices.Collect(ix.Find(id, among)); !slices.Equal(got, want) {
						t.Fatalf("snapshot %d finds %v by %v in %v, want %v", step, got, id, among.scope, want)
					}
				}
			}
		}
	})
}

// The rules compare records with ==, and use them as keys.
func TestARecordStaysTheSameForAsLongAsItIsHeld(t *testing.T) {
	ix := newIndex()
	op, _ := (&Record{seq: 1, Instance: &musterv1.Instance{Id: "a", Name: "n1", State: record.Active}}).encode()
	if err := ix.Apply(op.Key, op.Value); err != nil {
		t.Fatal(err)
	}
	clear(op.Value) // as when bbolt uses its page again
	held := ix.at(1)
	runtime.GC()
	if found := ix.Fork().(*Index).First(record.ByName.Of("n1"), All); found != held {
		t.Errorf("a later snapshot has %v, which is not the record that is held", found)
	}
	dropped := weak.Make(held)
	runtime.GC()
	if dropped.Value() != nil || ix.at(1).Name != "n1" {
		t.Errorf("the index keeps %v decoded, and decodes %v", dropped.Value(), ix.at(1))
	}
}

func TestASearchInOneClusterSkipsTheOthers(t *testing.T) {
	ix := newIndex().scratch(0)
	for i := range 1000 {
		ix.replace(nil, Edit{Next: &musterv1.Instance{Name: fmt.Sprint("site", i), Cluster: fmt.Sprint("c", i), Aliases: []string{"cp-1"}}}.record(uint64(i+1)))
	}
	hash, in, visited := hashOf(record.ByAlias.Of("cp-1")), UsableBy("c500").scope, 0
	for seq := ix.secondary.after(hash, in, 0); seq != 0; seq = ix.secondary.after(hash, in, seq) {
		visited++
	}
	if visited != 2 { // the first holder, and the cluster's own
		t.Errorf("the search looked at %d records", visited)
	}
}
