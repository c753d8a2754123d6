package table

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store/bolt"
)

// Any message with a name, an etag and a cluster will do.
type (
	thing   = musterv1.Instance
	request = musterv1.PutInstanceRequest
)

var (
	racks  = &Table[*thing]{Bucket: "racks", Noun: "rack", Command: "muster rack"}
	things = &Table[*thing]{
		Bucket: "things", Noun: "thing", Command: "muster thing",
		CheckPut: func(s *ledger.Snapshot, _, next *thing) (err error) {
			next.Rack = strings.ToLower(next.Rack)
			if next.Rack != "" {
				_, err = racks.Find(s, admin, next.Rack)
			}
			return err
		},
		CheckDelete: func(_ *ledger.Snapshot, old *thing) error {
			if old.Rack != "" {
				return refusal.New(refusal.WrongState, "it is in use")
			}
			return nil
		},
	}
	admin, prod = auth.Caller{}, auth.Caller{Name: "ci", Clusters: auth.Only("prod")}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func kindOf(err error) refusal.Kind {
	if r, ok := errors.AsType[*refusal.Error](err); ok {
		return r.Kind
	}
	return 0
}

func open(t *testing.T, stored ...*thing) *ledger.Ledger {
	st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	must(t, err)
	t.Cleanup(func() { st.Close() })
	l, err := ledger.Open(t.Context(), st, slog.New(slog.DiscardHandler), append(changelog.Schemas, things.Schema(), racks.Schema())...)
	must(t, err)
	t.Cleanup(l.Close)
	for _, one := range stored {
		_, err := things.Put(t.Context(), l, admin, &request{Ref: one.Name}, one)
		must(t, err)
	}
	return l
}

func TestAnEtagChangesWithTheContentAndGuardsWrites(t *testing.T) {
	l, ctx := open(t), t.Context()
	first, err := things.Put(ctx, l, admin, &request{Ref: "a"}, &thing{Zone: "1"})
	must(t, err)
	revision := l.Latest().Head.Revision
	again, err := things.Put(ctx, l, admin, &request{Ref: "a", Etag: first.Etag}, first)
	must(t, err)
	if first.Etag == "" || again.Etag != first.Etag || l.Latest().Head.Revision != revision {
		t.Errorf("putting %v again gave %v, or wrote something", first, again)
	}

	second, err := things.Put(ctx, l, admin, &request{Ref: "a", Etag: first.Etag}, &thing{Zone: "2", Etag: first.Etag})
	must(t, err)
	if got, err := things.Get(ctx, l, admin, "a"); err != nil || got.Etag != second.Etag || got.Etag == first.Etag {
		t.Errorf("after %v and %v, it is %v (%v)", first, second, got, err)
	}
	_, putErr := things.Put(ctx, l, admin, &request{Ref: "a", Etag: first.Etag}, &thing{Zone: "3"})
	_, createErr := things.Put(ctx, l, admin, &request{Ref: "b", Etag: first.Etag}, &thing{})
	_, deleteErr := things.Delete(ctx, l, admin, &request{Ref: "a", Etag: first.Etag})
	_, bodyErr := things.Put(ctx, l, admin, &request{Ref: "a"}, first)
	_, onlyBodyErr := things.Put(ctx, l, admin, &request{Ref: "a", Etag: second.Etag}, first)
	_, onlyRequestErr := things.Put(ctx, l, admin, &request{Ref: "a", Etag: first.Etag}, second)
	for _, err := range []error{putErr, createErr, deleteErr, bodyErr, onlyBodyErr, onlyRequestErr} {
		if kindOf(err) != refusal.Stale {
			t.Errorf("a stale etag got %v", err)
		}
	}

	_, err = things.Delete(ctx, l, admin, &request{Ref: "a", Etag: second.Etag})
	must(t, err)
	if _, err := things.Get(ctx, l, admin, "a"); kindOf(err) != refusal.NotFound {
		t.Errorf("after the delete: %v", err)
	}
}

func TestAPutKeepsAnOmittedClusterAndChecksAGivenOne(t *testing.T) {
	l := open(t, &thing{Name: "ours", Cluster: "prod"})
	if got, err := things.Put(t.Context(), l, admin, &request{Ref: "ours"}, &thing{Zone: "1"}); got.GetCluster() != "prod" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := things.Put(t.Context(), l, admin, &request{Ref: "ours"}, &thing{Cluster: "not a cluster"}); kindOf(err) != refusal.Invalid {
		t.Errorf("got %v", err)
	}
}

func TestRefusedAndValidatedWritesChangeNothing(t *testing.T) {
	l := open(t, &thing{Name: "shared"}, &thing{Name: "ours", Cluster: "prod"}, &thing{Name: "theirs", Cluster: "stage"})
	for name, c := range map[string]struct {
		caller auth.Caller
		req    *request
		put    *thing // nil to delete
		want   refusal.Kind
	}{
		"a validated put":                 {admin, &request{Ref: "new", ValidateOnly: true}, &thing{}, 0},
		"a validated delete":              {prod, &request{Ref: "ours", ValidateOnly: true}, nil, 0},
		"a bad name":                      {admin, &request{Ref: "a b"}, &thing{}, refusal.Invalid},
		"two names":                       {admin, &request{Ref: "a"}, &thing{Name: "b"}, refusal.Invalid},
		"the resource's own rule":         {admin, &request{Ref: "new"}, &thing{Rack: "none"}, refusal.NotFound},
		"creating in another cluster":     {prod, &request{Ref: "new"}, &thing{Cluster: "stage"}, refusal.Forbidden},
		"moving to another cluster":       {prod, &request{Ref: "ours"}, &thing{Cluster: "stage"}, refusal.Forbidden},
		"taking one without a cluster":    {prod, &request{Ref: "shared"}, &thing{}, refusal.Forbidden},
		"deleting one without a cluster":  {prod, &request{Ref: "shared"}, nil, refusal.Forbidden},
		"replacing another cluster's one": {prod, &request{Ref: "theirs"}, &thing{}, refusal.Taken},
		"deleting another cluster's one":  {prod, &request{Ref: "theirs"}, nil, refusal.NotFound},
	} {
		before := l.Latest()
		var err error
		if c.put == nil {
			_, err = things.Delete(t.Context(), l, c.caller, c.req)
		} else {
			_, err = things.Put(t.Context(), l, c.caller, c.req, c.put)
		}
		wrongError := kindOf(err) != c.want || c.want == 0 && err != nil
		namesOtherCluster := strings.Contains(fmt.Sprint(err), "stage")
		if wrongError || namesOtherCluster || l.Latest() != before {
			t.Errorf("%s: got %v, or something was written", name, err)
		}
	}
	made, err := things.Put(t.Context(), l, prod, &request{Ref: "new"}, &thing{})
	if made.GetCluster() != "prod" {
		t.Errorf("a confined caller made %v (%v)", made, err)
	}
}

func TestPagesShowEachVisibleResourceOnceThoughOthersAreWritten(t *testing.T) {
	large := strings.Repeat("x", 900<<10)
	l := open(t,
		&thing{Name: "b"}, &thing{Name: "c", Cluster: "stage"}, &thing{Name: "d", Cluster: "prod"}, &thing{Name: "e"},
		&thing{Name: "w", Zone: large}, &thing{Name: "x", Zone: large},
		&thing{Name: "y", Zone: large}, &thing{Name: "z", Zone: large})
	var pages []string
	for req := (&musterv1.ListInstancesRequest{PageSize: 2}); len(pages) == 0 || req.PageToken != ""; {
		found, next, err := things.List(t.Context(), l, prod, req)
		must(t, err)
		var names string
		for _, one := range found {
			names += one.Name
		}
		pages = append(pages, names)
		req.PageSize, req.PageToken = 0, next
		_, err = things.Put(t.Context(), l, admin, &request{Ref: fmt.Sprint("a", len(pages))}, &thing{})
		must(t, err)
	}
	if want := []string{"bd", "ewxy", "z"}; !slices.Equal(pages, want) {
		t.Errorf("the pages are %q, want %q", pages, want)
	}
}

func TestATablesRulesReadOtherTablesAndOneCommitWritesSeveral(t *testing.T) {
	l := open(t)
	before := l.Latest()
	_, err := changelog.Apply(t.Context(), l, admin, false, func(tx *changelog.Tx) (*thing, error) {
		_, rackErr := racks.PlanPut(tx, &thing{Name: "r1"})
		_, thingErr := things.PlanPut(tx, &thing{Name: "a"})
		return nil, errors.Join(rackErr, thingErr)
	})
	must(t, err)
	if _, err := things.Find(before, admin, "a"); err == nil || l.Latest().Head.Revision != before.Head.Revision+1 {
		t.Error("the earlier snapshot has changed, or there was not one commit")
	}
	placed, err := things.Put(t.Context(), l, admin, &request{Ref: "a"}, &thing{Rack: "R1"})
	if placed.GetRack() != "r1" {
		t.Errorf("got %v, %v", placed, err)
	}
	if _, err := things.Delete(t.Context(), l, admin, &request{Ref: "a"}); kindOf(err) != refusal.WrongState {
		t.Errorf("deleting one that is in use got %v", err)
	}
}
