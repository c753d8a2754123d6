package client

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/api/wire"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// CheckDaemon fails with the code Unimplemented if the daemon is older than this program, and so might obey only a
// part of a request. Any other error is that of the call.
func (c *Client) CheckDaemon(ctx context.Context) error {
	answer, err := c.GetVersion(ctx, new(musterv1.GetVersionRequest))
	switch status.Code(err) {
	case codes.OK, codes.Unimplemented, codes.PermissionDenied: // a daemon of this level answers every token
		if answer.GetApiLevel() < wire.APILevel {
			return status.Error(codes.Unimplemented, "the daemon is older than this program; upgrade the daemon first")
		}
	}
	return err
}
