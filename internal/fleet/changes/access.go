package changes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const sessionKind, backupKind = "session", "backup"

// ListAccess returns one page of the tokens and sessions that gave access in a span of time.
func (s Service) ListAccess(ctx context.Context, _ auth.Caller, req *musterv1.ListAccessRequest) (*musterv1.ListAccessResponse, error) {
	var bad refusal.Fields
	since, until := parseSpan(&bad, req.Since, req.Until, s.Now())
	query := fmt.Sprintf("access %q %q", req.Since, req.Until)
	size, start, err := page.Read(req, query, page.DefaultSize)
	if err = cmp.Or(bad.Err(refusal.Invalid), err); err != nil {
		return nil, err
	}
	r, err := s.rewind(ctx)
	if err != nil {
		return nil, err
	}
	if since.IsZero() && until.IsZero() {
		since = s.Now()
	}

	resp, bytes := &musterv1.ListAccessResponse{Warnings: r.warnings(since, until)}, 0
	for _, l := range r.lives {
		isInSpan := (l.EndTime == nil || l.EndTime.AsTime().After(since)) && (until.IsZero() || l.StartTime.AsTime().Before(until))
		if !isInSpan || compareCursors(l.cursor(), start) < 0 {
			continue
		}
		if len(resp.Access) == size || bytes > page.MaxBytes {
			resp.NextPageToken = l.cursor().Token(query)
			break
		}
		resp.Access, bytes = append(resp.Access, l.Access), bytes+proto.Size(l.Access)
	}
	return resp, nil
}

// A life is an Access with the fields of its token or session, as the log writes them.
type life struct {
	*musterv1.Access
	key    string
	fields map[string]string
}

func (l *life) cursor() page.Cursor {
	return page.Cursor{Seq: uint64(l.StartTime.AsTime().UnixMicro()), Name: l.key}
}

func compareCursors(a, b page.Cursor) int {
	return cmp.Or(cmp.Compare(a.Seq, b.Seq), strings.Compare(a.Name, b.Name))
}

// A rewind goes back through the log from today's tokens. Each item has the old values of what it changed, so a token's
// grants are known even if its creation has left the log.
type rewind struct {
	lives []*life
	// open has the lives whose start it has not met yet, by key.
	open map[string]*life
	// sessionEnds has each session's expireTime by key. Only the item of its sign-in has that.
	sessionEnds map[string]string
	// logStart is the time from which the log has every item about access.
	logStart time.Time
	restores []restore
}

// A restore has lost what happened between its backup's last change and itself.
type restore struct {
	part        uint64
	from, until time.Time
}

func (s Service) rewind(ctx context.Context) (*rewind, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	r := &rewind{open: map[string]*life{}, sessionEnds: map[string]string{}}
	for name, fields := range token.Logged(snapshot) {
		r.begin(&musterv1.ChangeItem{Kind: token.Kind, Name: name}, fields)
	}
	aboutAccess := changelog.Query{Kinds: []string{token.Kind, sessionKind, backupKind}}
	for parts, err := range changelog.NewestFirst(ctx, s.Ledger, snapshot, math.MaxUint64, aboutAccess) {
		for i := 0; i < len(parts) && err == nil; i++ {
			err = r.readPart(parts[i])
		}
		if err != nil {
			return nil, err
		}
	}
	for i := range r.restores {
		r.restores[i].from, err = s.timeBefore(ctx, snapshot, r.restores[i].part)
		if err != nil {
			return nil, err
		}
	}
	r.logStart, err = changelog.Start(ctx, s.Ledger, snapshot)
	if err != nil {
		return nil, err
	}
	r.logStart = cmp.Or(r.logStart, s.Now())
	if lost := changelog.AccessLost(s.Ledger.Latest()); lost.After(r.logStart) {
		r.logStart = lost
	}
	for _, l := range r.lives {
		l.fields["expireTime"] = cmp.Or(l.fields["expireTime"], r.sessionEnds[l.key])
		l.finish()
	}
	slices.SortFunc(r.lives, func(a, b *life) int { return compareCursors(a.cursor(), b.cursor()) })
	return r, nil
}

