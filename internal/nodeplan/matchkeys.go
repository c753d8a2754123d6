package nodeplan

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Match keys tell which Nodes to ask about again when a record changes. They decide no match.
// They are coarser than the daemon's rules on purpose: a key too many costs one call, but a key
// too few leaves a Node waiting. When the daemon learns to match by something new, it needs a key here.

// MatchKeys returns the keys of a Node's name, system UUID and IPs. A record can affect the
// daemon's answer only if it has, or has just lost, one of these keys or one of the Node's ClaimKeys.
// The one exception is the warning that a retired record's name is in use again. It decides
// nothing, and reaches the Node's Event when that is next checked.
func MatchKeys(req *musterv1.ResolveNodeRequest) []string {
	keys := append(uuidKeys(req.SystemUuid), hostKey(req.Name))
	for _, ip := range req.NodeIps {
		keys = append(keys, hostKey(ip))
	}
	return distinct(keys)
}

func recordKeys(in *musterv1.Instance) []string {
	keys := slices.Concat(RecordClaimKeys(in), uuidKeys(in.Hardware.GetSystemUuid()), []string{hostKey(in.Name)})
	for _, alias := range in.Aliases {
		keys = append(keys, hostKey(alias))
	}
	for _, ip := range recordedIPs(in) {
		keys = append(keys, hostKey(ip.Address))
	}
	return distinct(keys)
}

// hostKey is an IP, or the first label of a name. So n1 and n1.example.com have the same key,
// and so have a Node that is named by its IP and a record with that address.
func hostKey(host string) string {
	host = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(host)), ".")
	if ip, err := netip.ParseAddr(host); err == nil {
		return "host " + ip.Unmap().String()
	}
	first, _, _ := strings.Cut(host, ".")
	return "host " + first
}

var uuidPunctuation = strings.NewReplacer("urn:uuid:", "", "-", "", " ", "", "{", "", "}", "")

// uuidKeys returns one key, which is the same in every spelling and byte order, or none if the text is no UUID.
func uuidKeys(text string) []string {
	id, err := hex.DecodeString(uuidPunctuation.Replace(strings.ToLower(strings.TrimSpace(text))))
	if err != nil || len(id) != 16 {
		return nil
	}
	slices.Sort(id[:8]) // the byte orders differ only in this half
	return []string{"uuid " + hex.EncodeToString(id)}
}

func distinct(keys []string) []string {
	slices.Sort(keys)
	return slices.Compact(keys)
}

// A KeyTracker holds each record's keys, by its id, for the length of one watch. An event shows only
// what a record has become, but what it has lost matters too: when one of two records gives up a
// UUID, a Node with that UUID matches the other.
type KeyTracker map[string][]string

// Observe takes in an event that has a record, and returns the keys that the record had before it or has
// after it. If complete is false, what it had before is not known, and so any Node may be affected.
func (t KeyTracker) Observe(event *musterv1.WatchInstancesResponse) (keys []string, complete bool) {
	id := event.Instance.Id
	before, known := t[id]
	after := recordKeys(event.Instance)
	if event.Type == musterv1.WatchInstancesResponse_REMOVED {
		delete(t, id)
	} else {
		t[id] = after
	}
	return distinct(slices.Concat(before, after)), known || event.Type != musterv1.WatchInstancesResponse_MODIFIED
}
