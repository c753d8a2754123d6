package rest

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	kjson "sigs.k8s.io/json"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A message cannot tell a field that is null or empty from one that is left out. So for the writes that clear such a field,
// this file takes them out of the JSON, and names them in the request's clear.

// takeCleared returns a PATCH's or an edit's body without its nulls, and the fields that it clears. It returns a body
// that is not a JSON object as it is, for the decoder to explain.
func takeCleared(body []byte, message protoreflect.MessageDescriptor) (rest []byte, cleared []string, _ error) {
	var object map[string]any
	if duplicates, err := kjson.UnmarshalStrict(body, &object, kjson.DisallowDuplicateFields); err != nil || len(duplicates) > 0 {
		return body, nil, nil //nolint:nilerr // see above
	}
	record := object
	if message == new(musterv1.EditInstancesRequest).ProtoReflect().Descriptor() {
		// An unset variable in a script must not widen a filter.
		filter, _ := object["filter"].(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(filter)) {
			if filter[name] == "" || filter[name] == nil {
				return nil, nil, refusal.OfField(refusal.Invalid, "filter."+apijson.Key(name), "is empty; give it a value, or remove it")
			}
		}
		record, _ = object["set"].(map[string]any)
	}
	cleared = takeEmpty(record, new(musterv1.Instance).ProtoReflect().Descriptor(), "")
	if len(cleared) == 0 {
		return body, nil, nil
	}
	rest, err := json.Marshal(object)
	return rest, cleared, err
}

// takeEmpty returns the paths of an object's null and empty values, and deletes the nulls.
func takeEmpty(object map[string]any, message protoreflect.MessageDescriptor, prefix string) (paths []string) {
	for key, value := range object {
		field := apijson.Field(message, key)
		if field == nil {
			continue
		}
		path := prefix + field.JSONName()
		inner, _ := value.(map[string]any)
		list, isList := value.([]any)
		switch {
		case value == nil:
			paths = append(paths, path)
			delete(object, key)
		case value == "" || value == int64(0) || isList && len(list) == 0:
			paths = append(paths, path)
		case field.IsMap():
			for name, entry := range inner {
				if entry == nil && !strings.HasSuffix(name, "*") { // in clear, that would be a wildcard
					paths = append(paths, path+"."+name)
					delete(inner, name)
				}
			}
		case field.Message() != nil && len(inner) > 0:
			paths = append(paths, takeEmpty(inner, field.Message(), path+".")...)
			if len(inner) == 0 { // it had only nulls, and an empty maintenance would start one
				delete(object, key)
			}
		}
	}
	return paths
}
