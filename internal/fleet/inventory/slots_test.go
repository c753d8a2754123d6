package inventory

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAForkChangesNoEarlierSlotsAndKnowsHowItDiffers(t *testing.T) {
	seqs := []uint64{1, 2, chunkSize - 1, chunkSize, chunkSize + 1, 3 * chunkSize}
	rapid.Check(t, func(t *rapid.T) {
		forks, models := []*slots{new(slots)}, []map[uint64]*Entry{{}}
		for range 8 {
			parent := rapid.IntRange(0, len(forks)-1).Draw(t, "parent")
			fork, model := forks[parent].fork(), maps.Clone(models[parent])
			for _, seq := range rapid.SliceOfN(rapid.SampledFrom(seqs), 0, 3).Draw(t, "seqs") {
				model[seq] = new(Entry)
				if rapid.Bool().Draw(t, "delete") {
					delete(model, seq)
				}
				fork.set(seq, model[seq])
			}
			forks, models = append(forks, &fork), append(models, model)
		}
		for i, fork := range forks {
			if last := slices.Max(slices.AppendSeq([]uint64{0}, maps.Keys(models[i]))); fork.last != last {
				t.Fatalf("fork %d ends at %d, want %d", i, fork.last, last)
			}
			for j, other := range forks {
				want := slices.DeleteFunc(slices.Clone(seqs), func(seq uint64) bool { return models[i][seq] == models[j][seq] })
				if got := slices.Collect(fork.differences(other)); !slices.Equal(got, want) {
					t.Fatalf("forks %d and %d differ at %v, want %v", i, j, got, want)
				}
			}
		}
	})
}
