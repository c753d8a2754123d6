package apijson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// partBytes is roughly how much JSON one part is made from.
const partBytes = 256 << 10

// Limits bound the lists of a large object.
type Limits struct {
	Elements     int   // in all of its lists together
	TooMany      error // is returned for more than that
	ElementBytes int   // of one element, and of all that is outside the lists
}

// Parts is a large JSON object whose lists of messages are decoded a few elements at a time.
type Parts struct {
	// Rest is the object with those lists empty.
	Rest     []byte
	elements []element
}

type element struct {
	list  protoreflect.FieldDescriptor
	index int
	data  []byte
}

func (e element) path() string { return fmt.Sprintf("%s[%d]", e.list.JSONName(), e.index) }

// Split finds the elements of an object's lists of messages, without decoding any. Its error is a refusal.
func Split(data []byte, message protoreflect.MessageDescriptor, limits Limits) (*Parts, error) {
	if err := syntaxFaults(data).Err(refusal.Invalid); err != nil {
		return nil, err
	}
	parts := new(Parts)
	decoder := json.NewDecoder(bytes.NewReader(data))
	copied := 0 // data up to here is in Rest, or in an element
	if first, _ := decoder.Token(); first == json.Delim('{') {
		for decoder.More() {
			key, _ := decoder.Token() // the syntax is right, so the decoder cannot fail
			field := Field(message, key.(string))
			value := bytes.TrimLeft(data[decoder.InputOffset():], ": \t\r\n")
			if field == nil || !field.IsList() || field.Message() == nil || value[0] != '[' {
				skipValue(decoder)
				continue
			}
			_, _ = decoder.Token()
			parts.Rest = append(parts.Rest, data[copied:decoder.InputOffset()]...)
			if err := parts.findElements(decoder, data, field, limits); err != nil {
				return nil, err
			}
			_, _ = decoder.Token()
			copied = int(decoder.InputOffset()) - 1
		}
	}
	if len(parts.Rest)+len(data)-copied > limits.ElementBytes {
		return nil, refusal.OfField(refusal.Invalid, "body", `has over %d MiB outside its lists of records; send an object such as {"%s": [...]}`,
			limits.ElementBytes>>20, message.Fields().Get(0).JSONName())
	}
	parts.Rest = append(parts.Rest, data[copied:]...)
	return parts, nil
}

func (p *Parts) findElements(decoder *json.Decoder, data []byte, list protoreflect.FieldDescriptor, limits Limits) error {
	for i := 0; decoder.More(); i++ {
		if len(p.elements) == limits.Elements {
			return limits.TooMany
		}
		size := skipValue(decoder)
		end := int(decoder.InputOffset())
		e := element{list, i, data[end-size : end]}
		if size > limits.ElementBytes {
			return refusal.OfField(refusal.Invalid, e.path(), "is over the limit of %d MiB for one record; shorten it", limits.ElementBytes>>20)
		}
		p.elements = append(p.elements, e)
	}
	return nil
}

// skipValue passes over the next value, and returns its length.
func skipValue(decoder *json.Decoder) int {
	var size valueSize
	_ = decoder.Decode(&size) // the syntax has been checked
	return int(size)
}

type valueSize int

func (s *valueSize) UnmarshalJSON(data []byte) error {
	*s = valueSize(len(data))
	return nil
}

// Next appends some elements to their lists in m. It returns io.EOF if none is left.
// If an element is wrong, the refusal also names the faults of those after it.
func (p *Parts) Next(m proto.Message) error {
	if len(p.elements) == 0 {
		p.elements = nil // lets go of the JSON
		return io.EOF
	}
	var bad refusal.Fields
	for size := 0; len(p.elements) > 0 && (size < partBytes || len(bad) > 0) && !bad.Full(); p.elements = p.elements[1:] {
		e := p.elements[0]
		size += len(e.data)
		list := m.ProtoReflect().Mutable(e.list).List()
		value := list.NewElement()
		bad = append(bad, unmarshalAt(e.path(), e.data, value.Message().Interface())...)
		if len(bad) == 0 {
			list.Append(value)
		}
	}
	return bad.Err(refusal.Invalid)
}
