package manifest

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/duration"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A reader fills one manifest from its nodes. The field decides what a scalar means, and YAML's guess never does.
type reader struct {
	in   *file
	out  *Document
	kind kind
}

// A pair is a key of a mapping, with its value.
type pair struct{ key, value *yaml.Node }

func (f *file) readDocument(root *yaml.Node) {
	r := reader{in: f, out: &Document{Manifest: &musterv1.Manifest{Location: fmt.Sprintf("%s:%d", f.name(), root.Line)}, file: f.name()}}
	if resolve(root).Kind != yaml.MappingNode {
		r.refuse(root, "", "this is not a manifest; give keys such as kind and name")
		return
	}
	pairs := slices.DeleteFunc(r.pairsOf(root, "", 0), func(p pair) bool { return p.key.Value == schemaKey })
	at := slices.IndexFunc(pairs, func(p pair) bool { return p.key.Value == kindKey })
	var names []string
	for _, k := range kinds {
		names = append(names, k.name)
	}
	if at < 0 {
		r.refuse(root, kindKey, "is required; use one of %s", strings.Join(names, ", "))
		return
	}
	name := resolve(pairs[at].value).Value
	known := slices.Index(names, name)
	if known < 0 {
		r.refuse(pairs[at].key, kindKey, "%s is not a kind; %s", refusal.Quote(name), refusal.Suggest(name, names))
		return
	}
	r.kind = kinds[known]
	r.readMessage(slices.Delete(pairs, at, at+1), "", r.out.ProtoReflect().Mutable(r.kind.field).Message())
	f.documents = append(f.documents, r.out)
}

