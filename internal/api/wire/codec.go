package wire

import (
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// The messages that carry records have generated code that needs no reflection. The bytes are protobuf's usual ones.
// That code does not check that texts are UTF-8, so the daemon never decodes a request with it.

// Marshal encodes a message whose texts are known to be UTF-8.
func Marshal(m proto.Message) ([]byte, error) {
	if fast, ok := m.(interface{ MarshalVT() ([]byte, error) }); ok {
		return fast.MarshalVT()
	}
	return proto.Marshal(m)
}

// Size returns the length of what Marshal returns.
func Size(m proto.Message) int {
	if fast, ok := m.(interface{ SizeVT() int }); ok {
		return fast.SizeVT()
	}
	return proto.Size(m)
}

// ServerCodec is gRPC's own codec, but encodes answers faster.
var ServerCodec encoding.CodecV2 = serverCodec{encoding.GetCodecV2(protocodec.Name)}

// ClientCodec is gRPC's own codec, but decodes answers faster.
var ClientCodec encoding.CodecV2 = clientCodec{encoding.GetCodecV2(protocodec.Name)}

type serverCodec struct{ encoding.CodecV2 }

func (c serverCodec) Marshal(m any) (mem.BufferSlice, error) {
	if fast, ok := m.(interface{ MarshalVT() ([]byte, error) }); ok {
		data, err := fast.MarshalVT()
		return mem.BufferSlice{mem.SliceBuffer(data)}, err
	}
	return c.CodecV2.Marshal(m)
}

type clientCodec struct{ encoding.CodecV2 }

func (c clientCodec) Unmarshal(data mem.BufferSlice, m any) error {
	type generated interface {
		Reset()
		UnmarshalVTUnsafe([]byte) error
	}
	if fast, ok := m.(generated); ok {
		fast.Reset()
		return fast.UnmarshalVTUnsafe(data.Materialize()) // a copy, of which the message's texts are then parts
	}
	return c.CodecV2.Unmarshal(data, m)
}
