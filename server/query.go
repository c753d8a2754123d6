package server

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/refusal"
)

// applyQuery puts a query's parameters into a request. The gateway's own parser
// would ignore a misspelt one, and take the last of two.
func applyQuery(query url.Values, m protoreflect.Message) error {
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
				if value, want := parseParameter(field, text); want != "" {
					bad.Add(name, "%s is not valid; use %s", refusal.Quote(text), want)
				} else if field.IsList() {
					m.Mutable(field).List().Append(value)
				} else {
					m.Set(field, value)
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

// parseParameter returns a value, or else what the text should have been.
func parseParameter(field protoreflect.FieldDescriptor, text string) (_ protoreflect.Value, want string) {
	if !utf8.ValidString(text) {
		return protoreflect.Value{}, "UTF-8"
	}
	switch field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(text), ""
	case protoreflect.MessageKind:
		return protoreflect.ValueOfMessage((&fieldmaskpb.FieldMask{Paths: strings.Split(text, ",")}).ProtoReflect()), ""
	case protoreflect.BoolKind:
		if b, err := strconv.ParseBool(text); err == nil {
			return protoreflect.ValueOfBool(b), ""
		}
		want = "true or false"
	case protoreflect.Int32Kind:
		if n, err := strconv.ParseInt(text, 10, 32); err == nil {
			return protoreflect.ValueOfInt32(int32(n)), ""
		}
		want = "a whole number"
	case protoreflect.EnumKind:
		if value := field.Enum().Values().ByName(protoreflect.Name(strings.ToUpper(text))); value != nil {
			return protoreflect.ValueOfEnum(value.Number()), ""
		}
		want = "one of " + strings.Join(apijson.EnumNames(field.Enum()), ", ")
	default:
		want = "the body for this field"
	}
	return protoreflect.Value{}, want
}
