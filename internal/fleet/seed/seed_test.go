package seed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

// schemas stands in for tables.All, which imports this package.
var schemas = slices.Concat(address.Schemas, token.Schemas, nodes.Schemas, install.Schemas, changelog.Schemas, []ledger.Schema{
	Schema, inventory.Schema, inventory.FormerBoards.Schema(), profile.Table.Schema(), subnet.Table.Schema(),
})

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failure[T any](_ T, err error) error { return err }

func TestAPurgedMachineStaysGone(t *testing.T) {
	row := func(name, zone string) *musterv1.ImportRow {
		return &musterv1.ImportRow{Instance: &musterv1.Instance{Name: name, Zone: zone}}
	}
	comment := &musterv1.ImportRow{Instance: &musterv1.Instance{Name: "# comment"}, Filtered: true}
	for name, rows := range map[string][]*musterv1.ImportRow{
		"after a row that is left out": {comment, row("n1", ""), row("gone", "")},
		"after an invalid row":         {comment, row("a b", ""), row("gone", "")},
		"if it has two rows":           {row("gone", "a"), row("GONE", "b")},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, log, caller := t.Context(), slog.New(slog.DiscardHandler), auth.Caller{}
			st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
			must(t, err)
			defer st.Close()
			l, err := ledger.Open(ctx, st, log, schemas...)
			must(t, err)
			defer l.Close()
			inv, edits := inventory.New(l), edit.Service{Ledger: l, Now: time.Now}
			plant := func() error {
				return Inventory(ctx, l, func(context.Context) ([]*musterv1.ImportRow, error) { return rows, nil }, log)
			}

			must(t, errors.Join(
				failure(edits.Create(ctx, caller, &musterv1.CreateInstanceRequest{Instance: &musterv1.Instance{Name: "first"}})),
				plant(),
				failure(edits.Retire(ctx, caller, &musterv1.RetireInstanceRequest{Ref: "gone"})),
				failure(edits.Purge(ctx, caller, &musterv1.PurgeInstanceRequest{Ref: "gone"})),
				plant(), plant(),
			))
			if in, err := inv.Get(ctx, caller, &musterv1.GetInstanceRequest{Ref: "gone"}); err == nil {
				t.Errorf("it came back: %v", in)
			}
		})
	}
}

func TestASeedCostsTheSameForEachEntryHoweverManyThereAre(t *testing.T) {
	bytesPerEntry := func(count int) uint64 {
		ctx, log := t.Context(), slog.New(slog.DiscardHandler)
		st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
		must(t, err)
		defer st.Close()
		l, err := ledger.Open(ctx, withoutDisk{st}, log, schemas...)
		must(t, err)
		defer l.Close()
		var tokens []*musterv1.Token
		var rows []*musterv1.ImportRow
		for i := range count {
			name := fmt.Sprint("n", i)
			tokens = append(tokens, &musterv1.Token{Name: name, Role: "viewer", Secret: "muster_" + rand.Text()})
			rows = append(rows, &musterv1.ImportRow{Instance: &musterv1.Instance{Name: name}})
		}

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(t, Tokens(ctx, l, tokens, log))
		must(t, Inventory(ctx, l, func(context.Context) ([]*musterv1.ImportRow, error) { return rows, nil }, log))
		runtime.ReadMemStats(&after)
		if commits := l.Latest().Head.Revision; commits > uint64(count)+2 {
			t.Errorf("%d tokens and rows took %d commits", count, commits)
		}
		return (after.TotalAlloc - before.TotalAlloc) / uint64(count)
	}
	if few, many := bytesPerEntry(400), bytesPerEntry(4000); many > 2*few {
		t.Errorf("an entry takes %d bytes among 400, and %d among 4,000", few, many)
	}
}

// withoutDisk discards commits, so that thousands of them are quick.
type withoutDisk struct{ store.Store }

func (withoutDisk) Commit(_ context.Context, base store.Head, _ []store.Op) (store.Head, error) {
	return base.Next(), nil
}

func (withoutDisk) Since(context.Context, store.Head) ([]store.Commit, error) { return nil, nil }
