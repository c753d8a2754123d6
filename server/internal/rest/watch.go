package rest

import (
	"context"
	"fmt"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/rpc"
)

// serveWatch writes a line {"result": …} for each message, and {"error": …} if the stream fails.
func (h *handler) serveWatch(ctx context.Context, e *exchange) {
	var malformed, started bool
	stream := &rpc.LocalStream{Ctx: ctx}
	stream.Receive = func(req any) error {
		err := e.decode(req)
		malformed = err != nil
		return err
	}
	stream.Send = func(m any) error {
		started = true
		return e.writeLine("result", m.(proto.Message))
	}

	e.w.Header().Set("Content-Type", "application/json")
	err := h.gate.Stream(stream, e.gateRequest(), func(stream grpc.ServerStream) error { return e.Stream(stream) })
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
	if _, err := fmt.Fprintf(e.w, "{%q:%s}\n", key, value); err != nil {
		return context.Canceled // the client has gone, or has stopped reading
	}
	if err := http.NewResponseController(e.w).Flush(); err != nil {
		return context.Canceled
	}
	return nil
}
