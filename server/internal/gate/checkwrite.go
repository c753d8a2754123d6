package gate

import (
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
)

// CheckWrite refuses a write from a role that may only preview it. It also refuses an audited request that has a field which
// this daemon would ignore, or that has a token's secret in it, which would be stored and logged.
func (c *Call) CheckWrite(req proto.Message) error {
	rule := c.request.Rule
	preview, canPreview := req.(interface{ GetValidateOnly() bool })
	if c.mayOnlyPreview && (!canPreview || !preview.GetValidateOnly()) {
		return c.Caller.RoleError(c.request.Method, rule.Roles)
	}
	if !rule.Audited || rule.MayHoldSecrets {
		return nil
	}
	// Walking with paths is slow, and is needed only to name the field.
	encoded, err := wire.Marshal(req)
	if err == nil && !token.HasSecret(string(encoded)) && !hasUnknown(req.ProtoReflect()) {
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

// hasUnknown also looks within the message.
func hasUnknown(m protoreflect.Message) bool {
	for _, field := range messageFields(m.Descriptor()) {
		switch {
		case !m.Has(field):
		case field.IsList():
			for i, list := 0, m.Get(field).List(); i < list.Len(); i++ {
				if hasUnknown(list.Get(i).Message()) {
					return true
				}
			}
		case hasUnknown(m.Get(field).Message()):
			return true
		}
	}
	return len(m.GetUnknown()) > 0
}

var knownMessageFields sync.Map

// messageFields returns the fields that hold messages. It passes over maps, because the API's hold only strings.
func messageFields(of protoreflect.MessageDescriptor) (found []protoreflect.FieldDescriptor) {
	if known, ok := knownMessageFields.Load(of); ok {
		return known.([]protoreflect.FieldDescriptor)
	}
	for i := range of.Fields().Len() {
		if field := of.Fields().Get(i); field.Message() != nil && !field.IsMap() {
			found = append(found, field)
		}
	}
	knownMessageFields.Store(of, found)
	return found
}
