package inventory

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Update changes the fields that the request's mask names. A retired record can
// be updated too: that is how to give up an address before reinstating it.
func (inv *Inventory) Update(ctx context.Context, caller auth.Caller, req *musterv1.UpdateInstanceRequest) (*musterv1.Instance, error) {
	paths := req.UpdateMask.GetPaths()
	if len(paths) == 0 {
		paths = populated(req.Instance.ProtoReflect())
	}
	paths, err := checkPaths("updateMask", paths)
	if err != nil {
		return nil, err
	}
	etag := cmp.Or(req.Etag, req.Instance.GetEtag())
	return inv.change(ctx, caller, req, etag, func(ix *index, old *record) (edit, error) {
		if err := checkUnknownFields(req.Instance, old); err != nil {
			return edit{}, err
		}
		in := proto.CloneOf(old.Instance)
		for _, path := range paths {
			copyField(in.ProtoReflect(), req.Instance.ProtoReflect(), path)
		}
		next, err := old.normalizeOver(in)
		if err != nil {
			return edit{}, err
		}
		next.ProviderId = cmp.Or(next.ProviderId, nodekeys.ProviderID(next.Id))
		if next.Name != old.Name && old.live() {
			err = ix.checkNotRevived(caller, &musterv1.Instance{Name: next.Name, Cluster: next.Cluster})
		}
		return edit{musterv1.HistoryEntry_UPDATE, old, next}, err
	})
}

// checkPaths returns a list of fields without repeats, or says what is wrong with it.
func checkPaths(parameter string, paths []string) ([]string, error) {
	const most = 100 // more than a record has, in both spellings
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	if len(paths) > most {
		return nil, refusal.OfField(refusal.Invalid, parameter, "names %d fields, which is more than a record has; name each once", len(paths))
	}
	var bad refusal.Fields
	for _, path := range paths {
		if problem := copyField(new(musterv1.Instance).ProtoReflect(), new(musterv1.Instance).ProtoReflect(), path); problem != "" {
			bad.Add(parameter, "%s %s", refusal.Quote(path), problem)
		}
	}
	return paths, bad.Err(refusal.Invalid)
}

// populated returns the paths of the fields that are set.
func populated(m protoreflect.Message) (paths []string) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if !hasSubfields(field) {
			paths = append(paths, string(field.Name()))
			return true
		}
		for _, path := range populated(value.Message()) {
			paths = append(paths, string(field.Name())+"."+path)
		}
		return true
	})
	return paths
}

func hasSubfields(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && field.Cardinality() != protoreflect.Repeated
}

// copyField makes one path of to equal that of from, or says what is wrong with the path.
func copyField(to, from protoreflect.Message, path string) (problem string) {
	name, rest, nested := strings.Cut(path, ".")
	field := apijson.Field(to.Descriptor(), name)
	switch {
	case field == nil:
		return "is not a field; " + refusal.Suggest(name, apijson.FieldNames(to.Descriptor()))
	case nested && !hasSubfields(field):
		return "is not a field; " + field.JSONName() + " can only be replaced whole"
	case nested:
		return copyField(to.Mutable(field).Message(), from.Get(field).Message(), rest)
	case from.Has(field):
		// A copy, since a later path may change what is inside it.
		to.Set(field, proto.Clone(from.Interface()).ProtoReflect().Get(field))
	default:
		to.Clear(field)
	}
	return ""
}
