package tables

import (
	"testing"

	"github.com/muster-ccm/muster/store"
)

func TestTheMigrationsLeadToTheCurrentFormat(t *testing.T) {
	format := uint64(1)
	for _, m := range Migrations {
		format++
		if m.To != format {
			t.Errorf("got the migration to format %d, want the one to format %d", m.To, format)
		}
	}
	if format != store.Format {
		t.Errorf("the list ends at format %d", format)
	}
}
