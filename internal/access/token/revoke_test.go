package token

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

// admin returns the caller of an admin token, or a person if the name has a colon.
func admin(name string) auth.Caller {
	c := auth.Caller{Name: name, Grants: caller.Grants, Credential: "secret"}
	if issuer, _, isPerson := strings.Cut(name, ":"); isPerson {
		c.Issuer = issuer
	}
	return c
}

// issue makes tokens that are written as NAME=ROLE, and returns the last one's secret.
func (f fixture) issue(by auth.Caller, tokens ...string) (secret string) {
	f.Helper()
	for _, text := range tokens {
		name, role, _ := strings.Cut(text, "=")
		t, err := f.Create(f.Context(), by, &musterv1.CreateTokenRequest{Token: &musterv1.Token{Name: name, Role: role}})
		f.must(err)
		secret = t.Secret
	}
	return secret
}

// has checks all tokens, each written as NAME<MAKER.
func (f fixture) has(want string) {
	f.Helper()
	list, err := f.List(f.Context(), caller, nil)
	f.must(err)
	var got []string
	for _, t := range list.Tokens {
		got = append(got, t.Name+"<"+t.Maker)
	}
	if strings.Join(got, " ") != want {
		f.Errorf("the tokens are %q, want %q", got, want)
	}
}

func (f fixture) fails(err error, want string) {
	f.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		f.Errorf("got %v, want %q", err, want)
	}
}

func TestRevokingATokenEndsThoseThatItMadeUnlessTheyAreAdopted(t *testing.T) {
	type request = musterv1.RevokeTokenRequest
	const before = "admin< boot<rack leaver<admin rack<leaver shim<leaver"
	for name, c := range map[string]struct {
		by            string
		req           *request
		refusal, left string
	}{
		"unconfirmed": {"admin", &request{Ref: "leaver"}, "3 tokens that leaver made: shim (a shim's), rack (provisioner)", before},
		"a preview":   {"admin", &request{Ref: "leaver", Cascade: true, ValidateOnly: true}, "", before},
		"confirmed":   {"admin", &request{Ref: "leaver", Cascade: true}, "", "admin<"},
		"one adopted": {"admin", &request{Ref: "leaver", Cascade: true, Adopt: []string{"Shim"}}, "", "admin< shim<admin"},
		"all adopted": {"corp:ann", &request{Ref: "leaver", Adopt: []string{"shim", "rack"}}, "", "admin< boot<rack rack<corp:ann shim<corp:ann"},
		"a deep one":  {"admin", &request{Ref: "leaver", Cascade: true, Adopt: []string{"boot"}}, "", "admin< boot<admin"},
		"a typo":      {"admin", &request{Ref: "leaver", Cascade: true, Adopt: []string{"shin"}}, "not a token that would end", before},
		"by itself":   {"leaver", &request{Ref: "leaver", Cascade: true, Adopt: []string{"shim"}}, "", "admin< shim<admin"},
		"every admin": {"leaver", &request{Ref: "admin", Cascade: true}, "the last admin token; adopt leaver", before},
		"a successor": {"leaver", &request{Ref: "admin", Adopt: []string{"leaver"}}, "", "boot<rack leaver< rack<leaver shim<leaver"},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(f fixture) {
				f.issue(caller, "admin=admin")
				f.issue(admin("admin"), "leaver=admin")
				f.issue(admin("leaver"), "shim=ccm", "rack=provisioner")
				f.issue(admin("rack"), "boot=boot")
				preview, err := f.Revoke(f.Context(), caller, &request{Ref: "leaver", ValidateOnly: true})
				if !slices.Equal(preview.GetEndedTokens(), []string{"rack", "shim", "boot"}) {
					f.Errorf("the preview is %v, %v", preview, err)
				}
				_, err = f.Revoke(f.Context(), admin(c.by), c.req)
				if c.refusal == "" {
					f.must(err)
				}
				f.fails(err, c.refusal)
				f.has(c.left)
			})
		})
	}
}

func TestOnlyARevocationEndsWhatATokenMade(t *testing.T) {
	withFixture(t, func(f fixture) {
		f.issue(caller, "admin=admin", "ci=admin")
		made := []string{f.issue(admin("admin"), "a=ccm"), f.issue(admin("ci"), "b=ccm")}
		_, err := f.ResetAdmin(f.Context(), caller)
		f.must(err)
		_, err = f.Rotate(f.Context(), caller, &musterv1.RotateTokenRequest{Ref: "ci", Ttl: durationpb.New(time.Hour)})
		f.must(err)
		time.Sleep(day)
		f.works(made...)
		f.has("a<admin admin< b<ci ci<")
	})
}

func TestALeaverKeepsNoSecretFromARotation(t *testing.T) {
	withFixture(t, func(f fixture) {
		rotate := func(by, name string) string {
			rotated, err := f.Rotate(f.Context(), admin(by), &musterv1.RotateTokenRequest{Ref: name})
			f.must(err)
			return rotated.Secret
		}
		f.issue(caller, "admin=admin")
		f.issue(admin("admin"), "sync=editor")
		f.issue(admin("corp:bob"), "a=admin", "b=admin")
		kept := []string{rotate("corp:bob", "sync"), rotate("a", "a"), rotate("a", "b"), rotate("b", "a")}
		f.has("a<corp:bob admin< b<a sync<corp:bob")
		_, err := f.RevokeMade(f.Context(), caller, &musterv1.RevokeMadeTokensRequest{Maker: "corp:bob", Cascade: true})
		f.must(err)
		f.refused("not known", kept...)
	})
}

