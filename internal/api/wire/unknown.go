package wire

import (
	"bytes"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// HasUnknown reports whether a message, or any within it, has a field that this program does not know.
func HasUnknown(message proto.Message) bool { return hasUnknown(message.ProtoReflect()) }

func hasUnknown(m protoreflect.Message) bool {
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		field := fields.Get(i)
		switch {
		case !holdsMessages(field) || !m.Has(field):
		case field.IsList():
			for j, list := 0, m.Get(field).List(); j < list.Len(); j++ {
				if hasUnknown(list.Get(j).Message()) {
					return true
				}
			}
		case hasUnknown(m.Get(field).Message()):
			return true
		}
	}
	return len(m.GetUnknown()) > 0
}

// holdsMessages leaves maps out, since those of the API hold only text.
func holdsMessages(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && !field.IsMap()
}

// KeepUnknown returns next with the fields of stored that this program does not know,
// which a later release has written. It changes neither argument.
//
// What next has removed takes its unknown fields with it: an entry of a list, or a
// whole message such as a record's BMC.
func KeepUnknown[M proto.Message](next, stored M) M {
	if !HasUnknown(stored) {
		return next
	}
	next = proto.CloneOf(next)
	eachPair(next.ProtoReflect(), proto.Clone(stored).ProtoReflect(), func(m, old protoreflect.Message) {
		if len(m.GetUnknown()) == 0 {
			m.SetUnknown(old.GetUnknown())
		}
		// A message with nothing but unknown fields looks empty here, so its absence is no removal.
		old.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			if holdsMessages(field) && !field.IsList() && !m.Has(field) && proto.Size(knownPart(value.Message())) == 0 {
				m.Set(field, value)
			}
			return true
		})
	})
	return next
}

// ChangesUnknown reports whether sent has an unknown field that is not just as in stored, which may be nil.
func ChangesUnknown(sent, stored proto.Message) (changes bool) {
	if !HasUnknown(sent) {
		return false
	}
	eachPair(sent.ProtoReflect(), stored.ProtoReflect(), func(m, old protoreflect.Message) {
		changes = changes || len(m.GetUnknown()) > 0 && !bytes.Equal(m.GetUnknown(), old.GetUnknown())
	})
	return changes
}

// eachPair visits m and each message within it, beside its counterpart in old or else an
// empty message. The counterpart of a list's entry is the one with the same known fields.
func eachPair(m, old protoreflect.Message, visit func(m, old protoreflect.Message)) {
	visit(m, old)
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case !holdsMessages(field):
		case field.IsList():
			for i := range value.List().Len() {
				entry := value.List().Get(i).Message()
				eachPair(entry, counterpart(entry, old.Get(field).List()), visit)
			}
		default:
			eachPair(value.Message(), old.Get(field).Message(), visit)
		}
		return true
	})
}

func counterpart(entry protoreflect.Message, list protoreflect.List) protoreflect.Message {
	known := knownPart(entry)
	for i := range list.Len() {
		if candidate := list.Get(i).Message(); proto.Equal(known, knownPart(candidate)) {
			return candidate
		}
	}
	return entry.Type().Zero()
}

// knownPart returns a message without its own unknown fields. It shares the rest.
func knownPart(m protoreflect.Message) proto.Message {
	known := m.New().Interface()
	Share(known, m.Interface())
	return known
}
