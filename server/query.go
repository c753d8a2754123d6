package server

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/apijson"
	"github.com/muster-ccm/muster/internal/refusal"
	"github.com/muster-ccm/muster/internal/wire"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The gateway ignores unknown query parameters, and all of them on a route whose
// body is the whole request. So it is shown none: they travel in the context,
// and are put into the request here, on its way from the gateway to the server.
type queryKey struct{}

func streamWithQuery(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	return queryStream{stream, ctx}, err
}

type queryStream struct {
	grpc.ClientStream
	ctx context.Context
}

func (s queryStream) SendMsg(req any) error {
	if err := applyQuery(s.ctx, req); err != nil {
		return err
	}
	if whole, ok := req.(*musterv1.ImportInstancesRequest); ok {
		for _, part := range wire.SplitImport(whole) {
			if err := s.ClientStream.SendMsg(part); err != nil {
				return err
			}
		}
		return nil
	}
	return s.ClientStream.SendMsg(req)
}

func applyQuery(ctx context.Context, req any) error {
	query, _ := ctx.Value(queryKey{}).(url.Values)
	if len(query) == 0 {
		return nil
	}
	m := req.(proto.Message).ProtoReflect()
	var bad refusal.Fields
	for _, name := range slices.Sorted(maps.Keys(query)) {
		field := apijson.Field(m.Descriptor(), name)
		switch {
		case field == nil || !isParameter(field):
			known := slices.DeleteFunc(apijson.FieldNames(m.Descriptor()), func(name string) bool {
				return !isParameter(apijson.Field(m.Descriptor(), name))
			})
			bad.Add(apijson.Key(name), "is not a parameter of this route; %s", refusal.Suggest(name, known))
		case !field.IsList() && (len(query[name]) > 1 || m.Has(field) && field.Message() == nil):
			bad.Add(name, "is given more than once; keep one")
		default:
			for _, text := range query[name] {
				if value, want := parseParameter(field, text); want != "" {
					bad.Add(name, "%s is not valid; use %s", refusal.Quote(text), want)
				} else if field.IsList() {
					m.Mutable(field).List().Append(value)
				} else {
					m.Set(field, value)
				}
			}
		}
	}
	return bad.Err(refusal.Invalid)
}

// isParameter excludes what belongs in the path or the body.
func isParameter(field protoreflect.FieldDescriptor) bool {
	return field.Name() != "ref" && (field.Message() == nil || field.Message().FullName() == "google.protobuf.FieldMask")
}

// parseParameter returns a value, or else what the text should have been.
func parseParameter(field protoreflect.FieldDescriptor, text string) (_ protoreflect.Value, want string) {
	if !utf8.ValidString(text) {
		return protoreflect.Value{}, "UTF-8"
	}
	switch field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(text), ""
	case protoreflect.MessageKind:
		return protoreflect.ValueOfMessage((&fieldmaskpb.FieldMask{Paths: strings.Split(text, ",")}).ProtoReflect()), ""
	case protoreflect.BoolKind:
		if b, err := strconv.ParseBool(text); err == nil {
			return protoreflect.ValueOfBool(b), ""
		}
		want = "true or false"
	case protoreflect.Int32Kind:
		if n, err := strconv.ParseInt(text, 10, 32); err == nil {
			return protoreflect.ValueOfInt32(int32(n)), ""
		}
		want = "a whole number"
	case protoreflect.EnumKind:
		if value := field.Enum().Values().ByName(protoreflect.Name(strings.ToUpper(text))); value != nil {
			return protoreflect.ValueOfEnum(value.Number()), ""
		}
		want = "one of " + strings.Join(apijson.EnumNames(field.Enum()), ", ")
	default:
		want = "the body for this field"
	}
	return protoreflect.Value{}, want
}
