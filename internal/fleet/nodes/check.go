package nodes

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// readReport checks a request. It keeps only the fields that it has checked.
func readReport(caller auth.Caller, req *musterv1.ReportNodesRequest) (*report, error) {
	var c reportChecker
	cluster, err := caller.Scope(c.Word("cluster", req.Cluster))
	if err != nil {
		return nil, err
	}
	r := &report{ReportNodesRequest: req, cluster: cluster, wanted: map[string]*musterv1.Node{}}
	c.length("clusterUid", req.ClusterUid, wire.MaxReportedWord)
	c.length("shimVersion", req.ShimVersion, wire.MaxReportedWord)
	if count := len(req.Nodes) + len(req.Deleted); count > wire.MaxReportedNodes {
		return nil, refusal.OfField(refusal.Invalid, "nodes",
			"%d Nodes are over the limit of %d in one report; send several reports", count, wire.MaxReportedNodes)
	}
	for i, name := range req.Deleted {
		c.nodeName(record.Item("deleted", i), name)
		r.wanted[name] = nil
	}
	for i, n := range req.Nodes {
		path := record.Item("nodes", i)
		if n.GetCluster() != "" && record.Fold(n.Cluster) != cluster {
			return nil, refusal.OfField(refusal.Forbidden, path+".cluster",
				"a report may name only the Nodes of its own cluster, %s; leave this field out", refusal.Quote(cluster))
		}
		r.wanted[n.GetName()] = c.node(path, n)
	}
	return r, c.Err(refusal.Invalid)
}

type reportChecker struct{ record.Checker }

func (c *reportChecker) node(path string, n *musterv1.Node) *musterv1.Node {
	c.nodeName(path+".name", n.GetName())
	if n.GetOutcome() <= musterv1.InstanceNode_OUTCOME_UNSPECIFIED || n.GetOutcome() == musterv1.InstanceNode_UNKNOWN {
		c.Add(path+".outcome", "%s is not valid in a report; say what the shim does with the Node, such as MANAGED", n.GetOutcome())
	}
	out := &musterv1.Node{
		Ready: n.GetReady(), Outcome: n.GetOutcome(), Cordoned: n.GetCordoned(), Hash: n.GetHash(),
		InstanceId: c.Word(path+".instanceId", n.GetInstanceId()),
		Reason:     c.length(path+".reason", n.GetReason(), wire.MaxReportedWord),
		Message:    c.length(path+".message", n.GetMessage(), wire.MaxReportedMessage),
		ProviderId: c.length(path+".providerId", n.GetProviderId(), wire.MaxReportedProviderID),
		SystemUuid: c.length(path+".systemUuid", n.GetSystemUuid(), wire.MaxReportedWord),
	}
	if bootID := c.length(path+".bootId", n.GetBootId(), wire.MaxReportedWord); bootID != "" {
		out.BootId = &bootID
	}
	out.ControlPlane, out.OutOfService = ifTrue(n.GetControlPlane()), ifTrue(n.GetOutOfService())
	out.CordonedByShim = ifTrue(n.GetCordonedByShim())
	if since := n.GetNotReadyTime(); since.IsValid() && !out.Ready {
		out.NotReadyTime = timestamppb.New(since.AsTime())
	}
	if d := n.GetDrain(); d != nil && out.Cordoned {
		out.Drain = &musterv1.DrainStatus{
			Drained: d.Drained, Pods: d.Pods, Blocked: d.Blocked, NeedsPermission: d.NeedsPermission,
			Message: c.length(path+".drain.message", d.Message, wire.MaxReportedMessage),
			Check:   c.length(path+".drain.check", d.Check, wire.MaxReportedWord),
		}
	}
	if !c.Within(path+".nodeIps", len(n.GetNodeIps()), wire.MaxReportedIPs) {
		return out
	}
	for _, text := range n.GetNodeIps() {
		// A kubelet writes these. One bad value must not hide the rest of the cluster.
		if ip, isIP := record.ParseIP(text); isIP {
			out.NodeIps = append(out.NodeIps, ip.String())
		}
	}
	return out
}

// ifTrue leaves an optional field unset, so that it is not printed, unless it is true.
func ifTrue(value bool) *bool {
	if !value {
		return nil
	}
	return &value
}

func (c *reportChecker) nodeName(path, name string) {
	if !record.IsName(name) || name != record.FoldName(name) {
		c.Add(path, "%s is not a Node's name; give its metadata.name", refusal.Quote(name))
	}
}

func (c *reportChecker) length(path, value string, limit int) string {
	if len(value) > limit {
		c.Add(path, "%d bytes are over the limit of %d; shorten it", len(value), limit)
	}
	return value
}
