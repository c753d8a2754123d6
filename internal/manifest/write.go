package manifest

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
)

// An export is enclosed in these comments, so that Read can miss its end.
const (
	exportStart = "# Exported by muster. It is whole if it has a closing comment."
	exportEnd   = "# This closes the export."
)

// Export returns resources of the five kinds as a file, without the fields that a manifest does not take.
func Export(resources []proto.Message) ([]byte, error) {
	text := bytes.NewBufferString(exportStart + "\n")
	for _, resource := range resources {
		m := resource.ProtoReflect()
		k := kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.field.Message() == m.Descriptor() })]
		root := k.mappingOf("", m)
		root.Content = append([]*yaml.Node{textNode(kindKey), textNode(k.name)}, root.Content...)

		text.WriteString("---\n")
		encoder := yaml.NewEncoder(text) // one encoder would keep every document in memory
		encoder.SetIndent(2)
		if err := encoder.Encode(root); err != nil {
			return nil, err
		}
	}
	text.WriteString(exportEnd + "\n")
	return text.Bytes(), nil
}

func (k kind) mappingOf(parent string, m protoreflect.Message) *yaml.Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, field := range k.fieldsAt(parent, m.Descriptor()) {
		if !m.Has(field) {
			continue
		}
		path, value, node := join(parent, field.JSONName()), m.Get(field), new(yaml.Node)
		switch {
		case field.IsMap():
			var keys []protoreflect.MapKey
			for key := range value.Map().Range {
				keys = append(keys, key)
			}
			slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return strings.Compare(a.String(), b.String()) })
			node.Kind = yaml.MappingNode
			for _, key := range keys {
				node.Content = append(node.Content, textNode(key.String()), textNode(value.Map().Get(key).String()))
			}
		case field.IsList():
			node.Kind = yaml.SequenceNode
			for i := range value.List().Len() {
				node.Content = append(node.Content, k.nodeOf(path, field, value.List().Get(i)))
			}
		default:
			node = k.nodeOf(path, field, value)
		}
		mapping.Content = append(mapping.Content, textNode(field.JSONName()), node)
	}
	return mapping
}

func (k kind) nodeOf(path string, field protoreflect.FieldDescriptor, value protoreflect.Value) *yaml.Node {
	switch {
	case isDuration(field):
		return textNode(value.Message().Interface().(*durationpb.Duration).AsDuration().String())
	case field.Message() != nil:
		return k.mappingOf(path, value.Message())
	case field.Enum() != nil:
		return textNode(string(field.Enum().Values().ByNumber(value.Enum()).Name()))
	case field.Kind() == protoreflect.StringKind:
		return textNode(value.String())
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: value.String()}
	}
}

func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	// Other programs take no for false. The library writes a block wrongly if it starts with a blank, or has odd line breaks.
	_, isBoolean := booleans[strings.ToLower(text)]
	if isBoolean || strings.TrimLeft(text, " \t\n") != text || strings.ContainsAny(text, "\r\u0085\u2028\u2029") {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
