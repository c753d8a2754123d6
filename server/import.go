package server

import (
	"errors"
	"io"
	"runtime"
	"runtime/debug"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	importRoute     = "/v1/instances:import"
	maxImportRows   = 200_000
	maxImportBytes  = 128 << 20
	largeImportRows = 10_000
)

// ImportInstances does nothing until the client has ended its stream, so a file
// that was cut off on the way is never taken for the whole.
func (s inventoryService) ImportInstances(stream musterv1.InventoryService_ImportInstancesServer) error {
	var whole *musterv1.ImportInstancesRequest
	for size := 0; ; {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := checkWrite(part); err != nil {
			return err
		}
		size += proto.Size(part)
		if whole == nil {
			whole = part
		} else {
			whole.Instances, whole.Rows = append(whole.Instances, part.Instances...), append(whole.Rows, part.Rows...)
			if part.Instances, part.Rows = nil, nil; proto.Size(part) > 0 {
				return refusal.New(refusal.Invalid, "an import's options belong in its first message")
			}
		}
		if size > maxImportBytes || len(whole.Instances)+len(whole.Rows) > maxImportRows {
			return refusal.New(refusal.Invalid, "an import is limited to %d records in %d MiB; split it", maxImportRows, maxImportBytes>>20)
		}
	}
	if whole == nil {
		return refusal.OfField(refusal.Invalid, "instances", `is required; send a body such as {"instances": [{"name": "n1"}]}`)
	}
	if len(whole.Instances)+len(whole.Rows) > largeImportRows {
		defer func() { go releaseMemory() }()
	}
	report, err := s.inventory.Import(stream.Context(), callerOf(stream.Context()), whole)
	if err != nil {
		return err
	}
	return stream.SendAndClose(report)
}

// releaseMemory gives back what a large import took, which is several times the
// room of its records, and which Go would keep for minutes.
func releaseMemory() {
	runtime.GC() // pooled buffers outlive one collection
	debug.FreeOSMemory()
}
