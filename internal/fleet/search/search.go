// Package search lists the records that match a request's filters.
package search

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// Every record is compared with each term and value of a selector.
	maxSelectorTerms  = 100
	maxSelectorValues = 1000
)

// None is the value of a filter that finds the records without a zone, rack, pool or cluster. None of those can have this name.
const None = "-"

func valueOf(filter string) string {
	if filter == None {
		return ""
	}
	return filter
}

// A Service answers requests for lists of records.
type Service struct {
	Ledger *ledger.Ledger
	Now    func() time.Time
	Pools  pool.Service
}

// A reading is one request's view of one snapshot.
type reading struct {
	*filter
	caller   auth.Caller
	records  *inventory.Index
	nodes    *nodes.View
	pools    *pool.View
	installs *install.View
}

func (s Service) read(ctx context.Context, caller auth.Caller, req *musterv1.ListInstancesRequest) (*reading, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	return s.readAt(snapshot, caller, req)
}

func (s Service) readAt(snapshot *ledger.Snapshot, caller auth.Caller, req *musterv1.ListInstancesRequest) (_ *reading, err error) {
	r := &reading{caller: caller, records: inventory.IndexOf(snapshot), nodes: nodes.NewView(snapshot, caller, s.Now()), pools: s.Pools.View(snapshot, caller)}
	r.installs = install.NewView(snapshot, caller, s.Now())
	r.filter, err = newFilter(r, caller, req)
	return r, err
}

func (r *reading) withStatus(in *musterv1.Instance) *musterv1.Instance {
	out := r.pools.WithStatus(r.nodes.WithNode(in))
	out.Install = r.installs.Of(in)
	return out
}

// knownTotal returns how many records match, if the inventory's counts can tell. Otherwise it returns nil.
func (r *reading) knownTotal() *int {
	if !sets.New("state", "cluster", "withoutCluster", "zone", "source").HasAll(r.names...) {
		return nil
	}
	total := 0
	for g := range r.records.Groups() {
		if r.keeps(&inventory.Entry{Summary: &inventory.Summary{State: g.State, Cluster: g.Cluster, Zone: g.Zone, Source: g.Source}}) {
			total += g.Count
		}
	}
	return &total
}

