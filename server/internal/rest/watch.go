package rest

import (
	"context"
	"fmt"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/server/internal/gate"
)

// serveWatch writes a line {"result": …} for each message, and {"error": …} if the stream fails.
func (h *handler) serveWatch(ctx context.Context, e *exchange) {
	var malformed, started bool
	receive := func(req any) error {
		err := e.decode(req)
		malformed = err != nil
		return err
	}
	writeResult := func(m any) error {
		started = true
		return e.writeLine("result", m.(proto.Message))
	}

	e.w.Header().Set("Content-Type", "application/json")
	e.w.Header().Set("X-Accel-Buffering", "no") // nginx would hold the lines back
	err := h.gate.Stream(ctx, e.gateRequest(), writeResult, func(ctx context.Context, send gate.Send) error {
		return e.Stream(ctx, receive, send)
	})
	switch {
	case malformed:
		e.fail(err)
	case err != nil:
		st := gate.Status(err)
		if !started {
			e.w.WriteHeader(runtime.HTTPStatusFromCode(st.Code()))
		}
		_ = e.writeLine("error", st.Proto()) // the client has gone
	}
}

func (e *exchange) writeLine(key string, m proto.Message) error {
	value, err := jsonOptions.Marshal(m)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(e.w, "{%q:%s}\n", key, value)
	if err != nil || http.NewResponseController(e.w).Flush() != nil {
		return context.Canceled // the client has gone, or has stopped reading
	}
	return nil
}
