// Package tables lists what a daemon keeps in memory.
package tables

import (
	"errors"

	"github.com/muster-ccm/muster/internal/inventory"
	"github.com/muster-ccm/muster/internal/ledger"
	"github.com/muster-ccm/muster/internal/pki"
	"github.com/muster-ccm/muster/internal/profile"
	"github.com/muster-ccm/muster/internal/seed"
	"github.com/muster-ccm/muster/internal/token"
	"github.com/muster-ccm/muster/store"
)

// Restoring is a bucket that has an entry only while a restore is under way. A
// part of an inventory must not be served as if it were the whole.
const Restoring store.Bucket = "restoring"

// All is what to open a ledger with.
var All = []ledger.Schema{
	{Bucket: Restoring, New: func() ledger.Table { return unfinished{} }},
	inventory.Schema, token.Schema, pki.Schema, profile.Schema, seed.Schema,
}

type unfinished struct{}

func (unfinished) Fork() ledger.Table { return unfinished{} }

func (unfinished) Apply(string, []byte) error {
	return errors.New("a restore into this store has not finished; run muster restore again")
}
