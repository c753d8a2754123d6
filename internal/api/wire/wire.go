// Package wire has helpers for the API's messages that both the daemon and its clients use. They split large
// imports, and state limits.
package wire

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// APILevel rises with each release whose clients need its daemon.
const APILevel = 3

// Share makes a shallow copy: it sets the fields of from in to. The two then share their lists, maps and messages.
func Share(to, from proto.Message) {
	into := to.ProtoReflect()
	from.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		into.Set(field, value)
		return true
	})
}
