package reports

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/version"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

var (
	errIgnored     = errors.New("the report was ignored")
	errCacheBehind = errors.New("the API server has another number of Nodes than the shim's cache")
	errOtherWriter = errors.New("the daemon has other Nodes than were just sent; check that no other shim has this cluster's name")
)

// report brings the daemon up to date.
func (c *Controller) report(ctx context.Context) error {
	if err := c.readClusterUID(ctx); err != nil {
		return fmt.Errorf("read the namespace kube-system: %w", err)
	}
	count, err := c.countNodes(ctx)
	if err != nil {
		return fmt.Errorf("count the Nodes: %w", err)
	}
	c.updateNodeList()
	digest, cacheBehind := c.nodes.digest, count != len(c.nodes.byName)
	if cacheBehind {
		digest = ^digest // the changes are still worth having, but the daemon must not take its list for complete
	}
	stored, err := c.send(ctx, c.nodes.requestsFor(sets.List(c.unsent)), digest)
	if err != nil {
		return err
	}
	clear(c.unsent)
	if cacheBehind {
		return errCacheBehind
	}
	if stored == digest {
		return nil
	}

	klog.V(1).InfoS("Reporting every Node", "count", count)
	stored, err = c.send(ctx, c.nodes.requestsForAll(), digest)
	if err == nil && stored != digest {
		return errOtherWriter
	}
	return err
}

// send returns the daemon's digest after the last request.
func (c *Controller) send(ctx context.Context, requests []*musterv1.ReportNodesRequest, digest uint64) (stored uint64, _ error) {
	// One deadline for them all, so that the daemon does not get a digest long after it was checked.
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	for _, req := range requests {
		req.Cluster, req.ClusterUid, req.Digest = c.Planner.Cluster, c.clusterUID, digest
		req.MayDrain = c.DrainStatus != nil
		req.ShimVersion = truncate(version.String(), wire.MaxReportedWord)
		if err := c.limiter.Wait(ctx); err != nil {
			return 0, err
		}
		resp, err := c.Daemon.ReportNodes(ctx, req)
		if err != nil {
			return 0, err
		}
		if resp.Problem != "" {
			return 0, fmt.Errorf("%w: %s", errIgnored, resp.Problem)
		}
		stored = resp.Digest
	}
	return stored, nil
}

// countNodes asks the API server, with a consistent read. The cache cannot tell that its watch has stopped.
func (c *Controller) countNodes(ctx context.Context) (count int, _ error) {
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	options := metav1.ListOptions{Limit: 1}
	for {
		page, err := c.Kube.CoreV1().Nodes().List(ctx, options)
		if err != nil {
			return 0, err
		}
		count += len(page.Items)
		switch {
		case page.Continue == "":
			return count, nil
		case page.RemainingItemCount != nil:
			return count + int(*page.RemainingItemCount), nil
		}
		options = metav1.ListOptions{Limit: 500, Continue: page.Continue} // an API server need not count the rest
	}
}

// readClusterUID goes on without the UID if the shim lacks the right to read it, and then asks again once a minute.
func (c *Controller) readClusterUID(ctx context.Context) error {
	if c.clusterUID != "" || time.Since(c.uidAskedAt) < heartbeatInterval {
		return nil
	}
	uid, err := c.ClusterUID(ctx)
	switch {
	case err == nil:
		c.clusterUID = uid
	case !apierrors.IsForbidden(err):
		return err
	case c.uidAskedAt.IsZero():
		klog.InfoS("The shim may not read the namespace kube-system, so the daemon will not notice " +
			"another cluster with this one's name; apply the current chart or manifest")
	}
	c.uidAskedAt = time.Now()
	return nil
}

// maxRequestBytes leaves room under the daemon's 1 MiB for the framing, and for the fields that are not counted.
const maxRequestBytes = 1000 << 10

// A nodeList is what the daemon should have.
type nodeList struct {
	byName map[string]*musterv1.Node
	digest uint64
}

func newNodeList() *nodeList { return &nodeList{byName: map[string]*musterv1.Node{}} }

// set stores a Node, or removes it if it is nil. It reports whether that has changed the list.
func (l *nodeList) set(name string, n *musterv1.Node) (changed bool) {
	old := l.byName[name]
	if n == nil {
		delete(l.byName, name)
	} else {
		l.byName[name] = n
	}
	l.digest ^= old.GetHash() ^ n.GetHash()
	return old.GetHash() != n.GetHash()
}

// requestsFor returns the requests that report these Nodes, as changed or as gone. There is always at least one.
func (l *nodeList) requestsFor(names []string) []*musterv1.ReportNodesRequest {
	req, bytes := new(musterv1.ReportNodesRequest), 0
	all := []*musterv1.ReportNodesRequest{req}
	for _, name := range names {
		n := l.byName[name]
		size := max(proto.Size(n), len(name))
		if len(req.Nodes)+len(req.Deleted) == wire.MaxReportedNodes || bytes+size > maxRequestBytes {
			req, bytes = new(musterv1.ReportNodesRequest), 0
			all = append(all, req)
		}
		bytes += size
		if n == nil {
			req.Deleted = append(req.Deleted, name)
		} else {
			req.Nodes = append(req.Nodes, n)
		}
	}
	return all
}

// requestsForAll returns the requests that replace all that the daemon has. Their ranges cover every possible name.
func (l *nodeList) requestsForAll() []*musterv1.ReportNodesRequest {
	all := l.requestsFor(slices.Sorted(maps.Keys(l.byName)))
	after := ""
	for i, req := range all {
		req.Replaces = &musterv1.ReportNodesRequest_NameRange{After: after}
		if i < len(all)-1 {
			after = req.Nodes[len(req.Nodes)-1].Name
			req.Replaces.Through = after
		}
	}
	return all
}
