// Package imports receives an import or an apply in parts, within limits, and lets only one large import run at a time.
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

// A Handler serves ImportInstances and Apply.
type Handler struct {
	Edits edit.Service
	// Previews is the queue of Apply's previews. A viewer may ask for those, so they must hold up no write.
	Queue, Previews *Queue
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
	im, err := merge.NewImport(caller, wire.Options(part))
	if err != nil {
		return nil, err
	}
	memory := newMemoryBudget(im.Options.Source != "")
	im.CheckMemory = memory.checkPlan
	recordsOf := func(part *musterv1.ImportInstancesRequest) (records []*musterv1.Instance) {
		for _, row := range part.Rows {
			records = append(records, row.Instance)
		}
		return append(records, part.Instances...)
	}
	isRefused := false
	err = receiveParts(ctx, part, receive, ticket, memory, recordsOf, func(part *musterv1.ImportInstancesRequest) error {
		err := gate.CallOf(ctx).CheckWrite(part)
		if isRefused = err != nil; !isRefused {
			im.Add(part)
		}
		return err
	})
	if isRefused {
		return nil, err // its options are not logged, since they may hold the secret
	}
	return im, err
}

// receiveParts gives each message of a stream to add, beginning with the one that has been received. recordsOf returns
// an entry for each of a message's records, which is nil unless it is a machine.
func receiveParts[M proto.Message](ctx context.Context, part M, receive func() (M, error), ticket *Ticket, memory *memoryBudget,
	recordsOf func(M) []*musterv1.Instance, add func(M) error,
) error {
	for rows, size := 0, 0; ; {
		records, bytes := recordsOf(part), wire.Size(part)
		rows, size = rows+len(records), size+bytes
		if rows > MaxRows || size > MaxBytes {
			return ErrTooLarge
		}
		if !ticket.running && (rows > LargeRows || size > LargeBytes) {
			if err := ticket.Wait(ctx); err != nil {
				return err
			}
			defer time.AfterFunc(sendTimeout, func() { gate.CallOf(ctx).End(errTooSlow) }).Stop()
			memory.begin()
		}
		memory.add(records, bytes)
		if err := memory.checkRows(); err != nil {
			return err
		}
		err := add(part)
		if err != nil {
			return err
		}

		part, err = receive()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case proto.Size(wire.Options(part)) > 0:
			return refusal.New(refusal.Invalid, "an import's options belong in its first message")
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
