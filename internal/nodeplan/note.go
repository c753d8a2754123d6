package nodeplan

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A note is all that the shim remembers about a Node, kept on the Node as JSON:
// which version of which record it last followed, and what it may remove again.
// Notes outlive the release that wrote them.
type note struct {
	ID         string    `json:"id"`
	UpdateTime time.Time `json:"updateTime"`
	CreateTime time.Time `json:"createTime,omitzero"` // all seeds have one updateTime
	Labels     []string  `json:"labels,omitempty"`
	Taints     []string  `json:"taints,omitempty"`    // key:effect
	Addresses  []string  `json:"addresses,omitempty"` // as addressKind gives them
}

// HasSyncAnnotation reports whether the shim has left its note on a Node.
func HasSyncAnnotation(node *v1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, nodekeys.SyncAnnotation)
}

// readNote returns the zero note if the Node has none.
func readNote(node *v1.Node) (n note, err error) {
	if !HasSyncAnnotation(node) {
		return note{}, nil
	}
	if json.Unmarshal([]byte(node.Annotations[nodekeys.SyncAnnotation]), &n) != nil || n.ID == "" || n.UpdateTime.IsZero() {
		return note{}, errors.New("it is not JSON with an id and an updateTime")
	}
	return n, nil
}

// RecordFromAnnotation returns what a Node's note tells of its record: the id, and the labels and taints that muster set.
func RecordFromAnnotation(node *v1.Node) *musterv1.Instance {
	n, _ := readNote(node)
	in := &musterv1.Instance{Id: n.ID, Labels: map[string]string{}}
	for _, key := range n.Labels {
		if value, ok := node.Labels[key]; ok && nodekeys.RecordLabel(key) {
			in.Labels[key] = value
		}
	}
	for _, t := range node.Spec.Taints {
		if slices.Contains(n.Taints, taintKey(t)) {
			in.Taints = append(in.Taints, &musterv1.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)})
		}
	}
	return in
}

func (n note) write(node *v1.Node) {
	data, _ := json.Marshal(n) // strings and a valid time
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, nodekeys.SyncAnnotation, string(data))
}

// doubt says why a record cannot be a later state of what the Node has followed, or returns "".
func (n note) doubt(in *musterv1.Instance) string {
	retired := in.State == musterv1.Instance_RETIRED
	switch {
	case n.ID == "":
		return ""
	case in.UpdateTime.AsTime().Equal(nodekeys.SeedTime) && n.UpdateTime.After(nodekeys.SeedTime):
		return fmt.Sprintf("the record of %s is the daemon's seed, but the Node has followed a change from %s", in.Name, stamp(n.UpdateTime))
	case in.UpdateTime.AsTime().Before(n.UpdateTime):
		return fmt.Sprintf("the record of %s dates from %s, but the Node has followed one from %s", in.Name, stamp(in.UpdateTime.AsTime()), stamp(n.UpdateTime))
	// Only active records are noted, so a true retirement comes after the note.
	// Editing a stale one moves its updateTime, but not its retireTime.
	case retired && !in.RetireTime.AsTime().After(n.UpdateTime):
		return fmt.Sprintf("%s was retired at %s, but the Node has seen it in service at %s", in.Name, stamp(in.RetireTime.AsTime()), stamp(n.UpdateTime))
	case retired && in.Id != n.ID:
		return fmt.Sprintf("its providerID names the retired instance %s, but the Node has followed %s", in.Id, n.ID)
	default:
		return ""
	}
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func forget(node *v1.Node) string {
	return fmt.Sprintf("run: kubectl annotate node %s %s-", node.Name, nodekeys.SyncAnnotation)
}
