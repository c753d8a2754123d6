// Package wire has what both ends do to the API's messages in bulk.
package wire

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Share gives a message the fields of another, without copying their lists, maps and messages.
func Share(to, from proto.Message) {
	into := to.ProtoReflect()
	from.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		into.Set(field, value)
		return true
	})
}
