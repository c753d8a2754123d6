package token

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store/bolt"
)

const day = 24 * time.Hour

var caller = auth.Caller{Name: "admin", Grants: auth.Grants{{Role: auth.Admin}}}

// A fixture has a real store. Its clock is synctest's, so a sleep takes no time.
type fixture struct {
	*testing.T
	Tokens
}

func withFixture(t *testing.T, test func(fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := fixture{T: t}
		st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
		f.must(err)
		defer st.Close()
		l, err := ledger.Open(t.Context(), st, slog.Default(), append(changelog.Schemas, Schemas...)...)
		f.must(err)
		defer l.Close()
		f.Tokens = Tokens{l, NewUsage(l)}
		test(f)
	})
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// create makes the token ci, and returns its secret.
func (f fixture) create(ttl *durationpb.Duration) string {
	f.Helper()
	t, err := f.Create(f.Context(), caller, &musterv1.CreateTokenRequest{Token: &musterv1.Token{Name: "ci", Role: auth.Viewer, Ttl: ttl}})
	f.must(err)
	return t.Secret
}

func (f fixture) rotate(grace time.Duration) string {
	f.Helper()
	t, err := f.Rotate(f.Context(), caller, &musterv1.RotateTokenRequest{Ref: "ci", Grace: durationpb.New(grace)})
	f.must(err)
	return t.Secret
}

func (f fixture) revoke() {
	f.Helper()
	_, err := f.Revoke(f.Context(), caller, &musterv1.RevokeTokenRequest{Ref: "ci"})
	f.must(err)
}

func (f fixture) works(secrets ...string) {
	f.Helper()
	for i, secret := range secrets {
		if _, err := Check(f.Ledger.Latest(), HashOf(secret)); err != nil {
			f.Errorf("secret %d: %v", i, err)
		}
	}
}

func (f fixture) refused(want string, secrets ...string) {
	f.Helper()
	for i, secret := range secrets {
		if _, err := Check(f.Ledger.Latest(), HashOf(secret)); !strings.Contains(fmt.Sprint(err), want) {
			f.Errorf("secret %d got %v, want %q", i, err, want)
		}
	}
}

func TestAnOldSecretWorksForADayByDefault(t *testing.T) {
	withFixture(t, func(f fixture) {
		old := f.create(nil)
		rotated, err := f.Rotate(f.Context(), caller, &musterv1.RotateTokenRequest{Ref: "ci"})
		f.must(err)
		time.Sleep(day - time.Second)
		f.works(old, rotated.Secret)
		time.Sleep(time.Second)
		f.refused("ci was rotated", old)
		f.works(rotated.Secret)
	})
}

func TestARotationNeverMakesAnOldSecretLastLonger(t *testing.T) {
	withFixture(t, func(f fixture) {
		first := f.create(nil)
		second := f.rotate(time.Hour)
		third := f.rotate(7 * day)
		f.works(first, second, third)
		time.Sleep(time.Hour)
		f.refused("was rotated", first)
		f.works(second, third)

		fourth := f.rotate(0)
		f.refused("rotated", first, second, third)
		f.works(fourth)
	})
}

func TestOnlyFiveOldSecretsWorkAtATime(t *testing.T) {
	withFixture(t, func(f fixture) {
		secrets := []string{f.create(nil)}
		for range maxOldSecrets {
			secrets = append(secrets, f.rotate(day))
		}
		_, err := f.Rotate(f.Context(), caller, &musterv1.RotateTokenRequest{Ref: "ci"})
		if !strings.Contains(fmt.Sprint(err), "5 old secrets") {
			f.Errorf("a sixth rotation got %v", err)
		}
		f.works(secrets...)
		f.works(f.rotate(0))
		f.refused("was rotated", secrets...)
	})
}

func TestRenewingATokenDoesNotRenewItsOldSecret(t *testing.T) {
	withFixture(t, func(f fixture) {
		first := f.create(durationpb.New(time.Hour))
		second := f.rotate(day)
		time.Sleep(time.Hour)
		f.refused("expired", first, second)

		req := &musterv1.RotateTokenRequest{Ref: "ci"}
		if _, err := f.Rotate(f.Context(), caller, req); !strings.Contains(fmt.Sprint(err), "give a ttl") {
			f.Errorf("without a ttl: %v", err)
		}
		req.Ttl = durationpb.New(day)
		renewed, err := f.Rotate(f.Context(), caller, req)
		f.must(err)
		f.works(renewed.Secret)
		f.refused("rotated", first, second)
	})
}

