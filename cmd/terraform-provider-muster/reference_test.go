package main

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/muster-ccm/muster/internal/terraform"
	"github.com/muster-ccm/muster/internal/testing/manual"
)

var updateReference = flag.Bool("update-reference", false, "write the provider's reference")

func TestTheReferenceOfTheProviderIsCurrent(t *testing.T) {
	all := schemas(t)
	text := "# The Terraform provider\n\nIts source is `" + terraform.Address + "`. [The guide](../guides/terraform.md) " +
		"shows how to use it. Each resource is imported by its name. A duration is written like `90s`, `12h` or `30d`.\n" +
		section("Settings", all.Provider, nil)
	for _, name := range slices.Sorted(maps.Keys(all.ResourceSchemas)) {
		text += section("Resource `"+name+"`", all.ResourceSchemas[name], nil)
	}
	text += section("Data source `muster_machine`", all.DataSourceSchemas["muster_machine"], all.ResourceSchemas["muster_machine"])
	text += section("Data source `muster_machines`", all.DataSourceSchemas["muster_machines"], nil)
	page := manual.Page{Path: "docs/reference/terraform.md", Text: text}
	must(t, page.CheckGenerated("../..", *updateReference))
}

// section leaves out the attributes that it shares with a resource, if one is given.
func section(title string, schema, resource *tfprotov6.Schema) string {
	text, own := manual.Escape(schema.Block.Description), rows("", schema.Block.Attributes)
	if resource != nil {
		text += " It has the attributes of the resource, and these."
		shared := rows("", resource.Block.Attributes)
		maps.DeleteFunc(own, func(path, _ string) bool { return shared[path] != "" })
	}
	text = fmt.Sprintf("\n## %s\n\n%s\n\n| Attribute | Type | Meaning |\n| --- | --- | --- |\n", title, text)
	for _, path := range slices.Sorted(maps.Keys(own)) {
		text += own[path]
	}
	return text
}

func rows(prefix string, attributes []*tfprotov6.SchemaAttribute) map[string]string {
	all := map[string]string{}
	for _, a := range attributes {
		kind := typeName(a.ValueType())
		switch {
		case a.Required:
			kind += ", required"
		case !a.Optional:
			kind += ", read-only"
		}
		if a.Sensitive {
			kind += ", sensitive"
		}
		all[prefix+a.Name] = fmt.Sprintf("| `%s` | %s | %s |\n", prefix+a.Name, kind, manual.Escape(a.Description))
		if a.NestedType != nil {
			maps.Copy(all, rows(prefix+a.Name+".", a.NestedType.Attributes))
		}
	}
	return all
}

func typeName(t tftypes.Type) string {
	switch t := t.(type) {
	case tftypes.List:
		return "list of " + typeName(t.ElementType) + "s"
	case tftypes.Set:
		return "set of " + typeName(t.ElementType) + "s"
	case tftypes.Map:
		return "map of " + typeName(t.ElementType) + "s"
	case tftypes.Object:
		return "object"
	default:
		return strings.ToLower(strings.TrimPrefix(t.String(), "tftypes."))
	}
}
