package address

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go4.org/netipx"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/iprange"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	maxPools = 1000
	// maxEntries is the length of the longest list in a definition.
	maxEntries  = 256
	defaultHold = time.Hour
)

// checkPut checks a definition, and gives it its usual spelling and its defaults.
func checkPut(s *ledger.Snapshot, old, next *musterv1.AddressPool) error {
	next.Paused, next.Status = false, nil
	var c record.Checker
	checkLengths(&c, next)
	if err := c.Err(refusal.Invalid); err != nil {
		return err
	}
	checkRanges(&c, next)
	checkUsers(&c, next)
	checkLimits(&c, next)
	if err := c.Err(refusal.Invalid); err != nil {
		return err
	}

	p, others := newPool(next), catalogOf(s)
	if len(p.usable.Ranges()) == 0 {
		return refusal.OfField(refusal.Invalid, "exclude", "leaves no address to hand out; exclude less")
	}
	if old == nil && len(others.all) >= maxPools {
		return refusal.New(refusal.WrongState, "there are %d address pools, which is the limit; delete one first", maxPools)
	}
	if err := checkNoOverlap(p, others.all); err != nil || old == nil {
		return err
	}
	return checkNothingStranded(indexOf(s), others.byName[old.Name], p)
}

func checkLengths(c *record.Checker, p *musterv1.AddressPool) {
	check := func(field string, list []string) {
		if len(list) > maxEntries {
			c.Add(field, "%d entries are over the limit of %d; make several pools", len(list), maxEntries)
		}
	}
	check("ranges", p.Ranges)
	check("exclude", p.Exclude)
	check("clusters", p.Clusters)
	check("namespaces", p.Namespaces)
}

func checkRanges(c *record.Checker, p *musterv1.AddressPool) {
	if len(p.Ranges) == 0 {
		c.Add("ranges", "is required; give a CIDR such as 192.0.2.128/26, or a range such as 192.0.2.10-192.0.2.20")
	}
	var ranges []iprange.Range
	for i, text := range p.Ranges {
		r, err := parsePoolRange(text)
		if err != nil {
			c.Add(record.Item("ranges", i), "%s %v", refusal.Quote(text), err)
			continue
		}
		if earlier := slices.IndexFunc(ranges, overlaps(r)); earlier >= 0 {
			c.Add(record.Item("ranges", i), "%s overlaps %s of the same pool; list each address once", r.Text, ranges[earlier].Text)
		}
		ranges, p.Ranges[i] = append(ranges, r), r.Text
	}
	for i, text := range p.Exclude {
		r, err := parsePoolRange(text)
		switch {
		case err != nil:
			c.Add(record.Item("exclude", i), "%s %v", refusal.Quote(text), err)
		case len(ranges) == len(p.Ranges) && !slices.ContainsFunc(ranges, overlaps(r)):
			c.Add(record.Item("exclude", i), "%s is outside the ranges; correct it, or remove it", r.Text)
		default:
			p.Exclude[i] = r.Text
		}
	}
}

func overlaps(r iprange.Range) func(iprange.Range) bool {
	return func(other iprange.Range) bool { return r.Overlaps(other.IPRange) }
}

func checkUsers(c *record.Checker, p *musterv1.AddressPool) {
	if len(p.Clusters) == 0 {
		c.Add("clusters", `is required; name the clusters that may use the pool, or "*" for all`)
	}
	for i, text := range p.Clusters {
		p.Clusters[i] = record.Fold(text)
		switch path := record.Item("clusters", i); p.Clusters[i] {
		case "":
			c.Add(path, "is empty; name a cluster, or remove the entry")
		case allClusters:
		default:
			c.Word(path, p.Clusters[i])
		}
	}
	for i, text := range p.Namespaces {
		p.Namespaces[i] = strings.TrimSpace(text)
		if len(content.IsDNS1123Label(p.Namespaces[i])) > 0 {
			c.Add(record.Item("namespaces", i), "%s is not the name of a namespace; for all namespaces, leave the list empty",
				refusal.Quote(text))
		}
	}
}

func checkLimits(c *record.Checker, p *musterv1.AddressPool) {
	if p.Hold == nil {
		p.Hold = durationpb.New(defaultHold)
	}
	if hold := p.Hold.AsDuration(); !p.Hold.IsValid() || hold < 0 || hold > forgetAfter {
		c.Add("hold", "%v is not valid; use from 0s to 30 days", hold)
	}
	if p.MaxPerCluster < 0 {
		c.Add("maxPerCluster", "%d is negative; use 0 for no limit", p.MaxPerCluster)
	}
}

func checkNoOverlap(p *pool, others []*pool) error {
	for _, other := range others {
		if other.Name == p.Name || !other.all.Overlaps(p.all) {
			continue
		}
		var both netipx.IPSetBuilder
		both.AddSet(p.all)
		both.Intersect(other.all)
		shared, _ := both.IPSet()
		return refusal.OfField(refusal.Taken, "ranges", "%s is in the address pool %s too; pools may not overlap, "+
			"so exclude it from one of them, or open that pool to more clusters", shared.Ranges()[0], other.Name)
	}
	return nil
}

// checkNothingStranded refuses an edit after which an address in use would be outside the pool, or closed to its cluster.
func checkNothingStranded(ix *index, old, next *pool) error {
	var outside, closed []*entry
	for _, e := range ix.inUse(old) {
		isShutOut := func(cluster string) bool { return !next.isOpenTo(cluster) }
		switch {
		case !next.all.Contains(e.ip):
			outside = append(outside, e)
		case slices.ContainsFunc(e.clusters(), isShutOut):
			closed = append(closed, e)
		}
	}
	var bad refusal.Fields
	if len(outside) > 0 {
		bad.Add("ranges", "would leave out %s; %s", enumerate(outside), freeThemFirst)
	}
	if len(closed) > 0 {
		bad.Add("clusters", "would shut out the cluster that has %s; %s", enumerate(closed), freeThemFirst)
	}
	return bad.Err(refusal.WrongState)
}

const freeThemFirst = "first move or delete such Services, and free reservations with muster address release"

func checkDelete(s *ledger.Snapshot, old *musterv1.AddressPool) error {
	inUse := indexOf(s).inUse(newPool(old))
	if len(inUse) > 0 {
		return refusal.New(refusal.WrongState, "the address pool %s is in use: %s; %s", old.Name, enumerate(inUse), freeThemFirst)
	}
	return nil
}

func enumerate(entries []*entry) string {
	return inventory.Enumerate(entries, func(e *entry) string { return fmt.Sprintf("%s (%s)", e.ip, e.describeOwner(nil)) })
}
