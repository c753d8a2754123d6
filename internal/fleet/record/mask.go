package record

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// CheckPaths returns a list of fields without repeats, or says what is wrong with it.
func CheckPaths(parameter string, paths []string) ([]string, error) {
	const most = 100 // more than a record has, in both spellings
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	if len(paths) > most {
		return nil, refusal.OfField(refusal.Invalid, parameter, "names %d fields, which is more than a record has; name each once", len(paths))
	}
	var bad refusal.Fields
	for _, path := range paths {
		if problem := CopyField(new(musterv1.Instance).ProtoReflect(), new(musterv1.Instance).ProtoReflect(), path); problem != "" {
			bad.Add(parameter, "%s %s", refusal.Quote(path), problem)
		}
	}
	return paths, bad.Err(refusal.Invalid)
}

func hasSubfields(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && field.Cardinality() != protoreflect.Repeated
}

// CopyField copies the field at a path from one message to another, or says what is wrong with the path.
func CopyField(to, from protoreflect.Message, path string) (problem string) {
	name, rest, nested := strings.Cut(path, ".")
	field := apijson.Field(to.Descriptor(), name)
	switch {
	case field == nil:
		return "is not a field; " + refusal.Suggest(name, apijson.FieldNames(to.Descriptor()))
	case nested && !hasSubfields(field):
		return "is not a field; " + field.JSONName() + " can only be replaced whole"
	case nested && !to.Has(field):
		// Clearing maintenance.reason must not start a maintenance.
		created := to.NewField(field)
		problem = CopyField(created.Message(), from.Get(field).Message(), rest)
		if proto.Size(created.Message().Interface()) > 0 {
			to.Set(field, created)
		}
		return problem
	case nested:
		return CopyField(to.Mutable(field).Message(), from.Get(field).Message(), rest)
	case from.Has(field):
		// A copy, since a later path may change what is inside it.
		to.Set(field, proto.Clone(from.Interface()).ProtoReflect().Get(field))
	default:
		to.Clear(field)
	}
	return ""
}