// List returns one page of records, in order of name, each with its Node and its state in its pool.
func (s Service) List(ctx context.Context, caller auth.Caller, req *musterv1.ListInstancesRequest) (*musterv1.ListInstancesResponse, error) {
	r, err := s.read(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	resp, err := r.candidates.Page(ctx, req, r.query, r.keeps, r.knownTotal())
	if err != nil {
		return nil, err
	}
	for i, in := range resp.Instances {
		resp.Instances[i] = r.withStatus(in)
	}
	resp.AppliedFilters = r.names
	return resp, nil
}

// All yields every record that List would, without pages, and as of one moment.
func (s Service) All(ctx context.Context, caller auth.Caller, req *musterv1.ListInstancesRequest) (iter.Seq[*musterv1.Instance], error) {
	r, err := s.read(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	return func(yield func(*musterv1.Instance) bool) {
		for each := range r.candidates.All() {
			if r.keeps(each) && !yield(r.withStatus(each.Record().Instance)) {
				return
			}
		}
	}, nil
}

// Select returns the records that a request's filters match, in order of name. It needs at least one filter.
func (s Service) Select(snapshot *ledger.Snapshot, caller auth.Caller, req *musterv1.ListInstancesRequest) ([]*inventory.Record, error) {
	r, err := s.readAt(snapshot, caller, req)
	if err != nil {
		return nil, err
	}
	if len(r.names) == 0 {
		return nil, refusal.OfField(refusal.Invalid, "filter", "is empty, and would select every machine; give a filter such as cluster")
	}
	var found []*inventory.Record
	for each := range r.candidates.All() {
		if r.keeps(each) {
			found = append(found, each.Record())
		}
	}
	return found, nil
}

type test = func(*inventory.Entry) bool

// A filter is the conditions of one request.
type filter struct {
	names []string
	tests []test
	// query describes them for page tokens.
	query string
	// candidates has every record that may pass.
	candidates inventory.Listing
}

func (f *filter) keeps(e *inventory.Entry) bool {
	for _, passes := range f.tests {
		if !passes(e) {
			return false
		}
	}
	return true
}

// add adds a condition, unless its value is empty.
func (f *filter) add(name, value string, passes test) {
	if value != "" {
		f.names, f.tests = append(f.names, name), append(f.tests, passes)
		f.query += fmt.Sprintf("%s=%q ", name, value)
	}
}

// newFilter adds the cheapest conditions first.
func newFilter(of *reading, caller auth.Caller, req *musterv1.ListInstancesRequest) (*filter, error) {
	narrowed, err := caller.Narrow(req.Cluster)
	if err != nil {
		return nil, err
	}
	var bad refusal.Fields
	isListed := func(state musterv1.Instance_State) bool {
		return slices.Contains(req.State, state) || len(req.State) == 0 && state != record.Retired
	}
	f := &filter{tests: []test{func(e *inventory.Entry) bool { return caller.Sees(e.Cluster) && isListed(e.State) }}}

	if states := slices.Compact(slices.Sorted(slices.Values(req.State))); len(states) > 0 {
		if states[0] < record.Pending || states[len(states)-1] > record.Retired {
			bad.Add("state", "must be PENDING, ACTIVE or RETIRED")
		}
		f.add("state", fmt.Sprint(states), func(e *inventory.Entry) bool { return slices.Contains(states, e.State) })
	}
	f.add("cluster", req.Cluster, func(e *inventory.Entry) bool { return e.Cluster == narrowed.Clusters.Single() })
	if req.WithoutCluster {
		f.add("withoutCluster", "true", func(e *inventory.Entry) bool { return e.Cluster == "" })
	}
	f.add("region", req.Region, func(e *inventory.Entry) bool { return e.Region == req.Region })
	f.add("zone", req.Zone, func(e *inventory.Entry) bool { return e.Zone == valueOf(req.Zone) })
	f.add("rack", req.Rack, func(e *inventory.Entry) bool { return e.Rack == valueOf(req.Rack) })
	f.add("instanceType", req.InstanceType, func(e *inventory.Entry) bool { return e.InstanceType == req.InstanceType })
	f.add("source", req.Source, func(e *inventory.Entry) bool { return e.Source == req.Source })
	f.add("pool", req.Pool, func(e *inventory.Entry) bool { return e.Pool == valueOf(req.Pool) })
	if req.Maintenance != nil {
		f.add("maintenance", fmt.Sprint(*req.Maintenance), func(e *inventory.Entry) bool { return e.InMaintenance == *req.Maintenance })
	}
	if req.Power != musterv1.Power_STATE_UNSPECIFIED {
		if req.Power < musterv1.Power_ON || req.Power > musterv1.Power_UNKNOWN {
			bad.Add("power", "must be ON, OFF or UNKNOWN")
		}
		f.add("power", req.Power.String(), func(e *inventory.Entry) bool { return e.Power == req.Power })
	}
	if req.PoolState != musterv1.PoolStatus_STATE_UNSPECIFIED {
		f.add("poolState", req.PoolState.String(), func(e *inventory.Entry) bool { return of.pools.StateOf(e) == req.PoolState })
	}
	if req.Parked != nil {
		f.add("parked", fmt.Sprint(*req.Parked), func(e *inventory.Entry) bool {
			return pool.IsParked(of.pools.StateOf(e)) == *req.Parked
		})
	}

	selector := parseSelector(req.LabelSelector, &bad)
	f.add("labelSelector", req.LabelSelector, func(e *inventory.Entry) bool { return selector.Matches(labels.Set(e.Labels())) })
	text := parseText(req.Q, &bad)
	f.candidates = text.candidates(of.records, inventory.VisibleTo(caller).Where(func(r *inventory.Record) bool { return isListed(r.State) }))
	if valueOf(req.Rack) != "" && req.Q == "" && !isListed(record.Retired) {
		f.candidates = liveInRack(of.records, req.Rack)
	}
	f.add("q", req.Q, text.matches)
	wanted := parseStatus(req.Node, &bad)
	f.add("node", req.Node, func(e *inventory.Entry) bool {
		status, _ := of.nodes.StatusOfEntry(e)
		return status == wanted
	})
	if req.Install != musterv1.Install_STATE_UNSPECIFIED {
		if req.Install < install.Wanted || req.Install > install.Failed {
			bad.Add("install", "must be WANTED, INSTALLING, INSTALLED or FAILED")
		}
		f.add("install", req.Install.String(), func(e *inventory.Entry) bool {
			state, _ := of.installs.StateOf(e)
			return state == req.Install
		})
	}
	if req.Installing != nil {
		f.add("installing", fmt.Sprint(*req.Installing), func(e *inventory.Entry) bool {
			state, _ := of.installs.StateOf(e)
			return (state == install.Installing) == *req.Installing
		})
	}
	if req.InstallProblem != nil {
		f.add("installProblem", fmt.Sprint(*req.InstallProblem), func(e *inventory.Entry) bool {
			_, problem := of.installs.StateOf(e)
			return (problem != "") == *req.InstallProblem
		})
	}
	countedIn := record.Fold(valueOf(req.CountedIn))
	f.add("countedIn", req.CountedIn, func(e *inventory.Entry) bool {
		counted, _ := of.nodes.CountedIn(e)
		return counted == countedIn
	})
	return f, bad.Err(refusal.Invalid)
}

// liveInRack returns the live records of the racks that have a name, in any zone.
func liveInRack(ix *inventory.Index, rack string) inventory.Listing {
	var found []*inventory.Entry
	for _, zone := range ix.Zones(nil) {
		found = slices.AppendSeq(found, ix.InRack(zone, rack, nil))
	}
	return inventory.ListingOf(found)
}

func parseSelector(text string, bad *refusal.Fields) labels.Selector {
	tooLong := fmt.Sprintf("is too long; a selector has at most %d terms and %d values in all", maxSelectorTerms, maxSelectorValues)
	if strings.Count(text, ",") >= maxSelectorValues {
		bad.Add("labelSelector", "%s", tooLong)
		return nil
	}
	terms, err := labels.ParseToRequirements(text)
	if err != nil {
		bad.Add("labelSelector", "%s is not a selector (%.200s); write it like example.com/gpu=a100,tier!=edge",
			refusal.Quote(text), err)
	} else if len(terms) > maxSelectorTerms {
		bad.Add("labelSelector", "%s", tooLong)
	}
	return labels.NewSelector().Add(terms...)
}

// parseStatus also takes NotReady and not-ready.
func parseStatus(text string, bad *refusal.Fields) nodes.Status {
	var known []string
	for _, status := range nodes.Statuses {
		if strings.EqualFold(string(status), strings.ReplaceAll(text, "-", "")) {
			return status
		}
		known = append(known, string(status))
	}
	if text != "" {
		bad.Add("node", "%s is not valid; %s", refusal.Quote(text), refusal.Suggest(text, known))
	}
	return ""
}
