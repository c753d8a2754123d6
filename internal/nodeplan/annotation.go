package nodeplan

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A syncAnnotation is what the shim remembers about a Node, as JSON on the Node. It says which version of which
// record the Node last followed, and which keys the shim set and so may remove. Later releases must be able to read it.
type syncAnnotation struct {
	ID         string    `json:"id"`
	UpdateTime time.Time `json:"updateTime"`
	CreateTime time.Time `json:"createTime,omitzero"` // tells seeds apart, since they all have the same updateTime
	Labels     []string  `json:"labels,omitempty"`
	Taints     []string  `json:"taints,omitempty"`    // key:effect
	Addresses  []string  `json:"addresses,omitempty"` // as addressKind gives them
	// NodeUID is set if the Node joined without a providerID. It tells that Node's provisional claim from a copy.
	NodeUID types.UID `json:"nodeUID,omitempty"`
}

// HasSyncAnnotation reports whether the shim has ever synced a Node with a record.
func HasSyncAnnotation(node *v1.Node) bool { return hasKey(node.Annotations, nodekeys.SyncAnnotation) }

// readAnnotation returns the zero value if the Node has no sync annotation.
func readAnnotation(node *v1.Node) (a syncAnnotation, err error) {
	if !HasSyncAnnotation(node) {
		return syncAnnotation{}, nil
	}
	err = json.Unmarshal([]byte(node.Annotations[nodekeys.SyncAnnotation]), &a)
	if err != nil || a.ID == "" || a.UpdateTime.IsZero() {
		return syncAnnotation{}, errors.New("it is not JSON with an id and an updateTime")
	}
	return a, nil
}

func (a syncAnnotation) String() string {
	data, _ := json.Marshal(a) // strings and valid times cannot fail
	return string(data)
}

func (a syncAnnotation) write(node *v1.Node) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, nodekeys.SyncAnnotation, a.String())
}

// RecordFromAnnotation returns what a Node's sync annotation tells of its record:
// the id, and the labels and taints that muster set.
func RecordFromAnnotation(node *v1.Node) *musterv1.Instance {
	a, _ := readAnnotation(node)
	in := &musterv1.Instance{Id: a.ID, Labels: map[string]string{}}
	for _, key := range a.Labels {
		if value, ok := node.Labels[key]; ok && nodekeys.RecordLabel(key) {
			in.Labels[key] = value
		}
	}
	for _, t := range node.Spec.Taints {
		if slices.Contains(a.Taints, taintKey(t)) {
			in.Taints = append(in.Taints, &musterv1.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)})
		}
	}
	return in
}
