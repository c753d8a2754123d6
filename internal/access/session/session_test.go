package session

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store/bolt"
)

func TestLinksAndSessionsEndAndAreBounded(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, now := t.Context(), time.Now()
	st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	must(err)
	defer st.Close()
	l, err := ledger.Open(ctx, st, slog.New(slog.DiscardHandler), append(token.Schemas, Schemas...)...)
	must(err)
	defer l.Close()
	s := Sessions{Ledger: l, Now: func() time.Time { return now }}

	code, err := s.NewLink(ctx, token.HashOf("a"))
	must(err)
	first, err := s.Start(ctx, token.HashOf("a"))
	must(err)
	now = now.Add(LinkLife)
	if _, err := s.Redeem(ctx, code); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("an old link: %v", err)
	}
	for at, works := range map[time.Time]bool{now: true, now.Add(Life): false} {
		if _, err := Check(l.Latest(), first, at); (err == nil) != works {
			t.Errorf("after %v: %v", at.Sub(now), err)
		}
	}
	for range maxPerSecret {
		_, err := s.Start(ctx, token.HashOf("a"))
		must(err)
	}
	if _, err := Check(l.Latest(), first, now); err == nil || entries.In(l.Latest()).Len() != maxPerSecret {
		t.Errorf("%d entries are stored, and the oldest gives %v", entries.In(l.Latest()).Len(), err)
	}
}
