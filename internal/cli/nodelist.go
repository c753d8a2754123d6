package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/decode"
)

const kubectlAdvice = "give the output of: kubectl get nodes -o json"

// nodesLimit has 100 KiB for each of the 5,000 Nodes of the largest cluster that Kubernetes supports.
var nodesLimit = bounded.Limit{Bytes: 512 << 20, Advice: kubectlAdvice}

const maxNodes = 200_000

var errTooManyNodes = errors.New("it is over the limit of 200,000 Nodes; explain one cluster at a time")

// parseNodes parses what kubectl get nodes prints as JSON or YAML: Nodes, or lists of them.
func parseNodes(data []byte) (nodes []*v1.Node, err error) {
	data = decode.Text(data, decode.Unicode)
	err = bounded.CheckYAML(data)
	if errors.Is(err, bounded.ErrLongList) {
		return nil, errTooManyNodes
	}
	if err != nil {
		return nil, err
	}

	decoder, documents := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096), 0
	for {
		var document *struct {
			v1.Node
			Items []*v1.Node `json:"items"`
		}
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && documents == 0: // kubectl has failed, which is not the same as having no Nodes
			return nil, errors.New("it is empty; " + kubectlAdvice)
		case errors.Is(err, io.EOF):
			return nodes, checkNodes(nodes)
		case err != nil:
			return nil, fmt.Errorf("it is not JSON or YAML of Nodes (%.200w); %s", err, kubectlAdvice)
		case document == nil:
			continue
		case document.Kind == "Node":
			nodes = append(nodes, &document.Node)
		case (document.Kind == "List" || document.Kind == "NodeList") && document.Items != nil:
			nodes = append(nodes, document.Items...)
		default:
			return nil, fmt.Errorf("it is neither a Node nor a list with items (its kind is %q); %s",
				document.Kind, kubectlAdvice)
		}
		if len(nodes) > maxNodes {
			return nil, errTooManyNodes
		}
		documents++
	}
}

func checkNodes(nodes []*v1.Node) error {
	seen := map[string]bool{}
	for i, node := range nodes {
		switch {
		case node == nil || node.Name == "" || node.Kind != "" && node.Kind != "Node":
			return fmt.Errorf("item %d is not a Node with a name; %s", i+1, kubectlAdvice)
		case seen[node.Name]:
			return fmt.Errorf("it has two Nodes named %q; explain one cluster at a time", node.Name)
		}
		seen[node.Name] = true
	}
	return nil
}
