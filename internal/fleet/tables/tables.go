// Package tables lists what a daemon keeps in memory, and the migrations of what it has stored.
package tables

import (
	"errors"
	"slices"

	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/access/signed"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/roll"
	"github.com/muster-ccm/muster/internal/fleet/seed"
	"github.com/muster-ccm/muster/internal/fleet/source"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/migrate"
	"github.com/muster-ccm/muster/internal/state/table"
	"github.com/muster-ccm/muster/store"
)

// All is what to open a ledger with.
var All = slices.Concat([]ledger.Schema{
	unfinished(backup.Restoring, "a restore into this store has not finished; run muster restore again"),
	unfinished(migrate.Bucket, "the migration of this store has not finished; start a daemon to complete it"),
	inventory.Schema, inventory.FormerBoards.Schema(), pki.Schema, profile.Table.Schema(), subnet.Table.Schema(), seed.Schema,
	signed.Schema, source.Schema, backup.Schema, power.Schema, table.Origins.Schema(),
}, changelog.Schemas, token.Schemas, session.Schemas, nodes.Schemas, install.Schemas, pool.Schemas, address.Schemas, roll.Schemas)

// unfinished is the schema of a bucket in which any entry means that the store must not be served.
func unfinished(bucket store.Bucket, message string) ledger.Schema {
	return ledger.Schema{Bucket: bucket, New: func() ledger.Table { return refusing(message) }}
}

type refusing string

func (r refusing) Fork() ledger.Table { return r }

func (r refusing) Apply(string, []byte) error { return errors.New(string(r)) }

// Migrations lead from format 1 to store.Format.
var Migrations = migrate.List{
	// In format 2, the head in etcd names its parent.
	{To: 2, Steps: []migrate.Step{seed.AssumeEveryRow}},
	{To: 3, Steps: []migrate.Step{
		seed.DropDigests,
		source.RememberFields,
		inventory.MergeHistoryAndChanges,
		token.FindMakers,
	}},
}
