// Package fleettest runs the daemon's rules on a real bbolt file, without a server, for the tests of the packages in
// internal/fleet. Records and requests are written as JSON, with ' for ".
package fleettest

import (
	"context"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/changes"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/search"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

// Tester makes every request that names no other caller.
var Tester = auth.Caller{Name: "tester", Grants: auth.Grants{{Role: auth.Operator}}}

// PartOf returns the tester, making a part of one change.
func PartOf(changeID string) auth.Caller { return auth.Caller{Name: Tester.Name, ChangeID: changeID} }

// T is what the tests of packages testing and rapid have in common.
type T interface {
	Context() context.Context
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

// A Fleet is an inventory, and the services that work on it.
type Fleet struct {
	T      T
	Store  store.Store
	Ledger *ledger.Ledger

	Inventory *inventory.Inventory
	Search    search.Service
	Edits     edit.Service
	Changes   changes.Service
	Nodes     *nodes.Service
	Power     *power.Service
	Installs  *install.Service

	// Later is how far the services' clock is ahead.
	Later time.Duration
}

// Open returns a fleet that has these records, and is closed when the test ends.
func Open(t *testing.T, records ...string) *Fleet {
	f := OpenAt(t, filepath.Join(t.TempDir(), "db"))
	t.Cleanup(f.Close)
	for _, text := range records {
		f.Seed(text)
	}
	return f
}

// OpenAt returns the fleet in a file. The caller closes it.
func OpenAt(t T, path string) *Fleet {
	st, err := bolt.Open(path)
	Must(t, err)
	return OpenOn(t, st)
}

// OpenOn returns the fleet in a store, which it then owns. The caller closes it.
func OpenOn(t T, st store.Store) *Fleet {
	f := &Fleet{T: t, Store: st}
	f.start(st)
	return f
}

type narrow struct{ store.Store }

func (narrow) Limits() store.Limits { return store.Limits{Ops: 120, Bytes: 1 << 20} }

// OpenNarrow returns a fleet whose store takes as little in one commit as etcd does.
func OpenNarrow(t *testing.T) *Fleet {
	f := Open(t)
	f.RestartOn(narrow{f.Store})
	return f
}

// RestartOn reads everything again from f.Store, or from a wrapper of it.
func (f *Fleet) RestartOn(st store.Store) {
	f.Ledger.Close()
	f.start(st)
}

func (f *Fleet) start(st store.Store) {
	l, err := ledger.Open(context.Background(), st, slog.New(slog.DiscardHandler), tables.All...)
	Must(f.T, err)
	f.Ledger = l
	f.Inventory = inventory.New(l)
	f.Search = search.Service{Ledger: l, Now: f.Now, Pools: pool.Service{Now: f.Now}}
	f.Edits = edit.Service{Ledger: l, Now: f.Now, Search: f.Search}
	f.Changes = changes.Service{Ledger: l, Edits: f.Edits, Now: f.Now}
	f.Nodes = nodes.NewService(l, f.Now)
	f.Installs = install.NewService(l, f.Now)
	f.Nodes.Follow = f.Installs.FollowNodes
	f.Power = &power.Service{Ledger: l, Log: slog.New(slog.DiscardHandler)}
}

// Close closes the ledger and its file.
func (f *Fleet) Close() {
	f.Ledger.Close()
	Must(f.T, f.Store.Close())
}

// Now is the services' clock.
func (f *Fleet) Now() time.Time { return time.Now().Add(f.Later) }

// Revision counts the commits so far.
func (f *Fleet) Revision() uint64 { return f.Ledger.Latest().Head.Revision }
