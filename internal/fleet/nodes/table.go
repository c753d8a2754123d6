package nodes

import (
	"encoding/json"
	"iter"
	"strings"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file keeps the bucket of reports in memory, with its indexes.

func newReports() ledger.Table {
	const degree = 12 // small nodes, because each commit copies every node that it touches
	return &reports{
		clusters:  btree.NewMap[string, cluster](degree),
		nodes:     btree.NewMap[string, *musterv1.Node](degree),
		withoutID: btree.NewMap[string, *musterv1.Node](degree),
		links:     btree.NewMap[string, *musterv1.Node](degree),
	}
}

// A cluster is a shim, and the totals of the Nodes that it has reported.
type cluster struct {
	shim
	nodes  int
	digest uint64
}

// count adds a Node to the totals if change is +1, and takes it away if change is -1.
func (c *cluster) count(n *musterv1.Node, change int) {
	c.nodes += change
	c.digest ^= n.Hash
}

// reports is the bucket, as of one snapshot.
type reports struct {
	clusters *btree.Map[string, cluster]
	nodes    *btree.Map[string, *musterv1.Node]
	// links finds the Nodes that may belong to a record. Its keys are a link, a space, and the Node's key.
	links *btree.Map[string, *musterv1.Node]
	// withoutID has the Nodes whose reports name no record.
	withoutID *btree.Map[string, *musterv1.Node]
}

func reportsOf(s *ledger.Snapshot) *reports { return s.Table(Bucket).(*reports) }

func keyOf(cluster, name string) string { return cluster + " " + name }

// Fork implements ledger.Table.
func (r *reports) Fork() ledger.Table {
	return &reports{clusters: r.clusters.Copy(), nodes: r.nodes.Copy(), links: r.links.Copy(), withoutID: r.withoutID.Copy()}
}

// Apply implements ledger.Table.
func (r *reports) Apply(key string, value []byte) (err error) {
	clusterName, nodeName, _ := strings.Cut(key, " ")
	c, _ := r.clusters.Get(clusterName)
	switch {
	case nodeName != "":
		err = r.applyNode(&c, key, value)
	case len(value) == 0:
		c.shim = shim{}
	default:
		var s shim
		err = json.Unmarshal(value, &s)
		c.shim = s
	}
	if c == (cluster{}) {
		r.clusters.Delete(clusterName)
	} else {
		r.clusters.Set(clusterName, c)
	}
	return err
}

func (r *reports) applyNode(c *cluster, key string, value []byte) error {
	if old, found := r.nodes.Delete(key); found {
		c.count(old, -1)
		r.withoutID.Delete(key)
		for _, link := range linksOfNode(old) {
			r.links.Delete(link + " " + key)
		}
	}
	if len(value) == 0 {
		return nil
	}
	n, err := decodeNode(key, value)
	if err != nil {
		return err
	}
	r.nodes.Set(key, n)
	c.count(n, +1)
	if n.InstanceId == "" {
		r.withoutID.Set(key, n)
	}
	for _, link := range linksOfNode(n) {
		r.links.Set(link+" "+key, n)
	}
	return nil
}

func decodeNode(key string, value []byte) (*musterv1.Node, error) {
	n := new(musterv1.Node)
	err := proto.Unmarshal(value, n)
	n.Cluster, n.Name, _ = strings.Cut(key, " ")
	return n, err
}

// withPrefix yields the Nodes whose keys have a prefix, starting at a key.
func withPrefix(tree *btree.Map[string, *musterv1.Node], prefix, from string) iter.Seq[*musterv1.Node] {
	return func(yield func(*musterv1.Node) bool) {
		tree.Ascend(max(prefix, from), func(key string, n *musterv1.Node) bool {
			return strings.HasPrefix(key, prefix) && yield(n)
		})
	}
}
