package tables

import (
	"github.com/muster-ccm/muster/internal/fleet/seed"
	"github.com/muster-ccm/muster/internal/fleet/source"
	"github.com/muster-ccm/muster/internal/state/migrate"
)

// Migrations lead from format 1 to store.Format.
var Migrations = migrate.List{
	// In format 2, the head in etcd names its parent.
	{To: 2, Steps: []migrate.Step{seed.AssumeEveryRow}},
	{To: 3, Steps: []migrate.Step{
		seed.DropDigests,
		source.RememberFields,
	}},
}
