package tables

import "github.com/muster-ccm/muster/internal/state/migrate"

// Migrations lead from format 1 to store.Format.
var Migrations = migrate.List{
	// In format 2, the head in etcd names its parent. No entry changes.
	{To: 2},
	{To: 3, Steps: []migrate.Step{}},
}
