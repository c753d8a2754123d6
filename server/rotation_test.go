package server

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// rotated rotates a token, and returns the daemon as the bearer of the new secret sees it.
func (d *daemon) rotated(name, fields string) *daemon {
	d.t.Helper()
	var answer struct{ Secret string }
	must(d.t, json.Unmarshal([]byte(d.expect("POST /v1/tokens/"+name+":rotate {"+fields+"}", 200, "")), &answer))
	return d.as(answer.Secret)
}

func (d *daemon) syncedWatch() musterv1.InventoryService_WatchInstancesClient {
	d.t.Helper()
	watch, err := d.WatchInstances(d.t.Context(), new(musterv1.WatchInstancesRequest))
	must(d.t, err)
	_, err = watch.Recv()
	must(d.t, err)
	return watch
}

func TestAQuietWatchEndsWithItsGracePeriod(t *testing.T) {
	d := startSecure(t)
	old := d.with(`'name':'shim','role':'ccm'`)
	watch := old.syncedWatch()
	renewed := d.rotated("shim", `'grace':'0.3s'`)
	if _, err := watch.Recv(); status.Code(err) != codes.Unauthenticated {
		t.Errorf("the watch ended with %v", err)
	}
	old.expect("GET /v1/instances:watch", 401, "the token shim was rotated")
	renewed.syncedWatch()
}

func TestAWatchGoesOnDuringItsGracePeriod(t *testing.T) {
	d := startSecure(t)
	watch := d.with(`'name':'shim','role':'ccm'`).syncedWatch()
	d.rotated("shim", "")
	d.expect(`POST /v1/instances {'name':'n1'}`, 200, "")
	if event, err := watch.Recv(); event.GetInstance().GetName() != "n1" {
		t.Errorf("the watch got %v, %v", event, err)
	}
}

func TestABadOrTrialRotationChangesNothing(t *testing.T) {
	d := startSecure(t)
	d.expect(`POST /v1/tokens/nobody:rotate`, 404, "no token is named")
	d.expect(`POST /v1/tokens/admin:rotate {'grace':'-1s'}`, 400, "grace: must not be negative")
	d.expect(`POST /v1/tokens/admin:rotate {'ttl':'0s'}`, 400, "ttl: must end in the future")
	d.expect(`POST /v1/tokens/admin:rotate {'grace':'0s','validateOnly':true}`, 200, `'secret':''`)
	d.expect("GET /v1/tokens/admin", 200, `'rotateTime':null`)

	d.expect(`POST /v1/authorities:add {'validateOnly':true}`, 200, `'certificate':''`)
	d.expect(`POST /v1/authorities:promote`, 409, "there is no CA to promote")
}

func TestTheChangeLogShowsCredentialsOnlyToAdminsAndWithoutSecrets(t *testing.T) {
	const seeded = "muster_AAAAAAAAAAAAAAAAAAAAAAAAAA"
	seed := []*musterv1.Token{{Name: "reader", Role: "viewer", Secret: seeded}}
	d := startWith(t, Config{Store: openStore(t), SeedTokens: seed}, defaultTimeouts)
	d.with(`'name':'ci','role':'editor'`)
	d.rotated("ci", "")
	d.expect("DELETE /v1/tokens/ci", 200, "")
	for _, step := range []string{"add", "promote", "drop"} {
		d.expect("POST /v1/authorities:"+step, 200, "")
	}

	var log struct {
		Changes []struct{ ID, Actor, Summary string }
	}
	must(t, json.Unmarshal([]byte(d.expect("GET /v1/changes", 200, "")), &log))
	want := []string{
		"admin: dropped the authority", "admin: promoted the authority", "admin: added the authority",
		"admin: revoked the token ci", "admin: rotated the token ci", "admin: created the token ci",
		"muster serve: created the authority", "seed: created the token reader",
	}
	if len(log.Changes) != len(want) {
		t.Fatalf("the log has %v", log.Changes)
	}
	for i, change := range log.Changes {
		if got := change.Actor + ": " + change.Summary; !strings.HasPrefix(got, want[i]) {
			t.Errorf("got %q, want %q", got, want[i])
		}
		items := d.expect("GET /v1/changes/"+change.ID, 200, "")
		if strings.Contains(items, "muster_") || strings.Contains(items, "PRIVATE KEY") {
			t.Errorf("a secret is in %s", items)
		}
	}
	d.as(seeded).expect("GET /v1/changes", 200, `'changes':[]`)
}

func TestANewCAIsOfferedUntilItHasBeenSaved(t *testing.T) {
	var calls atomic.Int32
	var saved atomic.Value
	d := startWith(t, Config{Store: openStore(t), CAChanged: func(ca string) error {
		if calls.Add(1) == 1 {
			return errors.New("the disk is full")
		}
		saved.Store(ca)
		return nil
	}}, defaultTimeouts)
	d.expect("POST /v1/authorities:add", 200, "")
	await(t, "the CA is saved", func() bool { return saved.Load() != nil })
	ca := saved.Load().(string)
	if strings.Count(ca, "BEGIN CERTIFICATE") != 2 || !strings.HasSuffix(ca, d.local.CA) {
		t.Errorf("saved %s, want the new CA and then the old", ca)
	}
}

func TestLastUsesAndTheLastBackupSurviveARestart(t *testing.T) {
	st := openStore(t)
	d := startWith(t, Config{Store: st}, defaultTimeouts)
	d.with(`'name':'unused','role':'viewer'`)
	d.with(`'name':'used','role':'viewer'`).expect("GET /v1/instances", 200, "")
	d.expect("GET /v1/tokens/used", 200, `'lastUseTime':'20`)

	d.expect("GET /metrics", 200, "muster_last_backup_timestamp_seconds 0\n")
	stream, err := musterv1.NewBackupServiceClient(d.conn).StreamBackup(t.Context(), new(musterv1.StreamBackupRequest))
	for err == nil {
		_, err = stream.Recv()
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	d.Shutdown(t.Context())

	d = startWith(t, Config{Store: st}, defaultTimeouts).as(d.secret)
	d.expect("GET /v1/tokens/used", 200, `'lastUseTime':'20`)
	d.expect("GET /v1/tokens/unused", 200, `'lastUseTime':null`)
	metrics := d.expect("GET /metrics", 200, `muster_tokens{role="viewer",state="valid"} 2`)
	if strings.Contains(metrics, "muster_last_backup_timestamp_seconds 0\n") || strings.Contains(metrics, `"unused"`) {
		t.Errorf("the metrics lack the backup, or name a token:\n%s", metrics)
	}
}
