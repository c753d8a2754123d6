// Package changes shows the change log, and undoes its entries.
package changes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/roll"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Service answers the requests of ChangeService.
type Service struct {
	Ledger *ledger.Ledger
	Now    func() time.Time
	Edits  edit.Service
}

// bootRoles may read boot profiles and subnets.
var bootRoles = []string{auth.Admin, auth.Auditor, auth.Provisioner, auth.Deployer}

func isAuditor(caller auth.Caller) bool { return caller.Grants.Have(auth.Admin, auth.Auditor) }

// mayRead reports whether a caller may read the resources of a kind in a cluster, and so their changes.
func mayRead(caller auth.Caller, kind, cluster string) bool {
	switch kind {
	case inventory.Kind, install.Kind, pool.Table.Noun:
		return caller.Sees(cluster)
	case address.Kind, address.Table.Noun, roll.Kind: // an entry without a cluster may name those of several
		return caller.Owns(cluster)
	case profile.Table.Noun, subnet.Table.Noun:
		return caller.Grants.HaveIn(cluster, bootRoles...)
	default:
		return isAuditor(caller)
	}
}

// readableClusters has every cluster for which mayRead can be true. It is nil if that may be any.
func readableClusters(caller auth.Caller) []string {
	reachesFurther := func(g auth.Grant) bool { return !caller.Owns(g.Cluster) }
	if len(caller.Clusters) == 0 || isAuditor(caller) || slices.ContainsFunc(caller.Grants, reachesFurther) {
		return nil
	}
	return append([]string{""}, caller.Clusters...)
}

// auditedKinds are those that only admins and auditors read.
var auditedKinds = []string{token.Kind, sessionKind, "authority", "cluster", backupKind}

// kinds has every kind of item.
var kinds = slices.Concat([]string{
	inventory.Kind, install.Kind, pool.Table.Noun, address.Kind, address.Table.Noun, roll.Kind, profile.Table.Noun, subnet.Table.Noun,
}, auditedKinds)

// hiddenKinds depends only on the caller's roles, so it tells nothing of what the log has.
func hiddenKinds(caller auth.Caller) []string {
	switch {
	case isAuditor(caller):
		return nil
	case caller.Grants.Have(bootRoles...):
		return auditedKinds
	default:
		return slices.Concat([]string{profile.Table.Noun, subnet.Table.Noun}, auditedKinds)
	}
}

// find returns a change, if the caller may read any of it.
func (s Service) find(ctx context.Context, caller auth.Caller, id string) (*changelog.Change, *musterv1.Change, error) {
	id = strings.TrimSpace(id)
	found, err := changelog.Find(ctx, s.Ledger, id)
	if err != nil {
		return nil, nil, err
	}
	if all := found[id]; len(all) > 0 {
		own := slices.IndexFunc(all, func(c *changelog.Change) bool { return c.Actor == caller.Name })
		logged := all[max(own, 0)]
		d, err := s.describe(ctx, logged, nil, &filter{caller: caller})
		if err != nil || d.Count > 0 {
			return logged, d.Change, err
		}
	}
	return nil, nil, refusal.New(refusal.NotFound,
		"the log has no change %s; muster history lists those that it has", refusal.Quote(id))
}

// Get returns a change, and one page of its items.
func (s Service) Get(ctx context.Context, caller auth.Caller, req *musterv1.GetChangeRequest) (*musterv1.GetChangeResponse, error) {
	logged, change, err := s.find(ctx, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	query := "items of " + logged.ID
	size, start, err := page.Read(req, query, page.DefaultSize)
	if err != nil {
		return nil, err
	}
	resp, bytes := &musterv1.GetChangeResponse{Change: change}, 0
	err = logged.Items(ctx, s.Ledger, changelog.Position(start.Seq), func(item changelog.Item) bool {
		if !mayRead(caller, item.Kind, item.Cluster) {
			return true
		}
		if len(resp.Items) == size || bytes > page.MaxBytes {
			resp.NextPageToken = page.Cursor{Seq: uint64(item.Position)}.Token(query)
			return false
		}
		item.Changes = inventory.ChangesOf(item.ChangeItem)
		resp.Items = append(resp.Items, item.ChangeItem)
		bytes += proto.Size(item.ChangeItem)
		return true
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// A description is a change as if it had only the items that a filter shows.
type description struct {
	*musterv1.Change
	// first is the number of its first part that the filter selects. A list has the change in that place.
	first  uint64
	counts changelog.Counts
}

// describe reads a change's parts, unless the known one is all that it has.
func (s Service) describe(ctx context.Context, logged *changelog.Change, known *changelog.Part, f *filter) (*description, error) {
	d := &description{Change: &musterv1.Change{Id: logged.ID, Actor: logged.Actor, Automatic: true, Partial: logged.Partial}}
	parts := logged.Parts(ctx, s.Ledger, 0)
	if known != nil && len(logged.Numbers) == 1 {
		parts = func(yield func(*changelog.Part, error) bool) { yield(known, nil) }
	}
	for p, err := range parts {
		if err == nil {
			err = d.add(p, f)
		}
		if err != nil {
			return d, err
		}
	}
	d.summarize()
	return d, nil
}

func (d *description) add(p *changelog.Part, f *filter) error {
	d.Time, d.Reason = cmp.Or(d.Time, p.Header.Time), cmp.Or(d.Reason, p.Header.Reason)
	d.Automatic = d.Automatic && p.Header.Automatic
	if isAuditor(f.caller) {
		d.Addresses, d.Credentials = addNew(d.Addresses, p.Header.Addresses), addNew(d.Credentials, p.Header.Credentials)
	}
	shown, err := f.countShown(p)
	for _, count := range shown {
		d.counts.Add(count)
	}
	if d.first == 0 && len(shown) > 0 && f.selects(p.Header) && !f.leavesOut(p.Header) {
		d.first = p.Number
	}
	return err
}

const maxCounts = 100

// addNew adds the texts that a list lacks, while it has room.
func addNew(list, texts []string) []string {
	for _, text := range texts {
		if len(list) < maxCounts && !slices.Contains(list, text) {
			list = append(list, text)
		}
	}
	return list
}

func (d *description) summarize() {
	d.Counts = d.counts[:min(len(d.counts), maxCounts)]
	var totals []*musterv1.ChangeCount // by kind and action
	for _, c := range d.counts {
		d.Count += c.Count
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
	if d.Partial {
		phrases = append(phrases, "the rest has left the log")
	}
	d.Summary = strings.Join(phrases, "; ")
}

// phrase says what was done, such as "updated 200 machines (taints, zone)" or "deleted the boot profile default".
func phrase(c *musterv1.ChangeCount) string {
	var object string
	switch {
	case c.Count > 1:
		object = words.Count(c.Count, c.Kind)
	case c.Kind == inventory.Kind:
		object = c.FirstName
	case c.Kind == install.Kind:
		object = "the installation of " + c.FirstName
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
