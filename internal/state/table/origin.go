package table

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// An Origin is what a resource remembers of the source that manages it. It is deleted with the resource.
type Origin struct {
	Source string `json:"source"`
	// Given has a hash of each value that the source last gave, by its field or by FIELD.KEY.
	Given map[string]string `json:"given,omitempty"`
}

// Origins has them for all tables. They are kept apart from the resources, so that they move no etag. In the store:
//
//	origins  the table's bucket + " " + name → an Origin, as JSON
var Origins = ledger.NewJSONMap[Origin]("origins")

// A Part is one setting that a resource has, or one key of it if it is a map.
type Part struct {
	Name, Hash string
	Field      protoreflect.FieldDescriptor
	Key        protoreflect.MapKey
}

// Parts returns those of a resource, which may be nil.
func Parts(resource proto.Message) (parts []Part) {
	for field, value := range resource.ProtoReflect().Range {
		switch {
		case !IsSetting(field):
		case field.IsMap():
			for key, item := range value.Map().Range {
				parts = append(parts, Part{field.JSONName() + "." + key.String(), hashText(valueText(item)), field, key})
			}
		default:
			parts = append(parts, Part{Name: field.JSONName(), Hash: hashText(valueText(value)), Field: field})
		}
	}
	return parts
}

// OriginKey returns a resource's key in Origins.
func OriginKey(bucket store.Bucket, name string) string { return string(bucket) + " " + name }