func TestANewTokenInheritsNothingFromARevokedOneOfItsName(t *testing.T) {
	withFixture(t, func(f fixture) {
		first := f.create(nil)
		second := f.rotate(day)
		f.use(second)
		f.must(f.Usage.Store(f.Context()))
		f.revoke()
		f.works(f.create(nil))
		f.refused("not known here", first, second)
		if at := f.lastUse(); at != nil {
			f.Errorf("it was last used at %v", at)
		}
	})
}

func TestASeedDoesNotUndoARotation(t *testing.T) {
	const seeded, other = "muster_AAAAAAAAAAAAAAAAAAAAAAAAAA", "muster_BBBBBBBBBBBBBBBBBBBBBBBBBB"
	withFixture(t, func(f fixture) {
		seed := func(secret, cluster string) {
			all, err := CheckSupplied([]*musterv1.Token{{Name: "ci", Role: auth.Viewer, Cluster: cluster, Secret: secret}})
			f.must(err)
			_, err = changelog.Apply(f.Context(), f.Ledger, caller, false, func(tx *changelog.Tx) (any, error) { return nil, all[0].Put(tx) })
			f.must(err)
		}
		seed(seeded, "")
		f.rotate(0)
		rotated := f.rotate(0)

		seed(seeded, "prod")
		f.refused("rotated", seeded)
		if t, err := Check(f.Ledger.Latest(), HashOf(rotated)); t.GetCluster() != "prod" {
			f.Errorf("the rotated secret gives %v, %v", t, err)
		}

		latest := f.rotate(day)
		seed(latest, "prod")
		f.works(rotated, latest)

		seed(other, "prod")
		f.works(other)
		f.refused("not known here", rotated, latest)
	})
}

func (f fixture) use(secret string) { f.Usage.Record(f.Ledger.Latest(), "ci", HashOf(secret)) }

// lastUse asks as another replica would, which has only the store.
func (f fixture) lastUse() *timestamppb.Timestamp {
	f.Helper()
	t, err := Tokens{f.Ledger, NewUsage(f.Ledger)}.Get(f.Context(), caller, &musterv1.GetTokenRequest{Ref: "ci"})
	f.must(err)
	return t.LastUseTime
}

func TestUsingATokenCostsOneWriteAnHour(t *testing.T) {
	withFixture(t, func(f fixture) {
		secret := f.create(nil)
		before := f.Ledger.Latest().Head.Revision
		for range 3 * 60 {
			f.use(secret)
			f.must(f.Usage.Store(f.Context()))
			if behind := time.Since(f.lastUse().AsTime()); behind >= time.Hour {
				f.Fatalf("the last use is %v behind", behind)
			}
			time.Sleep(time.Minute)
		}
		if writes := f.Ledger.Latest().Head.Revision - before; writes != 3 {
			f.Errorf("three hours took %d writes", writes)
		}
	})
}

func TestAnOpenStreamCountsAsUse(t *testing.T) {
	withFixture(t, func(f fixture) {
		release := f.Usage.Hold(HashOf(f.create(nil)))
		time.Sleep(day)
		f.must(f.Usage.Store(f.Context()))
		release()
		time.Sleep(day)
		f.must(f.Usage.Store(f.Context()))
		if ago := time.Since(f.lastUse().AsTime()); ago != day {
			f.Errorf("it was last used %v ago, want a day", ago)
		}
	})
}

func TestATokenIsExpiringOnlyNearItsEnd(t *testing.T) {
	start := time.Now()
	for _, c := range []struct {
		ttl, age time.Duration
		want     string
	}{
		{90 * day, 75 * day, "valid"}, {90 * day, 77 * day, "expiring"}, {90 * day, 90 * day, "expired"},
		{6 * day, 3 * day, "valid"}, {6 * day, 5 * day, "expiring"},
	} {
		token := &musterv1.Token{CreateTime: timestamppb.New(start), ExpireTime: timestamppb.New(start.Add(c.ttl))}
		if got := stateAt(token, start.Add(c.age)); got != c.want {
			t.Errorf("after %v of %v it is %s, want %s", c.age, c.ttl, got, c.want)
		}
	}
}
