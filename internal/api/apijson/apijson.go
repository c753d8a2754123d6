// Package apijson strictly decodes the API's messages from JSON. Its errors name each invalid field and say how to
// fix it.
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

// Field looks up a field by its JSON name (systemUuid) or its proto name (system_uuid). It returns nil if there is
// none.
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

// Unmarshal decodes one JSON object into m. Any error is a *refusal.Error.
func Unmarshal(data []byte, m proto.Message) error {
	return unmarshalAt("", data, m).Err(refusal.Invalid)
}

// unmarshalAt decodes an object, and returns its problems. path is where the object is in the request body.
func unmarshalAt(path string, data []byte, m proto.Message) refusal.Fields {
	err := protojson.Unmarshal(data, m)
	if err == nil {
		return nil
	}

	// protojson stops at the first error, and reports an offset instead of a field. So check the JSON again here.
	v := validator{Fields: syntaxErrors(data)}
	if len(v.Fields) > 0 {
		return v.Fields
	}
	var tree any
	duplicates, treeErr := kjson.UnmarshalStrict(data, &tree, kjson.DisallowDuplicateFields)
	if len(duplicates) > 0 {
		v.Add(cmp.Or(path, "body"), "%.200v; keep one", duplicates[0])
	} else if treeErr == nil {
		v.checkMessage(path, m.ProtoReflect().Descriptor(), tree)
	}
	if len(v.Fields) == 0 && v.upperCasedEnum {
		data, err = json.Marshal(tree)
		if err == nil {
			err = protojson.Unmarshal(data, m)
		}
	}
	if len(v.Fields) == 0 && err != nil {
		problem := strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:"))
		v.Add(cmp.Or(path, "body"), "%.200s; correct or remove it", problem)
	}
	return v.Fields
}

// syntaxErrors says why data is not valid JSON, or returns nil. It does not allocate memory for the decoded values.
func syntaxErrors(data []byte) (problems refusal.Fields) {
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		problems.Add("body", "is not UTF-8; save the JSON in that encoding")
		return problems
	}
	err := json.Unmarshal(data, new(valueSize))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:syntax.Offset], []byte("\n"))
		problems.Add("body", `is not JSON: line %d, byte %d: %v; send one object, such as {"name": "n1"}`,
			line, syntax.Offset, syntax)
	}
	return problems
}

// A validator checks decoded JSON against a message's descriptor, and collects the problems.
type validator struct {
	refusal.Fields
	upperCasedEnum bool // an enum value in the decoded JSON was converted to upper case
}

var plainKey = regexp.MustCompile(`^[\w-]{1,64}$`)

// Key formats a user's JSON key for use in a field path. It quotes a key that is long or has unusual characters.
func Key(key string) string {
	if plainKey.MatchString(key) {
		return key
	}
	return refusal.Quote(key)
}

func (v *validator) checkMessage(path string, message protoreflect.MessageDescriptor, value any) {
	object, ok := value.(map[string]any)
	if !ok {
		v.Add(cmp.Or(path, "body"),
			"must be an object in braces, with fields from %s", strings.Join(FieldNames(message), ", "))
		return
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		child := strings.TrimPrefix(path+"."+Key(key), ".")
		if field := Field(message, key); field == nil {
			v.Add(child, "is not a field; %s", refusal.Suggest(key, FieldNames(message)))
		} else if object[key] != nil {
			if text, ok := object[key].(string); ok && field.Enum() != nil {
				object[key], v.upperCasedEnum = strings.ToUpper(text), true
			}
			v.checkField(child, field, object[key])
		}
	}
}

func (v *validator) checkField(path string, field protoreflect.FieldDescriptor, value any) {
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	switch {
	case field.IsMap() && isObject:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			v.checkValue(path+"["+refusal.Quote(key)+"]", field.MapValue(), object[key])
		}
	case field.IsMap():
		v.Add(path, `must be an object, such as {"key": "value"}`)
	case field.IsList() && isList:
		for i, element := range list {
			v.checkValue(fmt.Sprintf("%s[%d]", path, i), field, element)
		}
	case field.IsList():
		v.Add(path, "must be a list; put it in square brackets")
	default:
		v.checkValue(path, field, value)
	}
}

func (v *validator) checkValue(path string, field protoreflect.FieldDescriptor, value any) {
	text, isText := value.(string)
	_, isBool := value.(bool)
	kind := field.Kind()
	switch {
	case kind == protoreflect.MessageKind && field.Message().ParentFile().Package() != "google.protobuf":
		v.checkMessage(path, field.Message(), value)
	case (kind == protoreflect.StringKind || kind == protoreflect.MessageKind) && !isText:
		v.Add(path, "must be a string; put it in double quotes")
	case kind == protoreflect.MessageKind && field.Message().Name() == "Timestamp":
		if _, err := time.Parse(time.RFC3339, text); err != nil {
			v.Add(path, "%s is not a time; write it like 2030-01-31T12:00:00Z", refusal.Quote(text))
		}
	case kind == protoreflect.MessageKind && field.Message().Name() == "Duration":
		_, err := strconv.ParseFloat(strings.TrimSuffix(text, "s"), 64)
		if err != nil || !strings.HasSuffix(text, "s") {
			v.Add(path, `%s is not a number of seconds; write it like "3600s"`, refusal.Quote(text))
		}
	case kind == protoreflect.BoolKind && !isBool:
		v.Add(path, "must be true or false, without quotes")
	case kind == protoreflect.EnumKind && isText && field.Enum().Values().ByName(protoreflect.Name(text)) == nil:
		v.Add(path, "%s is not a known value; %s", refusal.Quote(text), refusal.Suggest(text, EnumNames(field.Enum())))
	}
}
