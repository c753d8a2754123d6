package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// checkCluster fails if the cluster that was explained looks mistyped. The shim would leave
// running Nodes alone under such a name, and the user would think that all is well.
//
// It is not enough that no record has the cluster, because records without one serve any cluster.
func checkCluster(ctx context.Context, s *session.Session, cluster string, all []explanation) error {
	someHaveRecords := slices.ContainsFunc(all, func(e explanation) bool { return e.InstanceID != "" })
	someAreElsewhere := slices.ContainsFunc(all, func(e explanation) bool { return e.inOtherCluster })
	if cluster == "" || someHaveRecords && !someAreElsewhere {
		return nil
	}

	clusters, err := clustersInUse(ctx, s)
	if err != nil {
		return err
	}
	isThisOne := func(name string) bool { return strings.EqualFold(name, cluster) }
	if len(clusters) == 0 || slices.ContainsFunc(clusters, isThisOne) {
		return nil
	}
	for i, name := range clusters {
		clusters[i] = refusal.Quote(name)
	}
	return fmt.Errorf("no record has the cluster %s, but there are records in %s; "+
		"correct the cluster, or give it to its machines: muster set NAME --cluster CLUSTER",
		refusal.Quote(cluster), words.FirstN(clusters))
}

// clustersInUse returns the clusters of the records that the token may see, in order.
// It reads the start of a watch, because the shim's token may explain and watch, but not list.
func clustersInUse(ctx context.Context, s *session.Session) ([]string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.WatchInstances(ctx, new(musterv1.WatchInstancesRequest))
	if err != nil {
		return nil, err
	}
	clusters := map[string]bool{}
	for {
		event, err := stream.Recv()
		if err != nil {
			return nil, err
		}
		if event.Type == musterv1.WatchInstancesResponse_SYNCED {
			return slices.Sorted(maps.Keys(clusters)), nil
		}
		if cluster := event.Instance.GetCluster(); cluster != "" {
			clusters[cluster] = true
		}
	}
}
