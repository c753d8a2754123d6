package changes_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// logAt logs an item at noon of a day of 2020, such as 03-01. Each change is a field, its old value and its new one.
func logAt(f *fleettest.Fleet, day, actor, what string, changes ...[3]string) {
	words := append(strings.Fields(what), "")
	item := &musterv1.ChangeItem{Action: words[0], Kind: words[1], Name: words[2], Id: words[3]}
	for _, c := range changes {
		item.Changes = append(item.Changes, &musterv1.FieldChange{Field: c[0], OldValue: c[1], NewValue: c[2]})
	}
	_, err := changelog.Apply(f.T.Context(), f.Ledger, auth.Caller{Name: actor}, false, func(tx *changelog.Tx) (_ any, err error) {
		tx.Time, err = time.Parse(time.DateTime, "2020-"+day+" 12:00:00")
		tx.Log(item)
		return nil, err
	})
	fleettest.Must(f.T, err)
}

// listsAccess reads one at a time.
func listsAccess(f *fleettest.Fleet, since, until, warning string, want ...string) {
	f.T.Helper()
	req := &musterv1.ListAccessRequest{Since: since, Until: until, PageSize: 1}
	var got []string
	for more := true; more; more = req.PageToken != "" {
		page, err := f.Changes.ListAccess(f.T.Context(), auth.Caller{}, req)
		fleettest.Must(f.T, err)
		for _, a := range page.Access {
			got = append(got, fmt.Sprint(a.Name, a.Grants, a.StartedBy, ">", a.EndTime.AsTime().Format("01-02"), ">", a.EndedBy))
		}
		if all := strings.Join(page.Warnings, "\n"); !strings.Contains(all, warning) || warning == "" && all != "" {
			f.T.Fatalf("from %q to %q warns %q, want %q", since, until, all, warning)
		}
		req.PageToken = page.NextPageToken
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		f.T.Fatalf("from %q to %q:\n got %q\nwant %q", since, until, got, want)
	}
}

func TestWhoHadAccessInMarch(t *testing.T) {
	type c = [3]string
	f := fleettest.Open(t)
	logAt(f, "01-10", "admin", "created token gone", c{"role", "", "viewer"})
	logAt(f, "01-11", "admin", "created token ci", c{"role", "", "editor"}, c{"cluster", "", "prod"})
	logAt(f, "02-01", "admin", "revoked token gone", c{"role", "viewer", ""})
	logAt(f, "03-02", "corp:ann", "created session corp:ann 1", c{"grants", "", "operator:gpu, viewer"}, c{"expireTime", "", "2020-03-04T00:00:00Z"})
	logAt(f, "03-03", "muster serve", "updated session corp:ann 1", c{"grants", "operator:gpu, viewer", "viewer"})
	logAt(f, "03-10", "seed", "replaced token ci", c{"role", "editor", "operator"})
	logAt(f, "04-01", "corp:ann", "revoked token ci", c{"role", "operator", ""}, c{"cluster", "prod", ""})
	logAt(f, "04-02", "admin", "revoked token ancient", c{"role", "admin", ""})
	logAt(f, "05-01", "corp:bob", "created session corp:bob 2", c{"grants", "", "admin"}, c{"expireTime", "", "2020-05-09T00:00:00Z"})
	logAt(f, "05-05", token.RestoreActor, "restored backup file")

	listsAccess(f, "2020-03-01", "2020-03-31", "",
		"ancient[admin]>04-02>admin", "ci[editor:prod]admin>03-10>seed",
		"corp:ann[operator:gpu viewer]corp:ann>03-03>muster serve", "corp:ann[viewer]muster serve>03-04>",
		"ci[operator:prod]seed>04-01>corp:ann")
	listsAccess(f, "", "2020-01-10", "begins at 2020-01-10T12", "ancient[admin]>04-02>admin", "gone[viewer]admin>02-01>admin")
	listsAccess(f, "2020-05-02", "", "between 2020-05-01T12:00:00Z and then", "corp:bob[admin]corp:bob>05-05>muster restore")
	listsAccess(f, "", "", "")
}

func TestATokenIsListedAfterItsCreationHasLeftTheLog(t *testing.T) {
	f := fleettest.Open(t)
	logAt(f, "01-10", "admin", "created subnet old")
	root := auth.Caller{Name: "corp:ann", Issuer: "corp", Credential: "JWT", Grants: auth.Grants{{Role: auth.Admin}}}
	_, err := token.Tokens{Ledger: f.Ledger}.Create(t.Context(), root, fleettest.Parse(t, new(musterv1.CreateTokenRequest),
		"{'token':{'name':'ci','grants':['viewer','editor:a'],'expireTime':'2999-06-07T00:00:00Z'}}"))
	fleettest.Must(t, err)
	// The token's item is over the limit, and the older one is not.
	trim(f, changelog.Limit{Each: 400, All: 1 << 20}, 0)
	listsChanges(f, root, "{}", "created the subnet old")
	listsAccess(f, "2021-01-01", "", "the log begins at", "ci[editor:a viewer]corp:ann>06-07>")
}
