// Package rpc says what an RPC is to the daemon, and serves RPCs over gRPC. The package rest serves the same ones.
package rpc

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// MaxRequestBytes limits one message, or one body.
const MaxRequestBytes = 1 << 20

// A Method is one RPC, with its route, its access rule and its handler.
type Method struct {
	Descriptor protoreflect.MethodDescriptor
	Route      Route
	Rule       gate.Rule
	NewRequest func() proto.Message
	// Unary serves a call that has passed the gate. It is nil for a stream.
	Unary func(context.Context, proto.Message) (proto.Message, error)
	// Stream does the same for a stream.
	Stream func(ctx context.Context, receive func(into any) error, send gate.Send) error
}

// A Route is how an RPC is reached over REST. It is empty for one that only gRPC has.
type Route struct {
	Verb, Path string
	// Body is the field of the request that the body fills, or "*" for all of it, or empty if there is no body.
	Body string
	// Answer is the list of messages in the response that REST answers with as a bare array. Empty means the whole response.
	Answer string
}

// Unary declares an RPC that has one answer. A route is written like "PUT /v1/instances/{ref} body=instance".
func Unary[Req, Resp proto.Message](name, route string, rule gate.Rule,
	handle func(context.Context, auth.Caller, Req) (Resp, error),
) Method {
	m := newMethod[Req, Resp](name, route, rule)
	m.Unary = func(ctx context.Context, req proto.Message) (proto.Message, error) {
		call := gate.CallOf(ctx)
		var resp Resp
		err := call.CheckWrite(req)
		if err == nil {
			resp, err = handle(ctx, call.Caller, req.(Req))
		}
		call.LogSubject(ctx, req, resp, err)
		return resp, err
	}
	return m
}

// ServerStream declares an RPC that has one request and many answers.
func ServerStream[Req, Resp proto.Message](name, route string, rule gate.Rule,
	handle func(ctx context.Context, caller auth.Caller, req Req, send func(Resp) error) error,
) Method {
	m := newMethod[Req, Resp](name, route, rule)
	m.Stream = func(ctx context.Context, receive func(any) error, send gate.Send) error {
		req := newMessage[Req]()
		if err := receive(req); err != nil {
			return err
		}
		return handle(ctx, gate.CallOf(ctx).Caller, req, func(resp Resp) error { return send(resp) })
	}
	return m
}

// ClientStream declares an RPC that has many requests and one answer.
func ClientStream[Req, Resp proto.Message](name, route string, rule gate.Rule,
	handle func(ctx context.Context, caller auth.Caller, receive func() (Req, error)) (Resp, error),
) Method {
	m := newMethod[Req, Resp](name, route, rule)
	m.Stream = func(ctx context.Context, receive func(any) error, send gate.Send) error {
		resp, err := handle(ctx, gate.CallOf(ctx).Caller, func() (Req, error) {
			req := newMessage[Req]()
			return req, receive(req)
		})
		if err != nil {
			return err
		}
		return send(resp)
	}
	return m
}

func newMessage[M proto.Message]() M {
	var none M
	return none.ProtoReflect().Type().New().Interface().(M)
}

// newMethod panics unless the API has such an RPC, so that a wrong declaration fails every test.
func newMethod[Req, Resp proto.Message](name, route string, rule gate.Rule) Method {
	m := Method{Rule: rule, NewRequest: func() proto.Message { return newMessage[Req]() }}
	route, m.Route.Answer, _ = strings.Cut(route, " answer=")
	route, m.Route.Body, _ = strings.Cut(route, " body=")
	m.Route.Verb, m.Route.Path, _ = strings.Cut(route, " ")

	in, out := newMessage[Req]().ProtoReflect().Descriptor(), newMessage[Resp]().ProtoReflect().Descriptor()
	for file := range apiFiles {
		for i := range file.Services().Len() {
			m.Descriptor = file.Services().Get(i).Methods().ByName(protoreflect.Name(name))
			if m.Descriptor != nil && m.Descriptor.Input() == in && m.Descriptor.Output() == out {
				return m
			}
		}
	}
	panic(fmt.Sprintf("the API has no rpc %s(%s) returns (%s)", name, in.Name(), out.Name()))
}

func apiFiles(yield func(protoreflect.FileDescriptor) bool) {
	protoregistry.GlobalFiles.RangeFilesByPackage("muster.v1", yield)
}
