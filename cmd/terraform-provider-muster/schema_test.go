package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/state/table"
	"github.com/muster-ccm/muster/internal/terraform"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func schemas(t *testing.T) *tfprotov6.GetProviderSchemaResponse {
	all, err := providerserver.NewProtocol6(terraform.NewProvider())().GetProviderSchema(t.Context(), nil)
	must(t, err)
	for _, d := range all.Diagnostics {
		t.Errorf("%s: %s", d.Summary, d.Detail)
	}
	return all
}

// The provider goes by the protos' comments, and the daemon by its own lists.
func TestAResourceTakesTheFieldsThatTheDaemonWrites(t *testing.T) {
	resources := schemas(t).ResourceSchemas
	kinds := new(musterv1.Manifest).ProtoReflect().Descriptor().Oneofs().ByName("resource").Fields()
	for i := range kinds.Len() {
		kind := kinds.Get(i)
		var want []string
		if kind.Name() == "machine" {
			for _, f := range fields.All {
				if !f.OutputOnly && !slices.Contains([]string{"source", "state", "maintenance"}, f.Path) {
					want = append(want, f.Path)
				}
			}
		} else {
			for j := range kind.Message().Fields().Len() {
				if field := kind.Message().Fields().Get(j); field.Name() == "name" || table.IsSetting(field) {
					want = append(want, field.JSONName())
				}
			}
		}
		got := inputsOf(kind.Message(), resources["muster_"+kind.TextName()].Block.Attributes)
		slices.Sort(got)
		slices.Sort(want)
		if want = slices.Compact(want); !slices.Equal(got, want) {
			t.Errorf("muster_%s takes\n%s\nand the daemon writes\n%s", kind.Name(), strings.Join(got, " "), strings.Join(want, " "))
		}
	}
}

func inputsOf(message protoreflect.MessageDescriptor, attributes []*tfprotov6.SchemaAttribute) (paths []string) {
	for _, a := range attributes {
		field := message.Fields().ByTextName(a.Name)
		switch {
		case !a.Optional && !a.Required:
		case a.NestedType == nil || field.IsList():
			paths = append(paths, field.JSONName())
		default:
			for _, inner := range inputsOf(field.Message(), a.NestedType.Attributes) {
				paths = append(paths, field.JSONName()+"."+inner)
			}
		}
	}
	return paths
}
