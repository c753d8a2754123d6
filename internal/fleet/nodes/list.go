package nodes

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// List returns one page of Nodes, in order of cluster and name.
func (s *Service) List(ctx context.Context, caller auth.Caller, req *musterv1.ListNodesRequest) (*musterv1.ListNodesResponse, error) {
	if slices.Contains(req.Outcome, musterv1.InstanceNode_OUTCOME_UNSPECIFIED) {
		return nil, refusal.OfField(refusal.Invalid, "outcome", "names no outcome; use one such as WAITING, or leave it out")
	}
	query := fmt.Sprintf("nodes %q %d %t %t", []string{req.Cluster, req.Instance, req.Q}, req.Outcome, req.WithoutMachine, req.WithoutCluster)
	size, start, err := page.Read(req, query, page.DefaultSize)
	if err != nil {
		return nil, err
	}
	snapshot, err := s.ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	v := NewView(snapshot, caller, s.now())
	candidates, err := v.candidates(req, start.Name)
	if err != nil {
		return nil, err
	}

	outcomes := slices.Compact(slices.Sorted(slices.Values(req.Outcome)))
	hasText := newSearch(req.Q)
	resp, bytes := new(musterv1.ListNodesResponse), 0
	for n := range candidates {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if !caller.Owns(n.Cluster) || !hasText(n) {
			continue
		}
		_, hasOutcome := slices.BinarySearch(outcomes, v.outcomeOf(n))
		if len(outcomes) > 0 && !hasOutcome || req.WithoutCluster && n.Cluster != "" || req.WithoutMachine && !v.lacksMachine(n) {
			continue
		}
		if len(resp.Nodes) == size || bytes > page.MaxBytes {
			resp.NextPageToken = page.Cursor{Name: keyOfNode(n)}.Token(query)
			break
		}
		shown := v.show(n)
		resp.Nodes = append(resp.Nodes, shown)
		bytes += proto.Size(shown)
	}
	return resp, nil
}

// newSearch matches an IP only as a whole, so that 192.0.2.1 does not find 192.0.2.10.
func newSearch(q string) func(*musterv1.Node) bool {
	text := record.FoldName(q)
	if ip, isIP := record.ParseIP(text); isIP {
		return func(n *musterv1.Node) bool { return n.Name == ip.String() || slices.Contains(n.NodeIps, ip.String()) }
	}
	return func(n *musterv1.Node) bool {
		return strings.Contains(n.Name, text) || strings.Contains(strings.ToLower(n.SystemUuid), text)
	}
}

func keyOfNode(n *musterv1.Node) string { return keyOf(n.Cluster, n.Name) }

// candidates yields the Nodes of the request's cluster and machine, starting at a key.
func (v *View) candidates(req *musterv1.ListNodesRequest, from string) (iter.Seq[*musterv1.Node], error) {
	narrowed, err := v.caller.Narrow(req.Cluster)
	if err != nil {
		return nil, err
	}
	cluster := narrowed.Clusters.Single()
	if req.Instance == "" && cluster == "" {
		return withPrefix(v.reports.nodes, "", from), nil
	}
	if req.Instance == "" {
		return withPrefix(v.reports.nodes, keyOf(cluster, ""), from), nil
	}
	r, err := v.records.Lookup(v.caller, req.Instance)
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(v.NodesOf(r.Instance), func(n *musterv1.Node) bool {
		return cluster != "" && n.Cluster != cluster || keyOfNode(n) < from
	})
	slices.SortFunc(found, func(a, b *musterv1.Node) int { return cmp.Compare(keyOfNode(a), keyOfNode(b)) })
	return slices.Values(found), nil
}

// show returns a Node as the API gives it.
func (v *View) show(n *musterv1.Node) *musterv1.Node {
	out := proto.CloneOf(n)
	out.InstanceId, out.InstanceName, out.Hash = "", "", 0
	if machine := v.entryOf(n); machine != nil {
		out.InstanceId, out.InstanceName = machine.ID, machine.Name
	}
	out.Drain = v.shownDrain(n)
	if v.silent(n.Cluster) {
		out.Outcome, out.Ready, out.Reason, out.Message = musterv1.InstanceNode_UNKNOWN, false, "", ""
	}
	return out
}
