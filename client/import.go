package client

import (
	"context"
	"errors"
	"io"
	"math"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Import sends an import of any size as a stream of messages that the daemon accepts.
func (c *Client) Import(ctx context.Context, req *musterv1.ImportInstancesRequest) (*musterv1.ImportInstancesResponse, error) {
	stream, err := c.ImportInstances(ctx, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return nil, err
	}
	for _, part := range SplitImport(req) {
		if err := stream.Send(part); errors.Is(err, io.EOF) {
			break // the daemon has refused, and says why below
		} else if err != nil {
			return nil, err
		}
	}
	return stream.CloseAndRecv()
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
