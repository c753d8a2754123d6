// Package wire has what both ends do to the API's messages in bulk.
package wire

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Share gives a message the fields of another, without copying their lists, maps and messages.
func Share(to, from proto.Message) {
	into := to.ProtoReflect()
	from.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		into.Set(field, value)
		return true
	})
}

// SplitImport returns the messages of an import's stream: its options, and then its records.
func SplitImport(req *musterv1.ImportInstancesRequest) []*musterv1.ImportInstancesRequest {
	const partBytes = 256 << 10
	parts := []*musterv1.ImportInstancesRequest{{}}
	req.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if field.Message() == nil {
			parts[0].ProtoReflect().Set(field, value)
		}
		return true
	})
	size := partBytes
	partFor := func(m proto.Message) *musterv1.ImportInstancesRequest {
		if size >= partBytes {
			parts, size = append(parts, new(musterv1.ImportInstancesRequest)), 0
		}
		size += proto.Size(m) + 8
		return parts[len(parts)-1]
	}
	for _, in := range req.Instances {
		part := partFor(in)
		part.Instances = append(part.Instances, in)
	}
	for _, row := range req.Rows {
		part := partFor(row)
		part.Rows = append(part.Rows, row)
	}
	return parts
}
