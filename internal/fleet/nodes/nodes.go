// Package nodes keeps what shims report about their clusters' Nodes, and shows it beside the records.
//
// A report is an observation. It is stored, so that every replica shows it and a restart keeps it. But it changes no
// record, makes no history, and never decides a match or a deletion. Backups leave it out, because it would be stale.
//
// In the store:
//
//	nodes            cluster + " "                      → a shim, as JSON
//	nodes            cluster + " " + name               → musterv1.Node
//	drain-checks     cluster + " " + name               → a drainCheck, as JSON
//	fences           cluster + " " + name               → a fence, as JSON
//	node-departures  cluster + " " + name + " " + cause → a departure, as JSON; a deleted Node has no name, and is its cause
//
// The separator is a space, so that keys sort by cluster first.
package nodes

import (
	"encoding/json"
	"iter"
	"strings"
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Bucket holds the reports.
const Bucket store.Bucket = "nodes"

// SilentAfter is how long a report is believed. A shim reports at least once a minute.
const SilentAfter = 3 * time.Minute

// Schemas must be passed to ledger.Open.
var Schemas = []ledger.Schema{
	{Bucket: Bucket, New: newReports}, everReported.Schema(), drainChecks.Schema(), departures.Schema(), fences.Schema(),
}

func newReports() ledger.Table {
	const degree = 12 // small nodes, because each commit copies every node that it touches
	return &reports{
		clusters: btree.NewMap[string, cluster](degree),
		nodes:    btree.NewMap[string, *musterv1.Node](degree),
		links:    btree.NewMap[string, *musterv1.Node](degree),
	}
}

// A shim is what is known of the program that reports for a cluster.
type shim struct {
	ClusterUID string `json:"clusterUid,omitempty"`
	Version    string `json:"version,omitempty"`
	MayDrain   bool   `json:"mayDrain,omitempty"`
	// LastContact is when it last sent a report.
	LastContact time.Time `json:"lastContact,omitzero"`
	// LastComplete is when the stored Nodes were last known to be all of its Nodes.
	LastComplete time.Time `json:"lastComplete,omitzero"`
	// LastDuplicate is when another cluster last reported under the same name.
	LastDuplicate time.Time `json:"lastDuplicate,omitzero"`
}

// recent also doubts a time that is far in the future, which a wrong clock has written.
func recent(t, now time.Time) bool { return now.Sub(t).Abs() <= SilentAfter }

func (s shim) silent(now time.Time) bool {
	return !recent(s.LastComplete, now) || recent(s.LastDuplicate, now)
}

// Reporting reports whether a shim has lately been heard under a cluster's name. The UID is that of
// its cluster. It is empty if the shim does not know it, or if several clusters have the name.
func Reporting(s *ledger.Snapshot, name string, now time.Time) (clusterUID string, reporting bool) {
	c, _ := reportsOf(s).clusters.Get(name)
	switch {
	case recent(c.LastDuplicate, now):
		return "", true
	case recent(c.LastContact, now):
		return c.ClusterUID, true
	default:
		return "", false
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
	// withoutID counts the Nodes whose reports name no record.
	withoutID int
}

func reportsOf(s *ledger.Snapshot) *reports { return s.Table(Bucket).(*reports) }

func keyOf(cluster, name string) string { return cluster + " " + name }

// Fork implements ledger.Table.
func (r *reports) Fork() ledger.Table {
	return &reports{clusters: r.clusters.Copy(), nodes: r.nodes.Copy(), links: r.links.Copy(), withoutID: r.withoutID}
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
		r.count(c, old, -1)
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
	r.count(c, n, +1)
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

func (r *reports) count(c *cluster, n *musterv1.Node, change int) {
	c.count(n, change)
	if n.InstanceId == "" {
		r.withoutID += change
	}
}

// withPrefix yields the Nodes whose keys have a prefix, starting at a key.
func withPrefix(tree *btree.Map[string, *musterv1.Node], prefix, from string) iter.Seq[*musterv1.Node] {
	return func(yield func(*musterv1.Node) bool) {
		tree.Ascend(max(prefix, from), func(key string, n *musterv1.Node) bool {
			return strings.HasPrefix(key, prefix) && yield(n)
		})
	}
}
