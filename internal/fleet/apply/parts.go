package apply

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/table"
)

// This file has the declarative write of a resource. Its parts are its fields, and the keys of its maps.

// overlay returns old with what a manifest gives. A part that the source gave before is cleared, unless somebody has
// changed it since.
func overlay(old, given resource, cleared []string, before table.Origin) (resource, error) {
	next := given.ProtoReflect().New()
	proto.Merge(next.Interface(), old)
	for _, part := range table.Parts(old) {
		switch {
		case before.Given[part.Name] != part.Hash:
		case part.Field.IsMap():
			next.Mutable(part.Field).Map().Clear(part.Key)
		default:
			next.Clear(part.Field)
		}
	}
	for _, name := range cleared {
		field := apijson.Field(next.Descriptor(), name)
		if field == nil {
			return nil, refusal.OfField(refusal.Invalid, "clear", "%s is not a field", refusal.Quote(name))
		}
		next.Clear(field)
	}
	for field, value := range proto.Clone(given).ProtoReflect().Range {
		switch v := value.Interface(); {
		case field.Name() != "name" && !table.IsSetting(field):
		case field.IsMap():
			for key, item := range value.Map().Range {
				next.Mutable(field).Map().Set(key, item)
			}
		case v == false || v == "": // these are stored as none
			next.Clear(field)
		default:
			next.Set(field, value)
		}
	}
	next.Set(next.Descriptor().Fields().ByName("etag"), protoreflect.ValueOfString(given.GetEtag()))
	return next.Interface().(resource), nil
}

// originOf returns what a resource is to remember of a manifest.
func originOf(source string, given, next resource) table.Origin {
	origin := table.Origin{Source: source, Given: map[string]string{}}
	givenParts := table.Parts(given)
	for _, part := range table.Parts(next) {
		if slices.ContainsFunc(givenParts, func(g table.Part) bool { return g.Name == part.Name }) {
			origin.Given[part.Name] = part.Hash
		}
	}
	return origin
}

// unordered are the lists whose order means nothing.
var unordered = []protoreflect.Name{"ranges", "exclude", "clusters", "namespaces", "allocate"}

// keepOrder gives next those of old's lists that have the same items.
func keepOrder(old, next protoreflect.Message) {
	sorted := func(list protoreflect.List) (items []string) {
		for i := range list.Len() {
			items = append(items, list.Get(i).String())
		}
		slices.Sort(items)
		return items
	}
	for field, had := range old.Range {
		if slices.Contains(unordered, field.Name()) && slices.Equal(sorted(had.List()), sorted(next.Get(field).List())) {
			next.Set(field, had)
		}
	}
}
