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

// holdsMessages reports whether a field is a message or a list of messages. It ignores maps, because the API's maps
// hold only strings.
func holdsMessages(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && !field.IsMap()
}

// KeepUnknown returns next, plus the fields of stored that this program does not know. A later release of muster has
// written those fields. KeepUnknown changes neither argument.
//
// If next has removed a list entry or a whole message, such as a record's BMC, the unknown fields inside it are
// removed too.
func KeepUnknown[M proto.Message](next, stored M) M {
	if !HasUnknown(stored) {
		return next
	}
	next = proto.CloneOf(next)
	walkPairs(next.ProtoReflect(), proto.Clone(stored).ProtoReflect(), func(m, old protoreflect.Message) {
		if len(m.GetUnknown()) == 0 {
			m.SetUnknown(old.GetUnknown())
		}
		// A message that has only unknown fields looks empty to this program. If next lacks such a message, the
		// caller did not mean to remove it, so keep it.
		old.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			missing := holdsMessages(field) && !field.IsList() && !m.Has(field)
			if missing && proto.Size(knownPart(value.Message())) == 0 {
				m.Set(field, value)
			}
			return true
		})
	})
	return next
}

// ChangesUnknown reports whether sent has unknown fields that differ from those in stored. stored may be a nil
// pointer.
func ChangesUnknown(sent, stored proto.Message) (changes bool) {
	if !HasUnknown(sent) {
		return false
	}
	walkPairs(sent.ProtoReflect(), stored.ProtoReflect(), func(m, old protoreflect.Message) {
		changes = changes || len(m.GetUnknown()) > 0 && !bytes.Equal(m.GetUnknown(), old.GetUnknown())
	})
	return changes
}

// walkPairs calls visit for m and for each message inside it. The second argument of visit is the corresponding
// message in old, or an empty message if there is none. Two list entries correspond if their known fields are equal.
func walkPairs(m, old protoreflect.Message, visit func(m, old protoreflect.Message)) {
	visit(m, old)
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case !holdsMessages(field):
		case field.IsList():
			for i := range value.List().Len() {
				entry := value.List().Get(i).Message()
				walkPairs(entry, matchingEntry(entry, old.Get(field).List()), visit)
			}
		default:
			walkPairs(value.Message(), old.Get(field).Message(), visit)
		}
		return true
	})
}

func matchingEntry(entry protoreflect.Message, list protoreflect.List) protoreflect.Message {
	known := knownPart(entry)
	for i := range list.Len() {
		if candidate := list.Get(i).Message(); proto.Equal(known, knownPart(candidate)) {
			return candidate
		}
	}
	return entry.Type().Zero()
}

// knownPart returns a shallow copy of a message, without its top-level unknown fields.
func knownPart(m protoreflect.Message) proto.Message {
	known := m.New().Interface()
	Share(known, m.Interface())
	return known
}
