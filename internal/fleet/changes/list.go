package changes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// List returns one page of changes, newest first.
func (s Service) List(ctx context.Context, caller auth.Caller, req *musterv1.ListChangesRequest) (*musterv1.ListChangesResponse, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	f, err := newFilter(snapshot, caller, req, s.Now())
	if err != nil {
		return nil, err
	}
	query := fmt.Sprintf("changes %q %t",
		[]string{req.Since, req.Until, req.Actor, req.Cluster, req.Machine, req.Reason, req.Kind, req.Name}, req.WithoutAutomatic)
	size, start, err := page.Read(req, query, page.DefaultSize)
	if err != nil {
		return nil, err
	}
	if req.PageToken == "" {
		start.Seq = math.MaxUint64
	}

	l := listing{Service: s, filter: f, snapshot: snapshot, begun: map[changeKey]*description{}}
	resp, bytes, lastLeftOut := &musterv1.ListChangesResponse{HiddenKinds: hiddenKinds(caller)}, 0, ""
	for parts, err := range changelog.NewestFirst(ctx, s.Ledger, snapshot, start.Seq, f.query()) {
		if err == nil {
			parts, err = l.selectParts(ctx, parts)
		}
		if err != nil {
			return nil, err
		}
		for _, p := range parts {
			if f.leavesOut(p.Header) {
				if p.Header.Id != lastLeftOut {
					resp.AutomaticCount++
				}
				lastLeftOut = p.Header.Id
				continue
			}
			change, err := l.changeAt(ctx, p)
			switch {
			case err != nil:
				return nil, err
			case change == nil:
			case len(resp.Changes) == size || bytes > page.MaxBytes:
				resp.NextPageToken = page.Cursor{Seq: p.Number}.Token(query)
				return resp, nil
			default:
				resp.Changes = append(resp.Changes, change)
				bytes += proto.Size(change)
			}
		}
	}
	return resp, nil
}

type changeKey struct{ id, actor string }

func keyOf(p *changelog.Part) changeKey { return changeKey{p.Header.Id, p.Header.Actor} }

// A listing goes back through the log's parts, and puts them together as changes.
type listing struct {
	Service
	*filter
	snapshot *ledger.Snapshot
	// found says where the changes of the selected parts are.
	found map[string][]*changelog.Change
	// begun has the changes of which it has met a part, and not yet the first.
	begun map[changeKey]*description
}

// selectParts returns the parts that the filter selects, and finds their changes with one read.
func (l *listing) selectParts(ctx context.Context, parts []*changelog.Part) (selected []*changelog.Part, err error) {
	ids := map[string]bool{}
	for _, p := range parts {
		if !l.selects(p.Header) {
			continue
		}
		shown, err := l.countShown(p)
		if err != nil {
			return nil, err
		}
		if len(shown) == 0 {
			continue
		}
		selected = append(selected, p)
		if l.begun[keyOf(p)] == nil && !l.leavesOut(p.Header) {
			ids[p.Header.Id] = true
		}
	}
	if len(ids) > 0 {
		l.found, err = changelog.Find(ctx, l.Ledger, slices.Collect(maps.Keys(ids))...)
	}
	return selected, err
}

// changeAt returns the change that the list has in the place of a selected part, or nil.
func (l *listing) changeAt(ctx context.Context, p *changelog.Part) (_ *musterv1.Change, err error) {
	key := keyOf(p)
	d := l.begun[key]
	if d == nil {
		i := slices.IndexFunc(l.found[key.id], func(c *changelog.Change) bool { return c.Actor == key.actor })
		if i < 0 { // it has just left the log
			return nil, nil
		}
		d, err = l.describe(ctx, l.found[key.id][i].Narrow(l.snapshot, l.query()), p, l.filter)
		if errors.Is(err, changelog.ErrLeaving) {
			d = new(description)
		} else if err != nil {
			return nil, err
		}
		l.begun[key] = d
	}
	if d.first != p.Number {
		return nil, nil
	}
	delete(l.begun, key)
	return d.Change, nil
}
