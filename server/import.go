package server

import (
	"errors"
	"io"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/merge"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	maxImportRows  = 200_000
	maxImportBytes = 128 << 20

	// An import with more than either of these waits for its turn.
	largeImportRows  = 2_000
	largeImportBytes = 1 << 20
	// importSendTimeout keeps a client that stalls in its turn from holding up the others for ever.
	importSendTimeout = 5 * time.Minute
)

var (
	errImportTooLarge = refusal.New(refusal.Invalid, "an import is limited to %d records in %d MiB; split it", maxImportRows, maxImportBytes>>20)
	errImportTooSlow  = status.Errorf(codes.DeadlineExceeded, "the import was not sent within %s; nothing was written, so send it again", importSendTimeout)

	importLimits = apijson.Limits{Elements: maxImportRows, TooMany: errImportTooLarge, ElementBytes: wire.MaxRecordBytes}
)

type importStream = musterv1.InventoryService_ImportInstancesServer

// ImportInstances writes nothing until the client has ended its stream, so a file
// that was cut off on the way is never taken for the whole.
func (s inventoryService) ImportInstances(stream importStream) error {
	ctx := stream.Context()
	ticket := s.imports.ticket()
	defer ticket.leave()
	defer func() {
		if ticket.running {
			go releaseMemory()
		}
	}()

	var report *musterv1.ImportInstancesResponse
	im, err := receiveImport(stream, ticket)
	if err == nil {
		report, err = im.Run(ctx, s.ledger)
	}
	logImport(callOf(ctx), im, report, err)
	if err != nil {
		return err
	}
	return stream.SendAndClose(report)
}

// receiveImport also returns what it has got so far if it fails.
func receiveImport(stream importStream, ticket *importTicket) (*merge.Import, error) {
	ctx := stream.Context()
	part, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return nil, refusal.OfField(refusal.Invalid, "instances", `is required; send a body such as {"instances": [{"name": "n1"}]}`)
	} else if err != nil {
		return nil, err
	}
	im, err := merge.NewImport(callerOf(ctx), wire.ImportOptions(part))
	if err != nil {
		return nil, err
	}

	for rows, size := 0, 0; ; {
		rows += len(part.Instances) + len(part.Rows)
		size += proto.Size(part)
		if rows > maxImportRows || size > maxImportBytes {
			return im, errImportTooLarge
		}
		if !ticket.running && (rows > largeImportRows || size > largeImportBytes) {
			if err := ticket.wait(ctx); err != nil {
				return im, err
			}
			defer time.AfterFunc(importSendTimeout, func() { callOf(ctx).end(errImportTooSlow) }).Stop()
		}
		if err := checkWrite(part); err != nil {
			return nil, err // its options are not logged, since they may hold the secret
		}
		im.Add(part)

		part, err = stream.Recv()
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
func logImport(c *call, im *merge.Import, report *musterv1.ImportInstancesResponse, err error) {
	_, refused := errors.AsType[*refusal.Error](err)
	switch {
	case im != nil && im.PartlyApplied():
		c.log("import", "partly-applied")
	case refused || report.GetRefusal() != "":
		c.log("import", "refused")
	case err != nil:
		c.log("import", "interrupted") // by its client or by the store, so a commit may yet have been made
	case im.Options.ValidateOnly:
		c.log("import", "dry-run")
	default:
		c.log("import", "applied")
	}
	if im == nil {
		return
	}
	c.log("source", im.Options.Source, "rows", im.Len())
	if im.Options.ValidateOnly {
		c.log("validateOnly", true)
	}
	counts := im.Counts()
	for action := musterv1.ImportResult_CREATED; counts != nil && action <= musterv1.ImportResult_INVALID; action++ {
		c.log(strings.ToLower(action.String()), counts[action])
	}
	if report.GetRefusal() != "" {
		c.log("refusal", report.Refusal)
	}
}

// releaseMemory gives back what a large import took, which is several times the
// room of its records, and which Go would keep for minutes.
func releaseMemory() {
	runtime.GC() // pooled buffers outlive one collection
	debug.FreeOSMemory()
}
