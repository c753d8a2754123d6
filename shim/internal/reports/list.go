package reports

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/wire"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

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
