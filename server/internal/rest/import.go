package rest

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/imports"
)

var importLimits = apijson.Limits{Elements: imports.MaxRows, TooMany: imports.ErrTooLarge, ElementBytes: wire.MaxRecordBytes}

// serveImport hands a body to the RPC of an import or an apply in parts, as a gRPC client would send
// it. Decoding the body in one piece would take many times its size.
func (h *handler) serveImport(ctx context.Context, e *exchange) {
	var report proto.Message
	keepReport := func(m any) error {
		report = m.(proto.Message)
		return nil
	}

	err := h.gate.Stream(ctx, e.gateRequest(), keepReport, func(ctx context.Context, send gate.Send) error {
		ticket := h.uploads[e.Route.Path].Ticket()
		defer ticket.Leave()
		body, err := e.readImport(ctx, ticket, h.timeout)
		if err != nil {
			return err
		}
		return e.Stream(ctx, e.importParts(body), send)
	})
	if err != nil {
		e.fail(err)
		return
	}
	e.w.Header().Set("Content-Type", "application/json")
	_ = writeReport(e.w, report) // the client has gone
}

// readImport waits for its turn before it reads a large body, so that only one is in memory.
func (e *exchange) readImport(ctx context.Context, ticket *imports.Ticket, timeout time.Duration) ([]byte, error) {
	controller := http.NewResponseController(e.w)
	defer context.AfterFunc(ctx, func() { _ = controller.SetReadDeadline(time.Now()) })()

	var start []byte
	if e.r.ContentLength < 0 {
		var err error
		start, err = io.ReadAll(io.LimitReader(e.r.Body, imports.LargeBytes+1))
		if err != nil {
			return nil, unreadableBody(err)
		}
	}
	size := max(e.r.ContentLength, int64(len(start)))
	if size > imports.LargeBytes && size <= imports.MaxBytes {
		// The time in the queue does not count against the upload. If a deadline
		// cannot be set, the connection is closed, and reading will say so.
		_ = controller.SetReadDeadline(time.Time{})
		err := ticket.Wait(ctx)
		_ = controller.SetReadDeadline(time.Now().Add(timeout))
		if err != nil {
			return nil, err
		}
	}
	return e.readBody(start, imports.MaxBytes)
}

// importParts returns a function that gives first the import's options, and then its records.
func (e *exchange) importParts(body []byte) func(any) error {
	var parts *apijson.Parts
	return func(into any) (err error) {
		req := into.(proto.Message)
		switch {
		case parts != nil:
			return parts.Next(req)
		case len(body) == 0:
			return io.EOF
		}
		parts, err = apijson.Split(body, req.ProtoReflect().Descriptor(), importLimits)
		body = nil // parts lets go of it when it has been decoded
		if err != nil {
			return err
		}
		return e.decodeWith(parts.Rest, req)
	}
}

// writeReport encodes one result at a time. It uses the report up, to make room for the next import.
func writeReport(to io.Writer, report proto.Message) error {
	w := bufio.NewWriterSize(to, 64<<10) // it keeps its first error for Flush
	fmt.Fprint(w, `{"results":[`)
	field := report.ProtoReflect().Descriptor().Fields().ByName("results")
	for i, results := 0, report.ProtoReflect().Get(field).List(); i < results.Len(); i++ {
		result := results.Get(i).Message().Interface()
		data, err := jsonOptions.Marshal(result)
		if err != nil {
			return err
		}
		proto.Reset(result)
		if i > 0 {
			fmt.Fprint(w, ",")
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	report.ProtoReflect().Clear(field)
	rest, err := jsonOptions.Marshal(report)
	if err != nil {
		return err
	}
	_, rest, _ = bytes.Cut(rest, []byte("[")) // results is the first field
	fmt.Fprintf(w, "%s\n", rest)
	return w.Flush()
}
