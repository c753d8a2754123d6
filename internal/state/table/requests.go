package table

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

// A WriteRequest is what the requests to put and to delete a resource have in common.
type WriteRequest interface {
	GetRef() string // the resource's name
	GetEtag() string
	GetValidateOnly() bool
}

// Get answers a request for one resource.
func (t *Table[R]) Get(ctx context.Context, l *ledger.Ledger, caller auth.Caller, name string) (resource R, _ error) {
	s, err := l.Read(ctx)
	if err != nil {
		return resource, err
	}
	return t.Find(s, caller, name)
}

// List answers a request for a page of the resources that the caller sees, in order of name.
func (t *Table[R]) List(
	ctx context.Context, l *ledger.Ledger, caller auth.Caller, req page.Request,
) (resources []R, next string, _ error) {
	s, err := l.Read(ctx)
	if err != nil {
		return nil, "", err
	}
	query := string(t.Bucket)
	size, start, err := page.Read(req, query, page.DefaultSize)
	if err != nil {
		return nil, "", err
	}
	bytes := 0
	t.rows(s).Ascend(start.Name, func(name string, resource R) bool {
		if !t.sees(caller, resource) {
			return true
		}
		if t.Summary != nil {
			resource = t.Summary(resource)
		}
		bytes += proto.Size(resource)
		if len(resources) == size || len(resources) > 0 && bytes > page.MaxBytes {
			next = page.Cursor{Name: name}.Token(query)
			return false
		}
		resources = append(resources, resource)
		return true
	})
	return resources, next, nil
}

// Put answers a request to create or replace a resource.
func (t *Table[R]) Put(ctx context.Context, l *ledger.Ledger, caller auth.Caller, req WriteRequest, body R) (R, error) {
	given, err := t.ReadPut(req, body)
	if err != nil {
		return given, err
	}
	return changelog.Apply(ctx, l, caller, req.GetValidateOnly(), func(tx *changelog.Tx) (R, error) {
		return t.PlanPut(tx, given)
	})
}

// ReadPut returns a copy of a request's body, with the name and the etag that the request gives.
func (t *Table[R]) ReadPut(req WriteRequest, body R) (R, error) {
	var none R
	etag := cmp.Or(req.GetEtag(), body.GetEtag())
	switch {
	case body == none: // a missing body is more likely a bug in a script than a request to clear every field
		return none, refusal.OfField(refusal.Invalid, "body", "is required; send the %s's fields", t.Noun)
	case body.GetName() != "" && body.GetName() != req.GetRef():
		return none, refusal.OfField(refusal.Invalid, "name", "differs from the one in the path; leave it out")
	case body.GetEtag() != "" && body.GetEtag() != etag:
		return none, refusal.OfField(refusal.Stale, "etag",
			"the body has another etag than the request, so one is stale; get the %s again and repeat the change", t.Noun)
	}
	given := proto.CloneOf(body)
	setString(given, "name", req.GetRef())
	setString(given, "etag", etag)
	return given, nil
}

// Delete answers a request to delete a resource.
func (t *Table[R]) Delete(ctx context.Context, l *ledger.Ledger, caller auth.Caller, req WriteRequest) (R, error) {
	return changelog.Apply(ctx, l, caller, req.GetValidateOnly(), func(tx *changelog.Tx) (R, error) {
		return t.PlanDelete(tx, req.GetRef(), req.GetEtag())
	})
}
