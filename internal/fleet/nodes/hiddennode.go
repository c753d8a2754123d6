package nodes

import (
	"fmt"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// This file says when a machine that seems to have no Node may have one all the same.

// everReported has the name of each cluster that has reported, after a space. Backups have it, although they lack the
// reports. So a restored daemon can tell a cluster that is new from one that it has not heard from yet.
var everReported = ledger.Map[bool]{Bucket: "reported-clusters", Decode: func([]byte) (bool, error) { return true, nil }}

func everReportedKey(cluster string) string { return " " + cluster }

func appendEverReported(ops []store.Op, s *ledger.Snapshot, cluster string) []store.Op {
	if everReported.Get(s, everReportedKey(cluster)) {
		return ops
	}
	return append(ops, store.Op{Bucket: everReported.Bucket, Key: everReportedKey(cluster), Value: []byte{1}})
}

// WhyMayHideNode names a cluster that has reported, is silent now, and may use the records of a cluster, or of none.
func (v *View) WhyMayHideNode(cluster string) string {
	candidates := []string{cluster}
	if cluster == "" {
		candidates = v.reports.clusters.Keys()
		for key := range everReported.In(v.snapshot).Scan {
			candidates = append(candidates, key[1:])
		}
	}
	for _, name := range candidates {
		_, hasReports := v.reports.clusters.Get(name)
		switch {
		case !hasReports && !everReported.Get(v.snapshot, everReportedKey(name)) || !v.silent(name):
		case v.sees(name):
			return fmt.Sprintf("the cluster %s is silent, so nothing is known of its Nodes; see muster status", refusal.Quote(name))
		default:
			return "it has no cluster, and one that may have its Node is silent; set its cluster"
		}
	}
	return ""
}

// WhyMayBeNodeWithoutMAC names a Node with a system UUID, if no MAC can tell its machine from another with that UUID.
func (v *View) WhyMayBeNodeWithoutMAC(uuid string) string {
	hasNoMAC := func(n *musterv1.Node) bool { return len(v.machineOf(n).GetHardware().GetMacs()) == 0 }
	return v.nameNodeWithUUID(uuid, hasNoMAC, "give that Node's record its MACs, or delete the Node if it is gone")
}

// WhyUnknownMayBeNode names a Node with the system UUID of a machine whose MAC no record has. A UUID that several Nodes or
// records share identifies nothing, so it counts only for a Node without MACs.
func (v *View) WhyUnknownMayBeNode(uuid string) string {
	key := smbios.UUIDKey(uuid)
	reported := inventory.Few(withPrefix(v.reports.links, factLink("uuid", key)+" ", ""))
	recorded := inventory.Few(v.records.Find(record.ByUUID.Of(key), inventory.All.Where((*inventory.Record).Active)))
	if len(reported) != 1 || len(recorded) > 1 {
		return v.WhyMayBeNodeWithoutMAC(uuid)
	}
	return v.nameNodeWithUUID(uuid, func(*musterv1.Node) bool { return true },
		"if it is that machine, add this MAC to its record, and otherwise register it with muster add --mac --uuid")
}

// WhyMayBeWrongRecord names a Node that has the UUID of a booting machine, if the record that the machine was taken for
// does not. Machines may share a UUID, but it is more likely that a MAC has been mistyped, or a network card moved.
func (v *View) WhyMayBeWrongRecord(in *musterv1.Instance, uuid string) string {
	if smbios.UUIDKey(uuid) == smbios.UUIDKey(in.Hardware.GetSystemUuid()) {
		return ""
	}
	isAnothers := func(n *musterv1.Node) bool { return v.machineOf(n).GetId() != in.Id }
	return v.nameNodeWithUUID(uuid, isAnothers, "check the MACs in the record of "+in.Name)
}

func (v *View) nameNodeWithUUID(uuid string, counts func(*musterv1.Node) bool, advice string) string {
	key := smbios.UUIDKey(uuid)
	if key == "" {
		return ""
	}
	for n := range withPrefix(v.reports.links, factLink("uuid", key)+" ", "") {
		if !counts(n) {
			continue
		}
		if !v.sees(n.Cluster) {
			return "a Node that is not in its cluster has its UUID; check its cluster and its MACs"
		}
		return fmt.Sprintf("the Node %s of the cluster %s has its UUID; %s", n.Name, refusal.Quote(n.Cluster), advice)
	}
	return ""
}
