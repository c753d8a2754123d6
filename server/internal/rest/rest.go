// Package rest serves the RPCs as JSON over HTTP. It only translates: each request passes the gate, and
// then reaches the same handler as over gRPC.
package rest

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/imports"
	"github.com/muster-ccm/muster/server/internal/rpc"
)

type handler struct {
	gate    *gate.Gate
	timeout time.Duration
	uploads map[string]*imports.Queue // by route; it holds the bodies of imports, before the RPC's own queue holds their records
}

// New serves the methods' routes, and the public pages by their paths. A request that is not a stream ends after the timeout.
func New(g *gate.Gate, methods []rpc.Method, public map[string]http.Handler, timeout time.Duration) (http.Handler, error) {
	h := &handler{gate: g, timeout: timeout, uploads: map[string]*imports.Queue{}}
	// The gateway's router knows routes such as {ref}:purge. An http.ServeMux would also
	// redirect /v1/instances/n1/../n2, and a script that follows would change n2.
	router := runtime.NewServeMux(
		runtime.WithDisablePathLengthFallback(), // or a POST of a form runs the GET
		runtime.WithIncomingHeaderMatcher(func(string) (string, bool) { return "", false }),
		runtime.WithErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			writeError(w, err)
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, code int) {
			path := token.Redact(refusal.Quote(r.URL.Path))
			writeStatus(w, code, status.Newf(codes.NotFound, "there is no route %.16s %s; /openapi.json lists them", r.Method, path))
		}),
	)
	for _, m := range methods {
		if m.Route.Path == "" {
			continue
		}
		if m.Descriptor.IsStreamingClient() {
			h.uploads[m.Route.Path] = imports.NewQueue()
		}
		err := router.HandlePath(m.Route.Verb, m.Route.Path, func(w http.ResponseWriter, r *http.Request, pathValues map[string]string) {
			ctx, err := runtime.AnnotateIncomingContext(r.Context(), router, r, "") // for the header Grpc-Timeout
			if err != nil {
				writeError(w, err)
				return
			}
			h.serve(ctx, &exchange{Method: &m, w: w, r: r, pathValues: pathValues})
		})
		if err != nil {
			return nil, err
		}
	}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if err := g.CheckNotForged(r); err != nil {
			writeError(w, err)
		} else if page := public[r.URL.Path]; page != nil && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
			page.ServeHTTP(w, r)
		} else {
			router.ServeHTTP(w, r)
		}
	}), nil
}

// serve takes a request through the gate. Its body is read only once it has been let in.
func (h *handler) serve(ctx context.Context, e *exchange) {
	switch {
	case e.Descriptor.IsStreamingClient():
		h.serveImport(ctx, e)
	case e.Descriptor.IsStreamingServer():
		h.serveWatch(ctx, e)
	default:
		h.serveUnary(ctx, e)
	}
}

func (h *handler) serveUnary(ctx context.Context, e *exchange) {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	var resp proto.Message
	err := h.gate.Unary(ctx, e.gateRequest(), func(ctx context.Context) (err error) {
		req := e.NewRequest()
		if err := e.decode(req); err != nil {
			return err
		}
		resp, err = e.Unary(ctx, req)
		return err
	})
	if tagged, ok := resp.(interface{ GetEtag() string }); ok && tagged.GetEtag() != "" {
		e.w.Header().Set("ETag", strconv.Quote(tagged.GetEtag()))
	}
	switch {
	case err != nil:
		e.fail(err)
	case e.Route.Answer != "":
		writeArray(e.w, resp.ProtoReflect(), e.Route.Answer)
	default:
		writeJSON(e.w, http.StatusOK, resp)
	}
}

// ServeOpenAPI serves the document that describes the routes.
func ServeOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, musterv1.OpenAPI())
}
