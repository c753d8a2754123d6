package gate

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

var refusalCodes = map[refusal.Kind]codes.Code{
	refusal.Invalid:         codes.InvalidArgument,
	refusal.NotFound:        codes.NotFound,
	refusal.Taken:           codes.AlreadyExists,
	refusal.Stale:           codes.Aborted,
	refusal.WrongState:      codes.FailedPrecondition,
	refusal.Unauthenticated: codes.Unauthenticated,
	refusal.Forbidden:       codes.PermissionDenied,
	refusal.TooFrequent:     codes.ResourceExhausted,
	refusal.Unfinished:      codes.DeadlineExceeded,
	refusal.Unavailable:     codes.Unavailable,
}

// Status is the one place where errors become status codes.
func Status(err error) *status.Status {
	if r, ok := errors.AsType[*refusal.Error](err); ok {
		st := status.New(refusalCodes[r.Kind], token.Redact(r.Message))
		if r.Detail != nil {
			st = withDetail(st, protoadapt.MessageV1Of(r.Detail))
		}
		switch r.Kind {
		case refusal.TooFrequent:
			return withDetail(st, &errdetails.RetryInfo{RetryDelay: durationpb.New(time.Second)})
		case refusal.Unfinished:
			return withDetail(st, &errdetails.ErrorInfo{Domain: "muster.internal", Reason: refusal.UnfinishedReason})
		default:
			return withFields(st, r.Fields)
		}
	}
	switch {
	case errors.Is(err, store.ErrFull):
		return status.Newf(codes.ResourceExhausted, "nothing was written: %v; make room, and try again", err)
	case errors.Is(err, store.ErrTooLarge):
		return status.Newf(codes.InvalidArgument, "%v; send less at once", err)
	case errors.Is(err, ledger.ErrDropped):
		return status.Newf(codes.Unavailable, "%v; watch again", err)
	case errors.Is(err, ledger.ErrUnavailable) && !errors.Is(err, context.Canceled):
		return status.New(codes.Unavailable, err.Error())
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err)
	}
	if st, ok := status.FromError(err); ok {
		return st
	}
	return status.New(codes.Internal, err.Error())
}

func withFields(st *status.Status, fields refusal.Fields) *status.Status {
	if len(fields) == 0 {
		return st
	}
	details := new(errdetails.BadRequest)
	for _, f := range fields {
		details.FieldViolations = append(details.FieldViolations, &errdetails.BadRequest_FieldViolation{
			Field: token.Redact(f.Path), Description: token.Redact(f.Problem),
		})
	}
	return withDetail(st, details)
}

func withDetail(st *status.Status, detail protoadapt.MessageV1) *status.Status {
	if detailed, err := st.WithDetails(detail); err == nil {
		return detailed
	}
	return st
}

// isStoreFull tells the two causes of ResourceExhausted apart. A request that came too soon has a RetryInfo.
func isStoreFull(st *status.Status) bool {
	return st.Code() == codes.ResourceExhausted && len(st.Details()) == 0
}

// HTTPCode returns the HTTP status that goes with a gRPC status.
func HTTPCode(st *status.Status) int {
	switch {
	case st.Code() == codes.FailedPrecondition:
		return http.StatusConflict
	case isStoreFull(st):
		return http.StatusInsufficientStorage
	default:
		return runtime.HTTPStatusFromCode(st.Code())
	}
}
