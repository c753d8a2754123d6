// Package mapping derives Terraform's schemas from the API's messages, and converts values between the two. It knows no
// message by name, so a new field needs no work here.
package mapping

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"google.golang.org/protobuf/reflect/protoreflect"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An Attribute stands for a field of a message. One that is made by hand stands for none, and is a string.
type Attribute struct {
	Name, Description                       string
	Required, Optional, Computed, Sensitive bool

	field protoreflect.FieldDescriptor
	// children is set for a message, or a list of messages, that JSON writes as an object.
	children Attributes
}

// Attributes are those of one object, in the order of its fields.
type Attributes []*Attribute

// Inputs returns the fields whose comments do not say "Output only", except the named ones.
func Inputs(message protoreflect.MessageDescriptor, except ...string) Attributes {
	return attributesOf(message, false, except)
}

// Outputs returns all fields except the named ones, as attributes that can only be read.
func Outputs(message protoreflect.MessageDescriptor, except ...string) Attributes {
	return attributesOf(message, true, except)
}

func attributesOf(message protoreflect.MessageDescriptor, computed bool, except []string) (all Attributes) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		comment := commentOf(field)
		if slices.Contains(except, field.TextName()) || !computed && strings.Contains(comment, "Output only") {
			continue
		}
		a := &Attribute{Name: field.TextName(), Description: comment, Computed: computed, field: field}
		a.Required = !computed && strings.HasPrefix(comment, "Required")
		a.Optional = !computed && !a.Required
		if inner := field.Message(); inner != nil && !field.IsMap() && inner.ParentFile().Package() != "google.protobuf" {
			a.children = attributesOf(inner, computed, nil)
		}
		all = append(all, a)
	}
	return all
}

type definition struct {
	Properties map[string]struct{ Description, Title string }
}

// definitions has the protos' comments. The Go code's descriptors lack them, but the OpenAPI file has them.
var definitions = sync.OnceValue(func() map[string]definition {
	var file struct{ Definitions map[string]definition }
	if err := json.Unmarshal([]byte(musterv1.OpenAPI()), &file); err != nil {
		panic(err) // the file is generated, and compiled in
	}
	return file.Definitions
})

func commentOf(field protoreflect.FieldDescriptor) string {
	// OpenAPI names a message by as much of the end of its full name as makes it unique.
	message := field.ContainingMessage()
	name := string(message.Parent().Name() + message.Name())
	found, ok := definitions()[name]
	if !ok {
		found, ok = definitions()["musterV1"+string(message.Name())]
	}
	if !ok {
		panic("the OpenAPI file does not define " + name)
	}
	property := found.Properties[field.JSONName()]
	return strings.Join(strings.Fields(property.Title+" "+property.Description), " ")
}

// Named returns the attribute with that name, or nil.
func (all Attributes) Named(name string) *Attribute {
	if i := slices.IndexFunc(all, func(a *Attribute) bool { return a.Name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// IsText reports whether the attribute is a string field.
func (a *Attribute) IsText() bool { return a.field != nil && a.field.Kind() == protoreflect.StringKind }

// Schema returns the attributes as those of a resource or of a data source, which have an interface each.
func Schema[A any](all Attributes) map[string]A {
	byName := map[string]A{}
	for _, a := range all {
		byName[a.Name] = a.schema().(A)
	}
	return byName
}

func (a *Attribute) schema() schema.Attribute {
	text, required, optional, computed, sensitive := a.Description, a.Required, a.Optional, a.Computed, a.Sensitive
	children := Schema[schema.Attribute](a.children)
	isList := a.field != nil && a.field.IsList()
	switch {
	case a.children != nil && isList:
		return schema.ListNestedAttribute{NestedObject: schema.NestedAttributeObject{Attributes: children},
			Description: text, Required: required, Optional: optional, Computed: computed, Sensitive: sensitive}
	case a.children != nil:
		return schema.SingleNestedAttribute{Attributes: children,
			Description: text, Required: required, Optional: optional, Computed: computed, Sensitive: sensitive}
	case isList:
		return schema.ListAttribute{ElementType: scalarType(a.field),
			Description: text, Required: required, Optional: optional, Computed: computed, Sensitive: sensitive}
	case a.field != nil && a.field.IsMap():
		return schema.MapAttribute{ElementType: scalarType(a.field.MapValue()),
			Description: text, Required: required, Optional: optional, Computed: computed, Sensitive: sensitive}
	case scalarType(a.field) == types.BoolType:
		return schema.BoolAttribute{Description: text, Required: required, Optional: optional, Computed: computed, Sensitive: sensitive}
	case scalarType(a.field) == types.NumberType:
		return schema.NumberAttribute{Description: text, Required: required, Optional: optional, Computed: computed, Sensitive: sensitive}
	default:
		return schema.StringAttribute{Description: text, Required: required, Optional: optional, Computed: computed, Sensitive: sensitive}
	}
}

// scalarType takes an enum, a time and a duration as strings, as JSON does.
func scalarType(field protoreflect.FieldDescriptor) attr.Type {
	if field == nil {
		return types.StringType
	}
	switch field.Kind() {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.EnumKind, protoreflect.MessageKind:
		return types.StringType
	case protoreflect.BoolKind:
		return types.BoolType
	default:
		return types.NumberType
	}
}
