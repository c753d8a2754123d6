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

	cluster string
	// machineID is that of the record that the request means, if it still exists. Otherwise it is the request's text.
	machineID, machineName string
}

func newFilter(s *ledger.Snapshot, caller auth.Caller, req *musterv1.ListChangesRequest, now time.Time) (*filter, error) {
	const day = 24 * time.Hour
	var bad refusal.Fields
	f := &filter{
		caller: caller, actor: req.Actor, reason: strings.ToLower(strings.TrimSpace(req.Reason)),
		since: parseTime(&bad, "since", req.Since, now, 0), until: parseTime(&bad, "until", req.Until, now, day),
		machineID: strings.TrimSpace(req.Machine), machineName: record.FoldName(req.Machine), withoutAutomatic: req.WithoutAutomatic,
	}
	if len(bad) == 0 && strings.TrimSpace(req.Until) != "" && !f.until.After(f.since) {
		bad.Add("until", "%s is not later than since, which is %s; swap them", refusal.Quote(req.Until), refusal.Quote(req.Since))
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

func (f *filter) selects(write *musterv1.Change) bool {
	at := write.Time.AsTime()
	return !at.Before(f.since) && (f.until.IsZero() || at.Before(f.until)) &&
		(f.actor == "" || write.Actor == f.actor) &&
		(f.reason == "" || strings.Contains(strings.ToLower(write.Reason), f.reason))
}

func (f *filter) leavesOut(write *musterv1.Change) bool { return f.withoutAutomatic && write.Automatic }

// countShown counts the items of a part that the filter shows.
func (f *filter) countShown(p *changelog.Part) (changelog.Counts, error) {
	counts, err := f.countOfMachine(p)
	return slices.DeleteFunc(slices.Clone(counts), func(c *musterv1.ChangeCount) bool {
		inCluster := f.cluster == "" || c.Cluster == f.cluster || c.FormerCluster == f.cluster
		return !inCluster || !mayRead(f.caller, c.Kind, c.Cluster)
	}), err
}

func (f *filter) countOfMachine(p *changelog.Part) (counts changelog.Counts, _ error) {
	if f.machineID == "" {
		return p.Counts()
	}
	if !p.Mentions(f.machineID) && !p.Mentions(f.machineName) {
		return nil, nil
	}
	items, err := p.Items()
	for _, item := range items {
		isOfMachine := item.Kind == inventory.Kind || item.Kind == install.Kind
		if isOfMachine && (item.Id == f.machineID || item.Name == f.machineName) {
			counts.AddItem(item.ChangeItem)
		}
	}
	return counts, err
}
