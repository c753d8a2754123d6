package importer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// isNodes also takes an empty List, which is what kubectl prints for a cluster without Nodes.
func isNodes(_ *reader, in *input) bool {
	return len(objectsOfKind(in, "Node")) > 0 || len(in.machines) == 0 && someHave(in.documents, "kind") ||
		someHave(in.documents, "kind") && someHave(in.machines, "metadata") && !someHave(in.machines, "kind")
}

// readNodes takes identity, addresses and topology from kubectl's Nodes, and whatever muster once set on them.
func readNodes(_ *reader, file *input) (*sheet, error) {
	s := &sheet{format: "Kubernetes Nodes", columns: exportHeader()}
	for i, tree := range file.machines {
		// Only these parts are converted. The rest of a Node has numbers, which are text in a tree and would not parse.
		data, _ := json.Marshal(map[string]any{
			"metadata": pick(at(tree, "metadata"), "name", "labels", "annotations"),
			"spec":     pick(at(tree, "spec"), "providerID", "taints"),
			"status":   pick(at(tree, "status"), "addresses"),
		})
		var node v1.Node
		err := json.Unmarshal(data, &node)
		if err != nil || node.Name == "" || cmp.Or(textAt(tree, "kind"), "Node") != "Node" {
			return nil, fmt.Errorf("item %d is not a Node with a name; give the output of: kubectl get nodes -o json", i+1)
		}

		e, labels := newEntry("Node "+node.Name), node.Labels
		in := nodeplan.RecordFromAnnotation(&node)
		e.Instance, e.KeepName = in, true
		in.Name, in.ProviderId, in.Rack = node.Name, node.Spec.ProviderID, labels[nodekeys.RackLabel]
		in.Region = cmp.Or(labels[v1.LabelTopologyRegion], labels[v1.LabelFailureDomainBetaRegion])
		in.Zone = cmp.Or(labels[v1.LabelTopologyZone], labels[v1.LabelFailureDomainBetaZone])
		// The built-in providers of k3s and RKE2 put their own name here, and not the machine's type.
		kind := cmp.Or(labels[v1.LabelInstanceTypeStable], labels[v1.LabelInstanceType])
		if kind != "k3s" && kind != "rke2" {
			in.InstanceType = kind
		}
		in.Hardware = &musterv1.Hardware{SystemUuid: textAt(tree, "status", "nodeInfo", "systemUUID")}
		for _, a := range node.Status.Addresses {
			switch _, err := netip.ParseAddr(a.Address); {
			case a.Type == v1.NodeHostName: // the kubelet sets it
			case err != nil && (a.Type == v1.NodeInternalIP || a.Type == v1.NodeExternalIP):
				s.warn("%s: its %s is %s, which is left out", refusal.Quote(node.Name), a.Type, refusal.Quote(a.Address))
			default:
				in.Addresses = append(in.Addresses, &musterv1.Address{Type: string(a.Type), Address: a.Address})
			}
		}
		s.addRecord(e)
	}
	s.findRecordFields(func(*fields.Field) bool { return false })
	s.mayBePartial(whyPartialObjects(file.documents))
	return s, nil
}

// pick returns some members of an object.
func pick(object any, keys ...string) map[string]any {
	picked := map[string]any{}
	for _, key := range keys {
		picked[key] = at(object, key)
	}
	return picked
}
