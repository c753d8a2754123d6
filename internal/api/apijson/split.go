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

// partBytes is roughly how much JSON one call of Next decodes.
const partBytes = 256 << 10

// Limits restricts the size of a large object.
type Limits struct {
	Elements     int   // the most elements in all of its lists together
	TooMany      error // the error to return if there are more
	ElementBytes int   // the largest size of one element, and of everything outside the lists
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

// Split finds the elements of an object's lists of messages, without decoding them. Any error is a *refusal.Error or
// limits.TooMany.
func Split(data []byte, message protoreflect.MessageDescriptor, limits Limits) (*Parts, error) {
	if err := syntaxErrors(data).Err(refusal.Invalid); err != nil {
		return nil, err
	}
	parts := new(Parts)
	decoder := json.NewDecoder(bytes.NewReader(data))
	copied := 0 // data up to here is in Rest, or in an element
	first, _ := decoder.Token()
	if first == json.Delim('{') {
		for decoder.More() {
			key, _ := decoder.Token() // the syntax has been checked, so the decoder cannot fail
			field := Field(message, key.(string))
			value := bytes.TrimLeft(data[decoder.InputOffset():], ": \t\r\n")
			if field == nil || !field.IsList() || field.Message() == nil || value[0] != '[' {
				skipValue(decoder)
				continue
			}
			_, _ = decoder.Token() // the list's [
			parts.Rest = append(parts.Rest, data[copied:decoder.InputOffset()]...)
			if err := parts.findElements(decoder, data, field, limits); err != nil {
				return nil, err
			}
			_, _ = decoder.Token() // the list's ]
			copied = int(decoder.InputOffset()) - 1
		}
	}
	if len(parts.Rest)+len(data)-copied > limits.ElementBytes {
		return nil, refusal.OfField(refusal.Invalid, "body",
			`has over %d MiB outside its lists of records; send an object such as {"%s": [...]}`,
			limits.ElementBytes>>20, message.Fields().Get(0).JSONName())
	}
	parts.Rest = append(parts.Rest, data[copied:]...)
	return parts, nil
}

func (p *Parts) findElements(
	decoder *json.Decoder, data []byte, list protoreflect.FieldDescriptor, limits Limits,
) error {
	for i := 0; decoder.More(); i++ {
		if len(p.elements) == limits.Elements {
			return limits.TooMany
		}
		size := skipValue(decoder)
		end := int(decoder.InputOffset())
		e := element{list, i, data[end-size : end]}
		if size > limits.ElementBytes {
			return refusal.OfField(refusal.Invalid, e.path(),
				"is over the limit of %d MiB for one record; shorten it", limits.ElementBytes>>20)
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

// A valueSize accepts any JSON value, and keeps only its length in bytes.
type valueSize int

func (s *valueSize) UnmarshalJSON(data []byte) error {
	*s = valueSize(len(data))
	return nil
}

// Next decodes the next few elements, and appends them to their lists in m. It returns io.EOF if none is left. If an
// element is invalid, Next also checks the elements after it, so that one error reports their problems too.
func (p *Parts) Next(m proto.Message) error {
	if len(p.elements) == 0 {
		p.elements = nil // allows the JSON to be garbage collected
		return io.EOF
	}
	var bad refusal.Fields
	size := 0
	for len(p.elements) > 0 && (size < partBytes || len(bad) > 0) && !bad.Full() {
		e := p.elements[0]
		p.elements = p.elements[1:]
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
