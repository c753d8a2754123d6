// Package changes shows the change log, and undoes its entries.
package changes

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/duration"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Service answers the requests of ChangeService.
type Service struct {
	Ledger *ledger.Ledger
	Now    func() time.Time
	Edits  edit.Service
}

// mayRead reports whether a caller may read the resources of a kind in a cluster, and so their changes.
func mayRead(caller auth.Caller, kind, cluster string) bool {
	switch kind {
	case inventory.Kind, pool.Table.Noun:
		return caller.Sees(cluster)
	case address.Kind, address.Table.Noun: // a pool's entries name every cluster that shares it
		return caller.Cluster == "" || caller.Cluster == cluster
	default:
		return caller.Role == token.Admin
	}
}

// List returns one page of changes, newest first.
func (s Service) List(ctx context.Context, caller auth.Caller, req *musterv1.ListChangesRequest) (*musterv1.ListChangesResponse, error) {
	since, err := parseSince(req.Since, s.Now())
	if err != nil {
		return nil, err
	}
	cluster, err := caller.Scope(req.Cluster)
	if err != nil {
		return nil, err
	}
	query := fmt.Sprintf("changes %q", []string{req.Since, req.Actor, req.Cluster})
	size, start, err := page.Read(req, query, page.DefaultSize)
	if err != nil {
		return nil, err
	}
	if req.PageToken == "" {
		start.Seq = math.MaxUint64
	}
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}

	keep := func(c *musterv1.ChangeCount) bool {
		return mayRead(caller, c.Kind, c.Cluster) && (req.Cluster == "" || c.Cluster == cluster || c.FormerCluster == cluster)
	}
	resp, bytes := new(musterv1.ListChangesResponse), 0
	for e := range changelog.Of(snapshot).NewestFirst(start.Seq) {
		if e.Time.Before(since) || s.expired(e) || req.Actor != "" && e.Actor != req.Actor {
			continue
		}
		change := describe(e, keep)
		if change.Count == 0 {
			continue
		}
		if len(resp.Changes) == size || bytes > page.MaxBytes {
			resp.NextPageToken = page.Cursor{Seq: e.Seq}.Token(query)
			break
		}
		resp.Changes = append(resp.Changes, change)
		bytes += proto.Size(change)
	}
	return resp, nil
}

// expired hides a change that is only waiting to be trimmed.
func (s Service) expired(e *changelog.Entry) bool { return s.Now().Sub(e.Time) > changelog.MaxAge }

func parseSince(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return time.Time{}, nil
	}
	if d, err := duration.Parse(text); err == nil && d > 0 {
		return now.Add(-d), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, refusal.OfField(refusal.Invalid, "since",
		"%s is not valid; use a duration such as 24h or 7d, or a time such as 2026-03-01 or 2026-03-01T12:00:00Z", refusal.Quote(text))
}

// find returns a change, if the caller may read any of it.
func (s Service) find(ctx context.Context, caller auth.Caller, id string) (*changelog.Entry, *musterv1.Change, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, nil, err
	}
	if e := changelog.Of(snapshot).Find(strings.TrimSpace(id)); e != nil && !s.expired(e) {
		change := describe(e, func(c *musterv1.ChangeCount) bool { return mayRead(caller, c.Kind, c.Cluster) })
		if change.Count > 0 {
			return e, change, nil
		}
	}
	return nil, nil, refusal.New(refusal.NotFound,
		"the log has no change %s; muster history lists those that it has", refusal.Quote(id))
}

// Get returns a change, and one page of its items.
func (s Service) Get(ctx context.Context, caller auth.Caller, req *musterv1.GetChangeRequest) (*musterv1.GetChangeResponse, error) {
	e, change, err := s.find(ctx, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	query := "items of " + e.ID
	size, start, err := page.Read(req, query, page.DefaultSize)
	if err != nil {
		return nil, err
	}
	resp, bytes := &musterv1.GetChangeResponse{Change: change}, 0
	err = e.Items(ctx, s.Ledger, changelog.Position(start.Seq), func(at changelog.Position, item *musterv1.ChangeItem) bool {
		if !mayRead(caller, item.Kind, item.Cluster) {
			return true
		}
		if len(resp.Items) == size || bytes > page.MaxBytes {
			resp.NextPageToken = page.Cursor{Seq: uint64(at)}.Token(query)
			return false
		}
		if item.Before != nil && item.After != nil { // the log has only the names of a record's fields
			item.Changes = fields.Diff(item.Before, item.After)
		}
		resp.Items = append(resp.Items, item)
		bytes += proto.Size(item)
		return true
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

const maxCounts = 100

// describe returns a change as if it had only the items that keep accepts.
func describe(e *changelog.Entry, keep func(*musterv1.ChangeCount) bool) *musterv1.Change {
	change := &musterv1.Change{Id: e.ID, Time: timestamppb.New(e.Time), Actor: e.Actor, Reason: e.Reason, Automatic: e.Automatic}
	var totals []*musterv1.ChangeCount // by kind and action
	for _, c := range e.Counts() {
		if !keep(c) {
			continue
		}
		change.Count += c.Count
		if len(change.Counts) < maxCounts {
			change.Counts = append(change.Counts, c)
		}
		if len(totals) == 0 || totals[len(totals)-1].Kind != c.Kind || totals[len(totals)-1].Action != c.Action {
			totals = append(totals, &musterv1.ChangeCount{Kind: c.Kind, Action: c.Action, FirstName: c.FirstName})
		}
		total := totals[len(totals)-1]
		total.Count += c.Count
		total.Fields = append(total.Fields, c.Fields...)
	}
	var phrases []string
	for _, total := range totals {
		phrases = append(phrases, phrase(total))
	}
	change.Summary = strings.Join(phrases, "; ")
	return change
}

// phrase says what was done, such as "updated 200 machines (taints, zone)" or "deleted the boot profile default".
func phrase(c *musterv1.ChangeCount) string {
	var object string
	switch {
	case c.Count > 1:
		object = words.Count(c.Count, c.Kind)
	case c.Kind == inventory.Kind:
		object = c.FirstName
	default:
		object = "the " + c.Kind + " " + cmp.Or(c.FirstName, "without a name")
	}
	if c.Action != "updated" || len(c.Fields) == 0 {
		return c.Action + " " + object
	}
	slices.Sort(c.Fields)
	changed := inventory.Enumerate(slices.Compact(c.Fields), func(field string) string { return field })
	return fmt.Sprintf("%s %s (%s)", c.Action, object, changed)
}
