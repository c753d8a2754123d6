package rest

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/refusal"
)

// ApplyQuery puts a query's parameters into a request. The gateway parses the values. The names
// are checked here, because the gateway would ignore a misspelt one, and take the last of two.
func ApplyQuery(query url.Values, m protoreflect.Message) error {
	if len(query) == 0 {
		return nil
	}
	var bad refusal.Fields
	for _, name := range slices.Sorted(maps.Keys(query)) {
		field := apijson.Field(m.Descriptor(), name)
		switch {
		case field == nil || !isParameter(field):
			known := slices.DeleteFunc(apijson.FieldNames(m.Descriptor()), func(name string) bool {
				return !isParameter(apijson.Field(m.Descriptor(), name))
			})
			bad.Add(apijson.Key(name), "is not a parameter of this route; %s", refusal.Suggest(name, known))
		case !field.IsList() && (len(query[name]) > 1 || m.Has(field) && field.Message() == nil):
			bad.Add(name, "is given more than once; keep one")
		default:
			for _, text := range query[name] {
				if !setParameter(m, field, text) {
					bad.Add(name, "%s is not valid; use %s", refusal.Quote(text), expectedValue(field))
				}
			}
		}
	}
	return bad.Err(refusal.Invalid)
}

// isParameter excludes what belongs in the path or the body.
func isParameter(field protoreflect.FieldDescriptor) bool {
	return field.Name() != "ref" && (field.Message() == nil || field.Message().FullName() == "google.protobuf.FieldMask")
}

func setParameter(m protoreflect.Message, field protoreflect.FieldDescriptor, text string) (ok bool) {
	if field.Enum() != nil {
		text = strings.ToUpper(text)
		if field.Enum().Values().ByName(protoreflect.Name(text)) == nil {
			return false // the gateway would also take a number
		}
	}
	return utf8.ValidString(text) && runtime.PopulateFieldFromPath(m.Interface(), string(field.Name()), text) == nil
}

func expectedValue(field protoreflect.FieldDescriptor) string {
	switch field.Kind() {
	case protoreflect.BoolKind:
		return "true or false"
	case protoreflect.Int32Kind:
		return "a whole number"
	case protoreflect.EnumKind:
		return "one of " + strings.Join(apijson.EnumNames(field.Enum()), ", ")
	default:
		return "UTF-8"
	}
}
