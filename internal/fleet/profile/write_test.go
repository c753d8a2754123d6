package profile

import (
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store/bolt"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse[M proto.Message](t *testing.T, message M, text string) M {
	t.Helper()
	must(t, prototext.Unmarshal([]byte(text), message))
	return message
}

const full = `user_data: "u" vendor_data: "v" ipxe: "i" template: true cluster: "prod"`

// withFull returns a service that has the profile p, and that profile.
func withFull(t *testing.T) (Profiles, *profile) {
	st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	must(t, err)
	t.Cleanup(func() { st.Close() })
	l, err := ledger.Open(t.Context(), st, slog.New(slog.DiscardHandler), append(changelog.Schemas, Table.Schema(), inventory.Schema)...)
	must(t, err)
	t.Cleanup(l.Close)
	profiles := Profiles{Ledger: l}
	stored, err := profiles.Put(t.Context(), auth.Caller{}, parse(t, new(musterv1.PutBootProfileRequest), `ref: "p" profile {`+full+`}`))
	must(t, err)
	return profiles, stored
}

func TestAWriteSetsWhatItGivesAndKeepsTheRest(t *testing.T) {
	for name, c := range map[string]struct{ request, want string }{
		"one file":                   {`profile {user_data: "new"}`, strings.Replace(full, `"u"`, `"new"`, 1)},
		"nothing":                    {`profile {}`, full},
		"an etag in the request":     {`etag: "ETAG" profile {}`, full},
		"an empty optional field":    {`profile {ipxe: "" template: false}`, `user_data: "u" vendor_data: "v" cluster: "prod"`},
		"a profile that was read":    {`profile {etag: "ETAG" vendor_data: "v"}`, `vendor_data: "v" template: true cluster: "prod"`},
		"a mask with an empty field": {`profile {} update_mask {paths: ["userData", "vendor_data"]}`, `ipxe: "i" template: true cluster: "prod"`},
		"a field outside the mask":   {`profile {etag: "ETAG" user_data: "new"} update_mask {paths: ["etag", "name"]}`, full},
		"an empty cluster":           {`profile {} update_mask {paths: "cluster"}`, full},
		"an output":                  {`profile {warning: "w"}`, full},
	} {
		t.Run(name, func(t *testing.T) {
			for verb, write := range map[string]func(Profiles, string) (*profile, error){
				"put": func(p Profiles, request string) (*profile, error) {
					return p.Put(t.Context(), auth.Caller{}, parse(t, new(musterv1.PutBootProfileRequest), request))
				},
				"update": func(p Profiles, request string) (*profile, error) {
					return p.Update(t.Context(), auth.Caller{}, parse(t, new(musterv1.UpdateBootProfileRequest), request))
				},
			} {
				profiles, before := withFull(t)
				_, err := write(profiles, `ref: "p" `+strings.ReplaceAll(c.request, "ETAG", before.Etag))
				must(t, err)
				got, err := profiles.Get(t.Context(), auth.Caller{}, &musterv1.GetBootProfileRequest{Ref: "p"})
				must(t, err)
				want := parse(t, new(profile), c.want)
				want.Name, want.Etag = "p", got.Etag
				if !proto.Equal(got, want) || (got.Etag == before.Etag) != (c.want == full) {
					t.Errorf("%s gave %v, from %v; want %v", verb, got, before, want)
				}
			}
		})
	}
}

func TestARefusedUpdateChangesNothing(t *testing.T) {
	profiles, stored := withFull(t)
	before := profiles.Ledger.Latest()
	for request, want := range map[string]refusal.Kind{
		`ref: "other" profile {user_data: "new"}`:                       refusal.NotFound,
		`ref: "p" profile {user_data: "new" etag: "stale"}`:             refusal.Stale,
		`ref: "p" profile {user_data: "new"} etag: "stale"`:             refusal.Stale,
		`ref: "p" profile {user_data: "new" etag: "stale"} etag: "NOW"`: refusal.Stale,
		`ref: "p" profile {user_data: "new" etag: "NOW"} etag: "stale"`: refusal.Stale,
		`ref: "p" profile {} update_mask {paths: "userdat"}`:            refusal.Invalid,
		`ref: "p" profile {vendor_data: "{{ .Name"}`:                    refusal.Invalid, // it is still a template
		`ref: "p"`: refusal.Invalid,
	} {
		req := parse(t, new(musterv1.UpdateBootProfileRequest), strings.ReplaceAll(request, "NOW", stored.Etag))
		_, err := profiles.Update(t.Context(), auth.Caller{}, req)
		refused, ok := errors.AsType[*refusal.Error](err)
		if !ok || refused.Kind != want || profiles.Ledger.Latest() != before {
			t.Errorf("%s: got %v, or something was written", request, err)
		}
	}
}