func (r reader) refuse(at *yaml.Node, path, format string, args ...any) {
	if !r.in.problems.Full() {
		r.in.problems.Add(strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", r.out.file, at.Line, path), ": "), format, args...)
	}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// pairsOf returns a mapping's own keys, and then the others that its << gives. depth counts the merges so far.
func (r reader) pairsOf(node *yaml.Node, path string, depth int) (pairs []pair) {
	const maxDepth = 16
	mapping := resolve(node)
	r.in.values += len(mapping.Content) + 1
	switch {
	case mapping.Kind != yaml.MappingNode:
		r.refuse(node, path, "must have keys with their values, such as {key: value}")
		return nil
	case depth > maxDepth || r.in.values > bounded.MaxValues:
		r.refuse(node, path, "its aliases stand for too much, or for themselves; write the values out")
		r.in.values = bounded.MaxValues
		return nil
	}
	var merged []*yaml.Node
	lines := make(map[string]int, len(mapping.Content)/2)
	for both := range slices.Chunk(mapping.Content, 2) {
		p := pair{resolve(both[0]), both[1]}
		switch first := lines[p.key.Value]; {
		case first != 0:
			r.refuse(p.key, join(path, apijson.Key(p.key.Value)), "is on line %d too; keep one, or put --- between two manifests", first)
		case p.key.Tag != "!!merge":
			pairs = append(pairs, p)
		case p.value.Kind == yaml.SequenceNode:
			merged = p.value.Content
		default:
			merged = both[1:]
		}
		lines[p.key.Value] = p.key.Line
	}
	for _, other := range merged {
		for _, p := range r.pairsOf(other, path, depth+1) {
			if lines[p.key.Value] == 0 {
				pairs, lines[p.key.Value] = append(pairs, p), p.key.Line
			}
		}
	}
	return pairs
}

func (r reader) readMessage(pairs []pair, parent string, m protoreflect.Message) {
	var seen []protoreflect.FieldDescriptor
	for _, p := range pairs {
		key, isPath := strings.CutSuffix(p.key.Value, fileSuffix)
		if !r.kind.hasFiles() || !slices.Contains(profileFiles, key) {
			key, isPath = p.key.Value, false
		}
		field := apijson.Field(m.Descriptor(), key)
		if field == nil {
			r.refuse(p.key, join(parent, apijson.Key(key)), "is not a field; %s", refusal.Suggest(key, r.keysAt(parent, m.Descriptor())))
			continue
		}
		path := join(parent, field.JSONName())
		r.out.lines = append(r.out.lines, fieldLine{path, p.key.Line})
		switch {
		case !r.kind.takes(path, field):
			r.refuse(p.key, path, "is set by muster, and not by a manifest; remove it")
		case slices.Contains(seen, field):
			r.refuse(p.key, path, "is given in two ways; keep one")
		case isPath:
			m.Set(field, protoreflect.ValueOfString(r.readIncluded(p.value, p.key.Value)))
		default:
			r.readField(p.value, path, m, field)
		}
		seen = append(seen, field)
	}
}

func (r reader) keysAt(path string, message protoreflect.MessageDescriptor) (keys []string) {
	for _, field := range r.kind.fieldsAt(path, message) {
		keys = append(keys, field.JSONName())
		if r.kind.hasFiles() && slices.Contains(profileFiles, field.JSONName()) {
			keys = append(keys, field.JSONName()+fileSuffix)
		}
	}
	return keys
}

func (r reader) readIncluded(node *yaml.Node, key string) string {
	path, ok := r.textOf(node, key)
	if !ok {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(r.in.path), path)
	}
	r.in.included = append(r.in.included, absolute(path))
	text, err := ReadProfileFile(path)
	if err != nil {
		r.refuse(node, key, "%v", err)
	} else if text == "" {
		r.refuse(node, key, "%s is empty; fill it, or remove the key", path)
	}
	return text
}

// profileFileLimit is the size of the largest request that the daemon takes.
var profileFileLimit = bounded.Limit{Bytes: 1 << 20, Advice: "have the machine fetch the large parts from a web server"}

// ReadProfileFile reads one of a boot profile's files, such as its user-data.
func ReadProfileFile(path string) (string, error) {
	data, err := profileFileLimit.ReadFile(path)
	if err == nil && !utf8.Valid(data) {
		err = fmt.Errorf("%s is not UTF-8 text; give it uncompressed, in that encoding", path)
	}
	return string(data), err
}

func (r reader) readField(node *yaml.Node, path string, m protoreflect.Message, field protoreflect.FieldDescriptor) {
	isEmpty := false
	switch items := resolve(node).Content; {
	case field.IsMap():
		for _, p := range r.pairsOf(node, path, 0) {
			text, _ := r.textOf(p.value, path+"."+p.key.Value)
			m.Mutable(field).Map().Set(protoreflect.ValueOfString(p.key.Value).MapKey(), protoreflect.ValueOfString(text))
		}
	case field.IsList() && resolve(node).Kind != yaml.SequenceNode:
		r.refuse(node, path, "must be a list; put it in square brackets")
	case field.IsList():
		list := m.Mutable(field).List()
		r.in.values += len(items)
		for i, item := range items {
			itemPath := path + "[" + strconv.Itoa(i) + "]"
			r.out.lines = append(r.out.lines, fieldLine{itemPath, item.Line})
			list.Append(r.valueOf(item, itemPath, field, list.NewElement()))
		}
		isEmpty = len(items) == 0 && field.Message() == nil
	default:
		value := r.valueOf(node, path, field, m.NewField(field))
		m.Set(field, value)
		isEmpty = field.Message() == nil && value.Equal(field.Default())
	}
	isPart := !strings.Contains(path, "[") && !strings.HasPrefix(path, "maintenance.")
	if isEmpty && isPart && fields.IsClearable(path) {
		r.out.Clear = append(r.out.Clear, path)
	}
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// valueOf takes the field's empty value. It returns that if the node is refused.
func (r reader) valueOf(node *yaml.Node, path string, field protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
	if field.Message() != nil && !isDuration(field) {
		if resolve(node).Kind == yaml.MappingNode {
			r.readMessage(r.pairsOf(node, path, 0), path, empty.Message())
		} else {
			r.refuse(node, path, "must have keys with their values, from %s", strings.Join(r.keysAt(path, field.Message()), ", "))
		}
		return empty
	}
	text, ok := r.textOf(node, path)
	if !ok {
		return empty
	}
	switch word := strings.TrimSpace(text); field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(text)
	case protoreflect.BoolKind:
		if value, known := booleans[strings.ToLower(word)]; known {
			return protoreflect.ValueOfBool(value)
		}
		r.refuse(node, path, "%s is not valid; use true or false", refusal.Quote(text))
	case protoreflect.EnumKind:
		if value := field.Enum().Values().ByName(protoreflect.Name(strings.ToUpper(word))); value != nil {
			return protoreflect.ValueOfEnum(value.Number())
		}
		r.refuse(node, path, "%s is not a known value; %s", refusal.Quote(text), refusal.Suggest(text, apijson.EnumNames(field.Enum())))
	case protoreflect.MessageKind:
		value, err := duration.Parse(strings.ReplaceAll(word, " ", ""))
		if err == nil {
			return protoreflect.ValueOfMessage(durationpb.New(value).ProtoReflect())
		}
		r.refuse(node, path, "%v", err)
	default:
		if value, err := strconv.ParseInt(word, 10, 32); err == nil {
			return protoreflect.ValueOfInt32(int32(value))
		}
		r.refuse(node, path, "%s is not a whole number; write it like 12", refusal.Quote(text))
	}
	return empty
}

// textOf returns a scalar as it was written.
func (r reader) textOf(node *yaml.Node, path string) (_ string, ok bool) {
	switch scalar := resolve(node); {
	case scalar.Kind != yaml.ScalarNode:
		r.refuse(node, path, "must be one value; if it is text, put it in quotes")
	case scalar.Style&yaml.TaggedStyle != 0 && scalar.Tag != "!!str":
		r.refuse(node, path, "starts with !, which YAML would drop; put the value in quotes")
	case scalar.Tag == "!!null": // probably a template's unset value, or the end of a file that is cut
		r.refuse(node, path, `has no value; give one, or "" for an empty one, or remove the key`)
	default:
		return scalar.Value, true
	}
	return "", false
}
