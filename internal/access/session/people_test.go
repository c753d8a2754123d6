package session

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/muster-ccm/muster/internal/access/oidc"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store/bolt"
)

func TestPeoplesSessionsAndCodesEndAndAreBounded(t *testing.T) {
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
	l, err := ledger.Open(ctx, st, slog.New(slog.DiscardHandler), append(Schemas, changelog.Schemas...)...)
	must(err)
	defer l.Close()
	s := Sessions{Ledger: l, Now: func() time.Time { return now }}
	alice := oidc.SignIn{Identity: oidc.Identity{Name: "corp:alice"}}
	newCode := func() *musterv1.LoginRequest {
		code, err := s.NewCode(ctx, alice, oauth2.S256ChallengeFromVerifier("v"))
		must(err)
		return &musterv1.LoginRequest{Code: code, Verifier: "v"}
	}
	works := func(secret string, after time.Duration) bool {
		_, err := CheckPerson(l.Latest(), s.OIDC.Config(), token.HashOf(secret), now.Add(after))
		return err == nil
	}

	late := newCode()
	if works(late.Code, 0) {
		t.Error("a code works as a session")
	}
	now = now.Add(codeLife)
	if _, _, err := s.Login(ctx, late, ""); err == nil {
		t.Error("an old code works")
	}
	first, caller, err := s.Login(ctx, newCode(), "")
	must(err)
	if !caller.ExpireTime.Equal(now.Add(unconfirmedLife)) {
		t.Errorf("a session without a refresh token is said to last until %v", caller.ExpireTime)
	}
	if !works(first.Secret, unconfirmedLife-time.Second) || works(first.Secret, unconfirmedLife) {
		t.Error("a session that no provider confirms does not last an hour")
	}
	if token.Redact(first.Secret) != "[secret]"+secretSuffix {
		t.Errorf("its secret is redacted to %s", token.Redact(first.Secret))
	}
	if confirmed := (person{Start: now, Confirmed: now.Add(Life)}); !confirmed.end().Equal(now.Add(Life)) {
		t.Errorf("a confirmed session lasts until %v", confirmed.end())
	}

	cookie, _, err := s.SignIn(ctx, alice, "")
	must(err)
	must(s.End(ctx, cookie, ""))
	must(s.checkDue(ctx))
	if left := people.In(l.Latest()).Len(); left != 1 {
		t.Errorf("%d are stored after signing out, and after a code's end", left)
	}
	for range maxPerPerson {
		now = now.Add(time.Second)
		_, _, err := s.SignIn(ctx, alice, "")
		must(err)
	}
	if works(first.Secret, 0) || people.In(l.Latest()).Len() != maxPerPerson {
		t.Errorf("%d sessions are stored, or the oldest still works", people.In(l.Latest()).Len())
	}
}
