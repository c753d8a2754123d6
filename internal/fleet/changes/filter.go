package changes

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/duration"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A filter selects writes, and shows some of their items. One that has only a caller shows all that the caller may read.
type filter struct {
	caller           auth.Caller
	since, until     time.Time
	actor, reason    string
	withoutAutomatic bool

	cluster, kind, name string
	// machineID is that of the record that the request means, if it still exists. Otherwise it is the request's text.
	machineID, machineName string
}

func newFilter(s *ledger.Snapshot, caller auth.Caller, req *musterv1.ListChangesRequest, now time.Time) (*filter, error) {
	var bad refusal.Fields
	f := &filter{
		caller: caller, actor: req.Actor, reason: strings.ToLower(strings.TrimSpace(req.Reason)),
		kind: strings.ToLower(strings.TrimSpace(req.Kind)), name: strings.TrimSpace(req.Name),
		machineID: strings.TrimSpace(req.Machine), machineName: record.FoldName(req.Machine), withoutAutomatic: req.WithoutAutomatic,
	}
	f.since, f.until = parseSpan(&bad, req.Since, req.Until, now)
	if f.kind != "" && !slices.Contains(kinds, f.kind) {
		bad.Add("kind", "%s is not a kind; %s", refusal.Quote(req.Kind), refusal.Suggest(f.kind, kinds))
	}
	if f.machineID != "" {
		if r, err := inventory.IndexOf(s).Lookup(caller, req.Machine); err == nil {
			f.machineID = r.Id
		}
	}
	narrowed, err := caller.Narrow(req.Cluster)
	if req.Cluster != "" {
		f.cluster = narrowed.Clusters.Single()
	}
	return f, cmp.Or(bad.Err(refusal.Invalid), err)
}

// parseSpan returns the zero time for an end that is not given.
func parseSpan(bad *refusal.Fields, sinceText, untilText string, now time.Time) (since, until time.Time) {
	const day = 24 * time.Hour
	since, until = parseTime(bad, "since", sinceText, now, 0), parseTime(bad, "until", untilText, now, day)
	if len(*bad) == 0 && strings.TrimSpace(untilText) != "" && !until.After(since) {
		bad.Add("until", "%s is not later than since, which is %s; swap them", refusal.Quote(untilText), refusal.Quote(sinceText))
	}
	return since, until
}

// parseTime takes a date to mean so long after its midnight in UTC.
func parseTime(bad *refusal.Fields, field, text string, now time.Time, afterMidnight time.Duration) time.Time {
	text = strings.TrimSpace(text)
	if d, err := duration.Parse(text); err == nil && d > 0 {
		return now.Add(-d)
	}
	if t, err := time.Parse(time.DateOnly, text); err == nil {
		return t.Add(afterMidnight)
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil && text != "" {
		bad.Add(field, "%s is not valid; use a duration such as 24h or 7d, or a time such as 2026-03-01 or 2026-03-01T12:00:00Z",
			refusal.Quote(text))
	}
	return t
}

// query lets the log skip most of the parts that the filter would not show.
func (f *filter) query() changelog.Query {
	q := changelog.Query{Since: f.since, Until: f.until, Actor: f.actor}
	if f.kind != "" {
		q.Kinds = []string{f.kind}
	}
	if f.cluster != "" {
		q.Clusters = []string{f.cluster}
	} else {
		q.Clusters = readableClusters(f.caller)
	}
	if f.name != "" {
		q.Subjects = []string{f.name}
	} else if f.machineID != "" {
		q.Subjects = []string{f.machineID, f.machineName}
	}
	return q
}

func (f *filter) selects(write *musterv1.Change) bool {
	at := write.Time.AsTime()
	return !at.Before(f.since) && (f.until.IsZero() || at.Before(f.until)) &&
		(f.actor == "" || write.Actor == f.actor) &&
		(f.reason == "" || strings.Contains(strings.ToLower(write.Reason), f.reason))
}

func (f *filter) leavesOut(write *musterv1.Change) bool { return f.withoutAutomatic && write.Automatic }

// countShown counts the items of a part that the filter shows.
func (f *filter) countShown(p *changelog.Part) (changelog.Counts, error) {
	counts, err := f.countNamed(p)
	return slices.DeleteFunc(slices.Clone(counts), func(c *musterv1.ChangeCount) bool {
		inCluster := f.cluster == "" || c.Cluster == f.cluster || c.FormerCluster == f.cluster
		return !inCluster || f.kind != "" && c.Kind != f.kind || !mayRead(f.caller, c.Kind, c.Cluster)
	}), err
}

// countNamed counts the items of the filter's machine and name.
func (f *filter) countNamed(p *changelog.Part) (counts changelog.Counts, _ error) {
	if f.machineID == "" && f.name == "" {
		return p.Counts()
	}
	if !p.Mentions(f.name) || !p.Mentions(f.machineID) && !p.Mentions(f.machineName) {
		return nil, nil
	}
	items, err := p.Items()
	for _, item := range items {
		isOfMachine := (item.Kind == inventory.Kind || item.Kind == install.Kind) && (item.Id == f.machineID || item.Name == f.machineName)
		if (f.machineID == "" || isOfMachine) && (f.name == "" || item.Name == f.name) {
			counts.AddItem(item.ChangeItem)
		}
	}
	return counts, err
}
