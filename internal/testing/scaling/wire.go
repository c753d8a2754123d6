package scaling

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// A message is encoded protobuf.
type message []byte

func join(parts ...message) message { return slices.Concat(parts...) }

func text[T string | message](field protowire.Number, value T) message {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), []byte(value))
}

func integer(field protowire.Number, value int) message {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(value))
}

// all returns the values of a field: the content of a text or a message, or a number's own bytes.
// gRPC has already checked that the message is well formed.
func (m message) all(field protowire.Number) (values []message) {
	for len(m) > 0 {
		number, kind, tagLength := protowire.ConsumeTag(m)
		value := m[tagLength:][:protowire.ConsumeFieldValue(number, kind, m[tagLength:])]
		m = m[tagLength+len(value):]
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		if number == field {
			values = append(values, value)
		}
	}
	return values
}

func (m message) get(field protowire.Number) message { return append(m.all(field), nil)[0] }

func (m message) number(field protowire.Number) int {
	value, _ := protowire.ConsumeVarint(m.get(field))
	return int(value)
}
