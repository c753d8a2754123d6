package nodes

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// The limits on what is stored.
const (
	maxNodesInCluster = 20_000
	maxNodes          = 500_000
	maxClusters       = 10_000
)

// restampAfter keeps a report that has no news from causing a commit, unless the stored times are this old.
const restampAfter = 20 * time.Second

// A report is a request that has been checked.
type report struct {
	*musterv1.ReportNodesRequest
	cluster string
	// wanted has each Node as it is to be stored, or nil if it is to be deleted.
	wanted map[string]*musterv1.Node
}

// Report stores the changes of a cluster's Nodes, and notes that its shim is alive.
func (s *Service) Report(ctx context.Context, caller auth.Caller, req *musterv1.ReportNodesRequest) (*musterv1.ReportNodesResponse, error) {
	r, err := readReport(caller, req)
	if err != nil {
		return nil, err
	}
	if err := s.checkRate(r.cluster); err != nil {
		return nil, err
	}
	now := s.now().Truncate(time.Microsecond)
	return writeAll(ctx, s, func(snapshot *ledger.Snapshot) (*musterv1.ReportNodesResponse, []store.Op, error) {
		resp, ops, err := r.plan(reportsOf(snapshot), now)
		first := appendDeleted(appendEverReported(nil, snapshot, r.cluster), ops, snapshot, now)
		return resp, appendEnded(append(first, ops...), snapshot, now), err
	})
}

func (r *report) plan(stored *reports, now time.Time) (*musterv1.ReportNodesResponse, []store.Op, error) {
	old, known := stored.clusters.Get(r.cluster)
	if !known && stored.clusters.Len() >= maxClusters {
		return nil, nil, refusal.New(refusal.WrongState,
			"%d clusters have reported, which is the limit; remove old ones with muster forget-cluster", maxClusters)
	}
	next, resp := old.shim, new(musterv1.ReportNodesResponse)
	otherCluster := old.ClusterUID != "" && r.ClusterUid != "" && old.ClusterUID != r.ClusterUid
	if otherCluster && recent(old.LastContact, now) {
		restamp(&next.LastDuplicate, now)
		resp.Digest, resp.Problem = old.digest, duplicateProblem(r.cluster)
		ops, err := appendShim(nil, r.cluster, old.shim, next)
		return resp, ops, err
	}
	if otherCluster { // the cluster has been rebuilt, or the one that had its name is gone
		next = shim{}
	}

	ops, totals, err := r.planNodes(stored, old, now)
	if err != nil {
		return nil, nil, err
	}
	next.ClusterUID, next.Version, next.MayDrain = r.ClusterUid, r.ShimVersion, r.MayDrain
	restamp(&next.LastContact, now)
	if totals.digest == r.Digest {
		restamp(&next.LastComplete, now)
	}
	resp.Digest = totals.digest
	// The shim comes last, so that the cluster counts as complete only once its Nodes are stored.
	ops, err = appendShim(ops, r.cluster, old.shim, next)
	return resp, ops, err
}

// planNodes returns the ops that are still to be made, and the cluster's totals after them.
func (r *report) planNodes(stored *reports, old cluster, now time.Time) (ops []store.Op, after cluster, _ error) {
	after = old
	if r.Replaces != nil {
		for n := range withPrefix(stored.nodes, keyOf(r.cluster, ""), keyOf(r.cluster, r.Replaces.After)) {
			if r.Replaces.Through != "" && n.Name > r.Replaces.Through {
				break
			}
			if _, listed := r.wanted[n.Name]; !listed && n.Name != r.Replaces.After {
				after.count(n, -1)
				ops = append(ops, store.Op{Bucket: Bucket, Key: keyOf(r.cluster, n.Name)})
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.wanted)) {
		op := store.Op{Bucket: Bucket, Key: keyOf(r.cluster, name)}
		was, found := stored.nodes.Get(op.Key)
		next := proto.CloneOf(r.wanted[name])
		if next != nil {
			next.Cluster, next.Name, next.ObserveTime = r.cluster, name, was.GetObserveTime()
		}
		if proto.Equal(was, next) {
			continue
		}
		if found {
			after.count(was, -1)
		}
		if next != nil {
			after.count(next, +1)
			next.Cluster, next.Name, next.ObserveTime = "", "", timestamppb.New(now) // the key has the names
			var err error
			if op.Value, err = proto.Marshal(next); err != nil {
				return nil, after, err
			}
		}
		ops = append(ops, op)
	}

	added := after.nodes - old.nodes
	if added > 0 && (after.nodes > maxNodesInCluster || stored.nodes.Len()+added > maxNodes) {
		return nil, after, refusal.New(refusal.WrongState,
			"the daemon keeps at most %d Nodes of one cluster, and %d in all; remove old clusters with muster forget-cluster",
			maxNodesInCluster, maxNodes)
	}
	return ops, after, nil
}

func restamp(t *time.Time, now time.Time) {
	if now.Sub(*t).Abs() > restampAfter {
		*t = now.UTC()
	}
}

func appendShim(ops []store.Op, cluster string, old, next shim) ([]store.Op, error) {
	if old == next {
		return ops, nil
	}
	value, err := json.Marshal(next)
	return append(ops, store.Op{Bucket: Bucket, Key: keyOf(cluster, ""), Value: value}), err
}

func duplicateProblem(cluster string) string {
	const advice = "as cluster in its cloud-config, or as the chart's config.cluster"
	if cluster == "" {
		return "several clusters report without a name; name each one, " + advice
	}
	return fmt.Sprintf("several clusters report under the name %s; give each its own name, %s. "+
		"If the cluster was rebuilt, this passes in three minutes", cluster, advice)
}
