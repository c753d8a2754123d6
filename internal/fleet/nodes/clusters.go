package nodes

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Clusters returns every cluster that has live records or has reported, in order of name.
func (v *View) Clusters() []*musterv1.Cluster {
	all := map[string]*musterv1.Cluster{}
	named := func(name string) *musterv1.Cluster {
		if all[name] == nil {
			all[name] = v.describe(name)
		}
		return all[name]
	}
	for name := range v.reports.clusters.Scan {
		if v.sees(name) {
			v.countNodes(named(name))
		}
	}
	for e := range v.records.Unsorted() {
		if !e.Live() || !v.caller.Sees(e.Cluster) {
			continue
		}
		if cluster, status := v.CountedIn(e); e.Active() {
			countMachine(named(cluster), e, status)
		} else {
			named(cluster).Pending++
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b *musterv1.Cluster) int { return strings.Compare(a.Name, b.Name) })
}

// CountedIn returns the cluster whose counts include a record, and what StatusOf says of it. An active machine counts
// where its Node is, and any other record in the cluster that it names.
func (v *View) CountedIn(e *inventory.Entry) (cluster string, _ Status) {
	status, n := v.StatusOfEntry(e)
	if n != nil && e.Active() {
		return n.Cluster, status
	}
	return e.Cluster, status
}

// SilentClusters returns the caller's silent clusters in order of name, without their counts.
func (v *View) SilentClusters() (found []*musterv1.Cluster) {
	silence := v.Silence()
	for _, name := range slices.Sorted(maps.Keys(silence)) {
		if silence[name] && v.sees(name) {
			found = append(found, v.describe(name))
		}
	}
	return found
}

// Sum adds up the counts of clusters. The sum is silent if they all are.
func Sum(clusters []*musterv1.Cluster) *musterv1.Cluster {
	total := &musterv1.Cluster{Name: "(total)", Silent: true}
	for _, c := range clusters {
		total.Silent = total.Silent && c.Silent
		total.Machines += c.Machines
		total.Ready += c.Ready
		total.NotReady += c.NotReady
		total.WithoutNode += c.WithoutNode
		total.Unknown += c.Unknown
		total.InMaintenance += c.InMaintenance
		total.Pending += c.Pending
		total.NodesWithoutMachine += c.NodesWithoutMachine
		total.NodesWaiting += c.NodesWaiting
		total.NodesFrozen += c.NodesFrozen
		total.NodesRetired += c.NodesRetired
	}
	return total
}

func countMachine(c *musterv1.Cluster, e *inventory.Entry, status Status) {
	c.Machines++
	if e.InMaintenance {
		c.InMaintenance++
	}
	switch status {
	case Ready:
		c.Ready++
	case NotReady:
		c.NotReady++
	case None:
		c.WithoutNode++
	case Unknown:
		c.Unknown++
	}
}

func (v *View) countNodes(c *musterv1.Cluster) {
	if c.Silent {
		return
	}
	for n := range OfCluster(v.snapshot, c.Name) {
		if v.lacksMachine(n) {
			c.NodesWithoutMachine++
		}
		switch n.Outcome {
		case musterv1.InstanceNode_WAITING:
			c.NodesWaiting++
		case musterv1.InstanceNode_FROZEN:
			c.NodesFrozen++
		case musterv1.InstanceNode_RETIRED:
			c.NodesRetired++
		default:
		}
	}
}

// describe returns a cluster without its counts.
func (v *View) describe(name string) *musterv1.Cluster {
	out := &musterv1.Cluster{Name: name}
	c, reported := v.reports.clusters.Get(name)
	if !v.sees(name) {
		c, reported = cluster{}, false
	}
	out.ShimVersion = c.Version
	if !c.LastComplete.IsZero() {
		out.LastSeenTime = timestamppb.New(c.LastComplete)
	}
	switch {
	case reported:
		out.Problem = c.problem(name, v.now)
	case name != "":
		out.Problem = "no shim has reported under this name; install or upgrade muster-ccm there, with this name as its cluster"
	case v.reports.clusters.Len() == 0:
		out.Problem = "no shim has reported; install or upgrade muster-ccm"
	case !v.allReporting():
		out.Problem = "these machines have no cluster, so their Nodes may be in one that is silent"
	}
	out.Silent = out.Problem != ""
	return out
}

// problem says why a cluster that has reported is silent. It is empty if the cluster is not.
func (s shim) problem(cluster string, now time.Time) string {
	switch {
	case !s.silent(now):
		return ""
	case recent(s.LastDuplicate, now):
		return duplicateProblem(cluster)
	case recent(s.LastContact, now):
		return "its shim has not yet reported all of its Nodes; if this lasts, read the log of muster-ccm"
	default:
		return "its shim has not reported for three minutes; read the log of muster-ccm, " +
			"or run muster forget-cluster if the cluster is gone"
	}
}

// ForgetCluster deletes the reports of a cluster that is gone, which would otherwise count as silent for ever.
func (s *Service) ForgetCluster(ctx context.Context, caller auth.Caller, req *musterv1.ForgetClusterRequest) (*musterv1.Cluster, error) {
	name, err := caller.Scope(req.Cluster)
	if err != nil {
		return nil, err
	}
	check := func(snapshot *ledger.Snapshot) (*musterv1.Cluster, error) {
		c, reported := reportsOf(snapshot).clusters.Get(name)
		switch {
		case !reported && !everReported.Get(snapshot, everReportedKey(name)):
			return nil, refusal.OfField(refusal.NotFound, "cluster",
				"no shim has reported under the name %s; muster status lists the clusters", refusal.Quote(name))
		case recent(c.LastContact, s.now()):
			return nil, refusal.New(refusal.WrongState,
				"the cluster %s still reports; stop its shim, and wait three minutes", refusal.Quote(name))
		}
		return NewView(snapshot, caller, s.now()).describe(name), nil
	}
	if !req.ValidateOnly {
		_, err := writeAll(ctx, s, func(snapshot *ledger.Snapshot) (_ *musterv1.Cluster, ops []store.Op, err error) {
			for n := range OfCluster(snapshot, name) {
				ops = append(ops, store.Op{Bucket: Bucket, Key: keyOfNode(n)})
			}
			_, err = check(snapshot)
			return nil, ops, err
		})
		if err != nil {
			return nil, err
		}
	}
	return changelog.Apply(ctx, s.ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Cluster, error) {
		tx.Write(store.Op{Bucket: Bucket, Key: keyOf(name, "")}, store.Op{Bucket: everReported.Bucket, Key: everReportedKey(name)})
		tx.Log(&musterv1.ChangeItem{Kind: "cluster", Action: "forgot", Name: name, Cluster: name})
		return check(tx.Snapshot)
	})
}
