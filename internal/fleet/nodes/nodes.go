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
	"time"

	"github.com/muster-ccm/muster/internal/state/ledger"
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
