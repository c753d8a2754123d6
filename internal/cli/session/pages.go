package session

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/client"
)

// LargestPage is the daemon's limit for the size of a page.
const LargestPage = 5000

// AllPages joins every page of a list into one.
func AllPages[Req proto.Message, P client.Page](ctx context.Context, list client.ListCall[Req, P], req Req) (all P, _ error) {
	message := all.ProtoReflect().New()
	for page, err := range client.Pages(ctx, list, req) {
		if err != nil {
			return all, err
		}
		proto.Merge(message.Interface(), page)
	}
	message.Clear(message.Descriptor().Fields().ByName("next_page_token"))
	return message.Interface().(P), nil
}