func TestARevokedTokenMakesNoOtherAndIsStillNamed(t *testing.T) {
	withFixture(t, func(f fixture) {
		secret := f.create(nil)
		f.revoke()
		_, err := f.Create(f.Context(), admin("ci"), &musterv1.CreateTokenRequest{Token: &musterv1.Token{Role: auth.Admin}})
		f.fails(err, "has just been revoked")
		if s := f.Ledger.Latest(); NameOf(s, HashOf(secret)) != "ci" || NameOf(s, HashOf("other")) != "" {
			f.Error("only the revoked secret should have a name")
		}
	})
}

func TestAPersonsTokensOutlastTheirSessionUntilTheyAreRevoked(t *testing.T) {
	withFixture(t, func(f fixture) {
		bob := admin("corp:bob")
		bob.Grants, bob.ExpireTime = auth.Grants{{Role: auth.Provisioner}}, time.Now().Add(time.Hour)
		secret := f.issue(bob, "rack=boot")
		time.Sleep(day)
		f.works(secret)
		_, err := f.RevokeMade(f.Context(), caller, &musterv1.RevokeMadeTokensRequest{Cascade: true})
		f.fails(err, "no token was made by")
		_, err = f.RevokeMade(f.Context(), caller, &musterv1.RevokeMadeTokensRequest{Maker: "corp:Bob", Cascade: true})
		f.must(err)
		f.has("")
	})
}

// narrow has etcd's limit on a commit.
type narrow struct{ store.Store }

func (narrow) Limits() store.Limits { return store.Limits{Ops: 127, Bytes: 1 << 20} }

func (f fixture) restore() {
	f.must(f.Ledger.Write(f.Context(), SuspendAll))
}

func TestManyTokensAreResumedAndRevokedInSmallCommits(t *testing.T) {
	f := fixture{T: t}
	st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	f.must(err)
	defer st.Close()
	l, err := ledger.Open(t.Context(), narrow{st}, slog.Default(), append(changelog.Schemas, Schemas...)...)
	f.must(err)
	defer l.Close()
	f.Tokens = Tokens{l, NewUsage(l)}
	f.issue(caller, "admin=admin", "leaver=admin")
	for i := range 70 {
		f.issue(admin("leaver"), fmt.Sprintf("t%d=boot", i))
	}
	f.restore()
	resumed, err := f.Resume(t.Context(), caller, &musterv1.ResumeTokensRequest{All: true})
	if len(resumed.GetResumedTokens()) != 71 || CountSuspended(l.Latest()) != 0 {
		t.Errorf("got %v, %v", resumed, err)
	}
	revoked, err := f.Revoke(t.Context(), admin("admin"), &musterv1.RevokeTokenRequest{Ref: "leaver", Cascade: true, Adopt: []string{"t7"}})
	if len(revoked.GetEndedTokens()) != 69 {
		t.Errorf("got %v, %v", revoked, err)
	}
	f.has("admin< t7<admin")
}

func TestARestoreNeverLocksEveryAdminOut(t *testing.T) {
	withFixture(t, func(f fixture) {
		root, shim := f.issue(caller, "root=admin"), f.issue(caller, "shim=ccm")
		f.restore()
		f.refused("muster token resume root", root)
		secret, err := f.EnsureAdmin(f.Context(), caller)
		f.must(err)
		f.works(secret, shim)
		_, err = f.Revoke(f.Context(), caller, &musterv1.RevokeTokenRequest{Ref: "admin"})
		f.fails(err, "the last admin token")
	})
}

func TestARestoreSparesTheChartsAdmin(t *testing.T) {
	withFixture(t, func(f fixture) {
		secret, namesake := f.issue(caller, "chart-admin=admin"), f.issue(caller, "admin=boot")
		f.restore()
		f.works(secret)
		f.refused("suspended", namesake)
	})
}

func TestAnUpgradeFindsTheMakersThatTheLogKnows(t *testing.T) {
	withFixture(t, func(f fixture) {
		by := func(name string) auth.Caller { return auth.Caller{Name: name, Grants: caller.Grants} } // so no maker is stored
		f.issue(by(ServeActor), "admin=admin")
		f.issue(by("admin"), "ci=admin")
		f.issue(by("ci"), "orphan=viewer")
		f.revoke()
		f.issue(by("admin"), "ci=admin")
		f.issue(by("ci"), "shim=ccm")

		var entries []store.Op
		f.must(f.Ledger.Scan(f.Context(), store.Everything, func(op store.Op) error {
			op.Value = slices.Clone(op.Value)
			entries = append(entries, op)
			return nil
		}))
		ops, err := FindMakers(entries)
		f.must(errors.Join(err, f.Ledger.Write(f.Context(), func(*ledger.Snapshot) ([]store.Op, error) { return ops, nil })))
		f.has("admin< ci<admin orphan< shim<ci")
	})
}