// timeBefore returns the time of the last write before a part, or the zero time if the log has none.
func (s Service) timeBefore(ctx context.Context, snapshot *ledger.Snapshot, part uint64) (time.Time, error) {
	for parts, err := range changelog.NewestFirst(ctx, s.Ledger, snapshot, part-1, changelog.Query{}) {
		if err != nil {
			return time.Time{}, err
		}
		if len(parts) > 0 {
			return parts[0].Header.Time.AsTime(), nil
		}
	}
	return time.Time{}, nil
}

func (r *rewind) readPart(p *changelog.Part) error {
	items, err := p.Items()
	for _, item := range slices.Backward(items) {
		switch item.Kind {
		case token.Kind, sessionKind:
			r.readItem(p.Header, item.ChangeItem)
		case backupKind:
			r.restores = append(r.restores, restore{part: p.Number, until: p.Header.Time.AsTime()})
		}
	}
	return err
}

func lifeKey(item *musterv1.ChangeItem) string { return item.Name + " " + item.Id }

func (r *rewind) begin(item *musterv1.ChangeItem, fields map[string]string) *life {
	l := &life{&musterv1.Access{Name: item.Name, Kind: item.Kind}, lifeKey(item), fields}
	r.lives, r.open[l.key] = append(r.lives, l), l
	return l
}

func (r *rewind) readItem(change *musterv1.Change, item *musterv1.ChangeItem) {
	starts := slices.Contains([]string{"created", "replaced", "updated"}, item.Action)
	ends := slices.Contains([]string{"revoked", "ended", "replaced", "updated"}, item.Action)
	fields := map[string]string{}
	if starts {
		later := r.open[lifeKey(item)]
		if later == nil { // a session that nobody has ended
			later = r.begin(item, map[string]string{})
			if last := len(r.restores) - 1; last >= 0 { // a backup has no sessions
				later.EndTime, later.EndedBy = timestamppb.New(r.restores[last].until), token.RestoreActor
			}
		}
		for _, c := range item.Changes {
			later.fields[c.Field] = cmp.Or(later.fields[c.Field], c.NewValue) // a rotation may have moved the expiry since
		}
		later.StartTime, later.StartedBy, later.Address = change.Time, change.Actor, strings.Join(change.Addresses, ", ")
		if item.Kind == sessionKind {
			r.sessionEnds[later.key] = later.fields["expireTime"]
		}
		delete(r.open, later.key)
		maps.Copy(fields, later.fields)
		delete(fields, "createTime")
	}
	if ends {
		for _, c := range item.Changes {
			fields[c.Field] = c.OldValue
		}
		earlier := r.begin(item, fields)
		earlier.EndTime, earlier.EndedBy = change.Time, change.Actor
	}
}

// finish fills in what the fields say.
func (l *life) finish() {
	grant := auth.Grant{Role: l.fields["role"], Cluster: l.fields["cluster"]}
	l.Grants = strings.Split(cmp.Or(l.fields["grants"], grant.String()), ", ")
	if created, err := time.Parse(time.RFC3339, l.fields["createTime"]); err == nil && l.StartTime == nil {
		l.StartTime, l.StartedBy = timestamppb.New(created), l.fields["maker"]
	}
	expiry, err := time.Parse(time.RFC3339, l.fields["expireTime"])
	if err == nil && (l.EndTime == nil || expiry.Before(l.EndTime.AsTime())) {
		l.EndTime, l.EndedBy = timestamppb.New(expiry), ""
	}
}

func (r *rewind) warnings(since, until time.Time) (warnings []string) {
	text := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	if since.Before(r.logStart) {
		warnings = append(warnings, "the log begins at "+text(r.logStart)+
			", so tokens that ended before then, and sessions that began before then, may be missing")
	}
	for _, gap := range slices.Backward(r.restores) {
		if since.Before(gap.until) && (until.IsZero() || until.After(gap.from)) {
			warnings = append(warnings, "a backup was restored at "+text(gap.until)+", so the log lacks what happened between "+
				text(gap.from)+" and then")
		}
	}
	return warnings
}
