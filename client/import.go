package client

import (
	"context"
	"errors"
	"io"
	"math"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/api/wire"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Import sends an import of any size as a stream of messages that the daemon accepts.
func (c *Client) Import(ctx context.Context, req *musterv1.ImportInstancesRequest) (*musterv1.ImportInstancesResponse, error) {
	parts, err := wire.SplitImport(req)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	stream, err := c.ImportInstances(ctx, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		err := stream.Send(part)
		if errors.Is(err, io.EOF) {
			break // the daemon has refused the import, and CloseAndRecv returns why
		} else if err != nil {
			return nil, err
		}
	}
	return stream.CloseAndRecv()
}
