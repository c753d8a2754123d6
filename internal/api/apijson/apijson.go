// Package apijson reads the API's messages from JSON, strictly, with errors that
// name each bad field and its cure.
package apijson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	kjson "sigs.k8s.io/json"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// Field returns the field with a name in either spelling, or nil.
func Field(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	return cmp.Or(message.Fields().ByJSONName(name), message.Fields().ByName(protoreflect.Name(name)))
}

// FieldNames returns the JSON names of a message's fields.
func FieldNames(message protoreflect.MessageDescriptor) []string {
	names := make([]string, message.Fields().Len())
	for i := range names {
		names[i] = message.Fields().Get(i).JSONName()
	}
	return names
}

// EnumNames returns the values of an enum, without the unspecified one.
func EnumNames(enum protoreflect.EnumDescriptor) (names []string) {
	for i := 1; i < enum.Values().Len(); i++ {
		names = append(names, string(enum.Values().Get(i).Name()))
	}
	return names
}

// Unmarshal reads one JSON object into m. Its error is a refusal.
func Unmarshal(data []byte, m proto.Message) error {
	return unmarshalAt("", data, m).Err(refusal.Invalid)
}

// unmarshalAt reads an object that is at a path within the body, and returns what is wrong with it.
func unmarshalAt(path string, data []byte, m proto.Message) refusal.Fields {
	err := protojson.Unmarshal(data, m)
	if err == nil {
		return nil
	}

	// protojson stops at the first fault, and gives an offset rather than a field.
	d := diagnosis{Fields: syntaxFaults(data)}
	if len(d.Fields) > 0 {
		return d.Fields
	}
	var tree any
	duplicates, treeErr := kjson.UnmarshalStrict(data, &tree, kjson.DisallowDuplicateFields)
	if len(duplicates) > 0 {
		d.Add(cmp.Or(path, "body"), "%.200v; keep one", duplicates[0])
	} else if treeErr == nil {
		d.message(path, m.ProtoReflect().Descriptor(), tree)
	}
	if len(d.Fields) == 0 && d.respelt {
		if data, err = json.Marshal(tree); err == nil {
			err = protojson.Unmarshal(data, m)
		}
	}
	if len(d.Fields) == 0 && err != nil {
		d.Add(cmp.Or(path, "body"), "%.200s; correct or remove it", strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:")))
	}
	return d.Fields
}

// syntaxFaults says why data is not JSON. It takes no memory for the data's content.
func syntaxFaults(data []byte) (faults refusal.Fields) {
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		faults.Add("body", "is not UTF-8; save the JSON in that encoding")
		return faults
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(valueSize))); ok {
		line := 1 + bytes.Count(data[:syntax.Offset], []byte("\n"))
		faults.Add("body", `is not JSON: line %d, byte %d: %v; send one object, such as {"name": "n1"}`, line, syntax.Offset, syntax)
	}
	return faults
}

// A diagnosis walks decoded JSON beside its descriptor.
type diagnosis struct {
	refusal.Fields
	respelt bool // it has put an enum's value in upper case
}

var plainKey = regexp.MustCompile(`^[\w-]{1,64}$`)

// Key shows a key that a user wrote as part of a field's path.
func Key(key string) string {
	if plainKey.MatchString(key) {
		return key
	}
	return refusal.Quote(key)
}

func (d *diagnosis) message(path string, message protoreflect.MessageDescriptor, value any) {
	object, ok := value.(map[string]any)
	if !ok {
		d.Add(cmp.Or(path, "body"), "must be an object in braces, with fields from %s", strings.Join(FieldNames(message), ", "))
		return
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		child := strings.TrimPrefix(path+"."+Key(key), ".")
		if field := Field(message, key); field == nil {
			d.Add(child, "is not a field; %s", refusal.Suggest(key, FieldNames(message)))
		} else if object[key] != nil {
			if text, ok := object[key].(string); ok && field.Enum() != nil {
				object[key], d.respelt = strings.ToUpper(text), true
			}
			d.field(child, field, object[key])
		}
	}
}

func (d *diagnosis) field(path string, field protoreflect.FieldDescriptor, value any) {
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	switch {
	case field.IsMap() && isObject:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			d.single(path+"["+refusal.Quote(key)+"]", field.MapValue(), object[key])
		}
	case field.IsMap():
		d.Add(path, `must be an object, such as {"key": "value"}`)
	case field.IsList() && isList:
		for i, element := range list {
			d.single(fmt.Sprintf("%s[%d]", path, i), field, element)
		}
	case field.IsList():
		d.Add(path, "must be a list; put it in square brackets")
	default:
		d.single(path, field, value)
	}
}

func (d *diagnosis) single(path string, field protoreflect.FieldDescriptor, value any) {
	text, isText := value.(string)
	_, isBool := value.(bool)
	switch kind := field.Kind(); {
	case kind == protoreflect.MessageKind && field.Message().ParentFile().Package() != "google.protobuf":
		d.message(path, field.Message(), value)
	case (kind == protoreflect.StringKind || kind == protoreflect.MessageKind) && !isText:
		d.Add(path, "must be a string; put it in double quotes")
	case kind == protoreflect.MessageKind && field.Message().Name() == "Timestamp":
		if _, err := time.Parse(time.RFC3339, text); err != nil {
			d.Add(path, "%s is not a time; write it like 2030-01-31T12:00:00Z", refusal.Quote(text))
		}
	case kind == protoreflect.MessageKind && field.Message().Name() == "Duration":
		if _, err := strconv.ParseFloat(strings.TrimSuffix(text, "s"), 64); err != nil || !strings.HasSuffix(text, "s") {
			d.Add(path, `%s is not a number of seconds; write it like "3600s"`, refusal.Quote(text))
		}
	case kind == protoreflect.BoolKind && !isBool:
		d.Add(path, "must be true or false, without quotes")
	case kind == protoreflect.EnumKind && isText && field.Enum().Values().ByName(protoreflect.Name(text)) == nil:
		d.Add(path, "%s is not a known value; %s", refusal.Quote(text), refusal.Suggest(text, EnumNames(field.Enum())))
	}
}
