package session

import (
	"context"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// LargestPage is the daemon's limit for the size of a page.
const LargestPage = 5000

// A Page is one answer of a call that lists.
type Page interface {
	proto.Message
	GetNextPageToken() string
}

type listCall[Req, P any] = func(context.Context, Req, ...grpc.CallOption) (P, error)

// Pages yields each page of a list. An error ends the sequence.
func Pages[Req proto.Message, P Page](ctx context.Context, list listCall[Req, P], req Req) iter.Seq2[P, error] {
	return func(yield func(P, error) bool) {
		for {
			page, err := list(ctx, req)
			if !yield(page, err) || page.GetNextPageToken() == "" {
				return
			}
			message := req.ProtoReflect()
			message.Set(message.Descriptor().Fields().ByName("page_token"), protoreflect.ValueOf(page.GetNextPageToken()))
		}
	}
}

// AllPages joins every page of a list into one.
func AllPages[Req proto.Message, P Page](ctx context.Context, list listCall[Req, P], req Req) (all P, _ error) {
	message := all.ProtoReflect().New()
	for page, err := range Pages(ctx, list, req) {
		if err != nil {
			return all, err
		}
		proto.Merge(message.Interface(), page)
	}
	message.Clear(message.Descriptor().Fields().ByName("next_page_token"))
	return message.Interface().(P), nil
}
