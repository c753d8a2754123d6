package explain

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/decode"
)

const kubectlAdvice = "give the output of: kubectl get nodes -o json, or of: kubectl get services -A -o json"

// kubectlLimit has 100 KiB for each of the 5,000 Nodes of the largest cluster that Kubernetes supports.
var kubectlLimit = bounded.Limit{Bytes: 512 << 20, Advice: kubectlAdvice}

// How many times its size a file takes in memory while it is parsed.
const memoryForJSON, memoryForYAML = 8, 24

// limitInCgroup returns kubectlLimit, or a lower one if the command's cgroup has no room for that.
func limitInCgroup(memoryPerByte int64) bounded.Limit {
	memory, err := memlimit.Set()
	if err != nil || memory == 0 || memory/memoryPerByte >= kubectlLimit.Bytes {
		return kubectlLimit
	}
	return bounded.Limit{
		Bytes:  max(memory/memoryPerByte>>20, 1) << 20,
		Advice: "more does not fit into this command's memory, so raise its limit, or explain a part with kubectl's --selector",
	}
}

const maxObjects = 200_000

var errTooManyObjects = errors.New("it is over the limit of 200,000 Nodes or Services; explain one cluster at a time")

// kubectlOutput is what explain reads. It has Nodes or Services, and never both.
type kubectlOutput struct {
	nodes    []*v1.Node
	services []*v1.Service
}

// A kubeObject is a Node, a Service, or a list of either. Their specs have no key in common, but their statuses do.
type kubeObject struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		v1.NodeSpec
		v1.ServiceSpec
	} `json:"spec"`
	Status json.RawMessage `json:"status"`
	Items  []*kubeObject   `json:"items"`
}

// parseKubectlOutput parses what kubectl get prints as JSON or YAML: objects, or lists of them.
func parseKubectlOutput(data []byte) (out kubectlOutput, err error) {
	data = decode.Text(data, decode.Unicode)
	if limit := limitInCgroup(memoryForYAML); !yaml.IsJSONBuffer(data) && int64(len(data)) > limit.Bytes {
		return out, fmt.Errorf("it is over the limit of %d MiB for YAML; %s", limit.Bytes>>20, limit.Advice)
	}
	err = bounded.CheckYAML(data)
	if errors.Is(err, bounded.ErrLongList) {
		return out, errTooManyObjects
	}
	if err != nil {
		return out, err
	}

	decoder, documents := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096), 0
	for {
		var document *kubeObject
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && documents == 0: // kubectl has failed, which is not the same as having no Nodes
			return out, errors.New("it is empty; " + kubectlAdvice)
		case errors.Is(err, io.EOF):
			return out, out.check()
		case err != nil:
			return out, unreadable(err)
		case document == nil:
			continue
		}
		if err := out.addDocument(document); err != nil {
			return out, err
		}
		documents++
	}
}

func unreadable(err error) error {
	return fmt.Errorf("it is not JSON or YAML of Nodes or Services (%.200w); %s", err, kubectlAdvice)
}

func (out *kubectlOutput) addDocument(document *kubeObject) error {
	items := document.Items
	switch kind := document.Kind; {
	case kind == "Node" || kind == "Service":
		items = []*kubeObject{document}
	case items == nil || kind != "List" && kind != "NodeList" && kind != "ServiceList":
		return fmt.Errorf("it is neither a Node nor a Service nor a list with items (its kind is %q); %s", kind, kubectlAdvice)
	}
	count := len(out.nodes) + len(out.services)
	if count+len(items) > maxObjects {
		return errTooManyObjects
	}
	// The API server leaves the kind out of a list's items.
	usualKind := cmp.Or(strings.TrimSuffix(document.Kind, "List"), "Node")
	for i, item := range items {
		var status any
		switch {
		case item == nil || item.Metadata.Name == "":
		case cmp.Or(item.Kind, usualKind) == "Node":
			node := &v1.Node{TypeMeta: item.TypeMeta, ObjectMeta: item.Metadata, Spec: item.Spec.NodeSpec}
			out.nodes, status = append(out.nodes, node), &node.Status
		case cmp.Or(item.Kind, usualKind) == "Service":
			service := &v1.Service{TypeMeta: item.TypeMeta, ObjectMeta: item.Metadata, Spec: item.Spec.ServiceSpec}
			service.Namespace = cmp.Or(service.Namespace, metav1.NamespaceDefault)
			out.services, status = append(out.services, service), &service.Status
		}
		if status == nil {
			return fmt.Errorf("item %d is not a Node with a name, nor a Service with one; %s", count+i+1, kubectlAdvice)
		}
		if len(item.Status) > 0 {
			if err := json.Unmarshal(item.Status, status); err != nil {
				return unreadable(err)
			}
		}
		item.Status = nil
	}
	return nil
}

func (out *kubectlOutput) check() error {
	if len(out.nodes) > 0 && len(out.services) > 0 {
		return errors.New("it has both Nodes and Services; explain one kind at a time")
	}
	seen := map[string]bool{}
	for _, node := range out.nodes {
		if seen[node.Name] {
			return fmt.Errorf("it has two Nodes named %q; explain one cluster at a time", node.Name)
		}
		seen[node.Name] = true
	}
	for _, service := range out.services {
		key := service.Namespace + "/" + service.Name
		if seen[key] {
			return fmt.Errorf("it has two Services named %q; explain one cluster at a time", key)
		}
		seen[key] = true
	}
	return nil
}
