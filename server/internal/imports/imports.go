// Package imports receives an import in parts, within limits, and lets only one large import run at a time.
package imports

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/merge"
	"github.com/muster-ccm/muster/internal/fleet/source"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// The limits on one import.
const (
	MaxRows  = 200_000
	MaxBytes = 128 << 20

	// An import with more than either of these waits for its turn.
	LargeRows  = 2_000
	LargeBytes = 1 << 20
	// sendTimeout keeps a client that stalls in its turn from holding up the others for ever.
	sendTimeout = 5 * time.Minute
)

// ErrTooLarge refuses an import that is over the limits.
var ErrTooLarge = refusal.New(refusal.Invalid, "an import is limited to %d records in %d MiB; split it", MaxRows, MaxBytes>>20)

var errTooSlow = status.Errorf(codes.DeadlineExceeded,
	"the import was not sent within %s; nothing was written, so send it again", sendTimeout)

// A Handler serves ImportInstances.
type Handler struct {
	Edits edit.Service
	Queue *Queue
}

type receiver = func() (*musterv1.ImportInstancesRequest, error)

// Import writes nothing until the client has ended its stream, so a file
// that was cut off on the way is never taken for the whole.
func (h Handler) Import(ctx context.Context, caller auth.Caller, receive receiver) (*musterv1.ImportInstancesResponse, error) {
	ticket := h.Queue.Ticket()
	defer ticket.Leave()

	var report *musterv1.ImportInstancesResponse
	im, err := receiveImport(ctx, caller, receive, ticket)
	if err == nil {
		report, err = im.Run(ctx, h.Edits)
	}
	logImport(gate.CallOf(ctx), im, report, err)
	if err == nil && report.Refusal == "" && !im.Options.ValidateOnly && im.Options.Source != "" {
		// The import has been made, so it must not be reported as failed.
		done := &musterv1.Source{
			Name: im.Options.Source, Fields: im.Fields(), EverySeconds: im.Options.EverySeconds,
			Invalid: int32(im.LeftOut()),
		}
		if err := source.NoteImport(ctx, h.Edits.Ledger, caller, done); err != nil {
			gate.CallOf(ctx).Log("sourceError", err)
		}
	}
	return report, err
}

// receiveImport also returns what it has got so far if it fails.
func receiveImport(ctx context.Context, caller auth.Caller, receive receiver, ticket *Ticket) (*merge.Import, error) {
	part, err := receive()
	if errors.Is(err, io.EOF) {
		return nil, refusal.OfField(refusal.Invalid, "instances", `is required; send a body such as {"instances": [{"name": "n1"}]}`)
	}
	if err != nil {
		return nil, err
	}
	im, err := merge.NewImport(caller, wire.ImportOptions(part))
	if err != nil {
		return nil, err
	}

	memory := newBudget()
	for rows, size := 0, 0; ; {
		rows += len(part.Instances) + len(part.Rows)
		size += part.SizeVT()
		if rows > MaxRows || size > MaxBytes {
			return im, ErrTooLarge
		}
		if !ticket.running && (rows > LargeRows || size > LargeBytes) {
			if err := ticket.Wait(ctx); err != nil {
				return im, err
			}
			defer time.AfterFunc(sendTimeout, func() { gate.CallOf(ctx).End(errTooSlow) }).Stop()
			memory.begin()
			im.CheckMemory = memory.checkPlan
		}
		memory.add(part, im.Options.Source != "")
		if err := memory.checkRows(); ticket.running && err != nil {
			return im, err
		}
		if err := gate.CallOf(ctx).CheckWrite(part); err != nil {
			return nil, err // its options are not logged, since they may hold the secret
		}
		im.Add(part)

		part, err = receive()
		switch {
		case errors.Is(err, io.EOF):
			return im, nil
		case err != nil:
			return im, err
		case ctx.Err() != nil:
			return im, ctx.Err()
		case proto.Size(wire.ImportOptions(part)) > 0:
			return im, refusal.New(refusal.Invalid, "an import's options belong in its first message")
		}
	}
}

// logImport tells the log whether an import was applied, and what it did or would have done.
func logImport(c *gate.Call, im *merge.Import, report *musterv1.ImportInstancesResponse, err error) {
	_, refused := errors.AsType[*refusal.Error](err)
	switch {
	case im != nil && im.PartlyApplied():
		c.Log("import", "partly-applied")
	case refused || report.GetRefusal() != "":
		c.Log("import", "refused")
	case err != nil:
		c.Log("import", "interrupted") // by its client or by the store, so a commit may yet have been made
	case im.Options.ValidateOnly:
		c.Log("import", "dry-run")
	default:
		c.Log("import", "applied")
	}
	if im == nil {
		return
	}
	c.Log("source", im.Options.Source, "rows", im.Len())
	if im.Options.ValidateOnly {
		c.Log("validateOnly", true)
	}
	counts := im.Counts()
	for action := musterv1.ImportResult_CREATED; counts != nil && action <= musterv1.ImportResult_INVALID; action++ {
		c.Log(strings.ToLower(action.String()), counts[action])
	}
	if report.GetRefusal() != "" {
		c.Log("refusal", report.Refusal)
	}
}
