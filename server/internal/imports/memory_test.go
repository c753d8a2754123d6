package imports

import (
	"math"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
)

func TestAnImportThatWouldNotFitInMemoryIsRefused(t *testing.T) {
	const gibibyte = 1 << 30
	empty := inventory.IndexOf(fleettest.Open(t).Ledger.Latest())
	for name, c := range map[string]struct {
		rows, bytes int
		limit       int64
		fits        bool
	}{
		"the most rows, of the usual size":  {MaxRows, 350 * MaxRows, gibibyte, true},
		"the most rows and bytes":           {MaxRows, MaxBytes, gibibyte, false},
		"the same without a limit":          {MaxRows, MaxBytes, math.MaxInt64, true},
		"a small one, under any limit":      {LargeRows, LargeBytes, 1, true},
		"a large one, under that limit too": {LargeRows + 1, 0, 1, false},
	} {
		err := checkFits(c.rows, c.bytes, empty, c.limit)
		if (err == nil) != c.fits || err != nil && !strings.Contains(err.Error(), "split the import") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
