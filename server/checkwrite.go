package server

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/refusal"
	"github.com/muster-ccm/muster/internal/token"
)

// checkWrite refuses a write from a newer client, which would be only half obeyed,
// and one with a token's secret in it, which would be stored and logged.
func checkWrite(req proto.Message) error {
	// Walking with paths is slow, and is needed only to name the fault.
	if encoded, err := proto.Marshal(req); err == nil && !token.HasSecret(string(encoded)) && !hasUnknown(req.ProtoReflect()) {
		return nil
	}
	return protorange.Range(req.ProtoReflect(), func(v protopath.Values) error {
		last := v.Index(-1)
		text, _ := last.Value.Interface().(string)
		switch {
		case last.Step.Kind() == protopath.UnknownAccessStep:
			return refusal.New(refusal.Invalid, "%s has a field that this daemon does not know; upgrade the daemon", v.Path[:v.Len()-1])
		case token.HasSecret(text) || last.Step.Kind() == protopath.MapIndexStep && token.HasSecret(last.Step.MapIndex().String()):
			return refusal.OfField(refusal.Invalid, strings.TrimPrefix(v.Path[1:].String(), "."), "holds a token's secret; remove it, and revoke that token")
		}
		return nil
	})
}

func hasUnknown(m protoreflect.Message) bool {
	for i, fields := 0, m.Descriptor().Fields(); i < fields.Len(); i++ {
		switch field := fields.Get(i); {
		case field.Message() == nil || field.IsMap() && field.MapValue().Message() == nil || !m.Has(field):
		case field.IsList():
			for j, list := 0, m.Get(field).List(); j < list.Len(); j++ {
				if hasUnknown(list.Get(j).Message()) {
					return true
				}
			}
		case field.IsMap() || hasUnknown(m.Get(field).Message()): // a map of messages is left to the full walk
			return true
		}
	}
	return len(m.GetUnknown()) > 0
}
