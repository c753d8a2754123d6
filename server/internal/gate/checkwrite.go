package gate

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// CheckWrite refuses an audited request that has fields from a newer client, which would
// be ignored, or that has a token's secret in it, which would be stored and logged.
func (c *Call) CheckWrite(req proto.Message) error {
	if !c.request.Rule.Audited || c.request.Rule.Opaque {
		return nil
	}
	// Walking with paths is slow, and is needed only to name the field.
	encoded, err := proto.Marshal(req)
	if err == nil && !token.HasSecret(string(encoded)) && !wire.HasUnknown(req) {
		return nil
	}
	return protorange.Range(req.ProtoReflect(), func(v protopath.Values) error {
		last := v.Index(-1)
		text, _ := last.Value.Interface().(string)
		switch {
		case last.Step.Kind() == protopath.UnknownAccessStep && v.Len() > 2 && maySendBack(req):
		case last.Step.Kind() == protopath.UnknownAccessStep:
			return refusal.New(refusal.Invalid, "%s has a field that this daemon does not know; upgrade the daemon", v.Path[:v.Len()-1])
		case token.HasSecret(text) || last.Step.Kind() == protopath.MapIndexStep && token.HasSecret(last.Step.MapIndex().String()):
			return refusal.OfField(refusal.Invalid, strings.TrimPrefix(v.Path[1:].String(), "."), "holds a token's secret; remove it, and revoke that token")
		}
		return nil
	})
}

// maySendBack reports whether a request may hold a record just as it was read, with the
// fields that a later daemon stored in it. The inventory checks that those are unchanged.
func maySendBack(req proto.Message) bool {
	switch req.(type) {
	case *musterv1.PutInstanceRequest, *musterv1.UpdateInstanceRequest:
		return true
	default:
		return false
	}
}
