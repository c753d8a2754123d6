package imports

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A memoryBudget keeps a large import from getting the daemon killed. Its figures were measured under a limit of 1 GiB, with
// plain records, full ones, and ones with hundreds of labels.
type memoryBudget struct {
	// limit is Go's limit on memory, which follows the cgroup's. The heap's own overhead needs a fifth of it.
	limit int64
	// inUse is the live heap before the import, and forRows is what its rows will take if they are all new.
	inUse, forRows int64
	// hasBegun is false for a small import, which is never refused.
	hasSource, hasBegun bool
}

func newMemoryBudget(hasSource bool) *memoryBudget {
	return &memoryBudget{limit: debug.SetMemoryLimit(-1), hasSource: hasSource}
}

// begin is called when it is the import's turn.
func (b *memoryBudget) begin() {
	b.hasBegun = true
	if b.limit < math.MaxInt64 {
		runtime.GC() // or the figure may be from the peak of the last import
		b.inUse = liveHeap()
	}
}

func liveHeap() int64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return int64(live[0].Value.Uint64())
}

// add counts a part of the import. With a source, each record also remembers the names of its fields and keys.
func (b *memoryBudget) add(records []*musterv1.Instance, bytes int) {
	perRow, perItem := 1600, 65
	if b.hasSource {
		perRow, perItem = 2100, 100
	}
	for _, in := range records {
		items := len(in.GetLabels()) + len(in.GetVariables()) + len(in.GetTaints()) + len(in.GetAddresses()) +
			len(in.GetAliases()) + len(in.GetHardware().GetMacs())
		b.forRows += int64(perRow + items*perItem)
	}
	const copiesOfBytes = 4
	b.forRows += int64(copiesOfBytes * bytes)
}

// checkRows refuses an import while it arrives.
func (b *memoryBudget) checkRows() error { return b.check(b.inUse+b.forRows, 0.8) }

// checkPlan refuses it while it is planned, since only then is it known how many records its rows change. The rest of the
// work takes a little more.
func (b *memoryBudget) checkPlan() error { return b.check(liveHeap(), 0.68) }

func (b *memoryBudget) check(bytes int64, shareOfLimit float64) error {
	if !b.hasBegun || float64(bytes) <= shareOfLimit*float64(b.limit) {
		return nil
	}
	return refusal.New(refusal.Invalid, "this import needs more than the %d MiB of memory that the daemon may use; "+
		"nothing was written, so split the import, or give the daemon more memory", b.limit>>20)
}
