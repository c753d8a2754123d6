package changelog

import (
	"log/slog"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// narrow makes a large change take several commits to delete.
type narrow struct{ store.Store }

func (narrow) Limits() store.Limits { return store.Limits{Ops: 2} }

type fixture struct {
	*testing.T
	store  store.Store
	ledger *ledger.Ledger
}

func open(t *testing.T, manual, automatic usage) *fixture {
	oldManual, oldAutomatic := manualLimit, automaticLimit
	manualLimit, automaticLimit = manual, automatic
	st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	must(t, err)
	f := &fixture{T: t, store: narrow{st}}
	f.load()
	t.Cleanup(func() {
		manualLimit, automaticLimit = oldManual, oldAutomatic
		f.ledger.Close()
		st.Close()
	})
	return f
}

func (f *fixture) load() {
	var err error
	f.ledger, err = ledger.Open(f.Context(), f.store, slog.New(slog.DiscardHandler), Schema)
	must(f.T, err)
}

// write adds an item to each change. Ids that begin with "auto" are automatic.
func (f *fixture) write(ids string, bytes int) {
	for id := range strings.FieldsSeq(ids) {
		caller := auth.Caller{ChangeID: id, Automatic: strings.HasPrefix(id, "auto")}
		_, err := Apply(f.Context(), f.ledger, caller, false, func(tx *Tx) (any, error) {
			tx.Log(&musterv1.ChangeItem{Id: strings.Repeat("x", bytes)})
			return nil, nil
		})
		must(f.T, err)
	}
}

// trimsTo checks the ids that stay, in memory and in the store.
func (f *fixture) trimsTo(now time.Time, want string) {
	f.Helper()
	must(f.T, Trim(f.Context(), f.ledger, now))
	for range 2 {
		var ids []string
		for e := range Of(f.ledger.Latest()).NewestFirst(math.MaxUint64) {
			ids = append(ids, e.ID)
		}
		if got := strings.Join(ids, " "); got != want || Of(f.ledger.Latest()).entries.Len() != len(ids) {
			f.Fatalf("the log has %q, or a part of another change; want %q", got, want)
		}
		f.ledger.Close()
		f.load()
	}
}

func TestAutomaticChangesDoNotPushOutThoseOfPeople(t *testing.T) {
	f := open(t, usage{changes: 2, bytes: 1 << 20}, usage{changes: 2, bytes: 1 << 20})
	f.write("a a a a a b auto1 auto2 auto3 auto4", 0)
	f.trimsTo(time.Now(), "auto4 auto3 b a")
	f.write("c", 0)
	f.trimsTo(time.Now(), "c auto4 auto3 b")
}

func TestTheLogIsBoundedBySizeAndAge(t *testing.T) {
	f := open(t, usage{changes: 100, bytes: 2500}, usage{changes: 100, bytes: 2500})
	f.write("a b c", 1000)
	f.trimsTo(time.Now(), "c b")
	f.write("huge", 9000)
	f.write("auto1 auto2", 0)
	f.trimsTo(time.Now(), "auto2 auto1 huge") // the newest can be undone, however large it is
	f.trimsTo(time.Now().Add(MaxAge+time.Hour), "auto2")
}
