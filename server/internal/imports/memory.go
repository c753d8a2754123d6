package imports

import (
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
)

// What the daemon cannot free at the peak of an import, as measured with plain, full and very large records.
const (
	idleBytes = 48 << 20
	// A record that is at rest takes its stored bytes, and its share of the indexes.
	bytesPerRecord = 350
	// A row takes a fixed part, and several copies of its own bytes.
	bytesPerRow, copiesOfRow = 2200, 5
	// A row that finds a record also takes both versions of that, decoded.
	bytesPerUpdate, copiesOfRecord = 2000, 5
)

// checkFits refuses an import that might get the daemon killed. limit is Go's limit on memory, which follows the cgroup's.
func checkFits(rows, bytes int, records *inventory.Index, limit int64) error {
	count, stored := records.Size()
	needed := idleBytes + count*bytesPerRecord + stored + rows*bytesPerRow + bytes*copiesOfRow
	if count > 0 {
		needed += min(rows, count) * (bytesPerUpdate + stored/count*copiesOfRecord)
	}
	if rows <= LargeRows && bytes <= LargeBytes || int64(needed) <= limit {
		return nil
	}
	return refusal.New(refusal.Invalid, "the first %d records of this import already need more than the %d MiB of memory that "+
		"the daemon may use; nothing was written, so split the import, or give the daemon more memory", rows, limit>>20)
}
