package server

import (
	"context"
	"io"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (s *Server) httpHandler(services []service) (http.Handler, error) {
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
	routes, err := readRoutes(services)
	if err != nil {
		return nil, err
	}
	uploads := newImportQueue()
	for _, route := range routes {
		err := router.HandlePath(route.verb, route.path, func(w http.ResponseWriter, r *http.Request, pathValues map[string]string) {
			// This copies the Authorization header to where the gate looks for it.
			ctx, err := runtime.AnnotateIncomingContext(r.Context(), router, r, route.method)
			if err != nil {
				writeError(w, err)
				return
			}
			s.serveRoute(ctx, &exchange{route: route, w: w, r: r, pathValues: pathValues}, uploads)
		})
		if err != nil {
			return nil, err
		}
	}

	public := map[string]http.Handler{
		"/healthz":      http.HandlerFunc(serveAlive),
		"/readyz":       http.HandlerFunc(s.serveReady),
		"/metrics":      promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{}),
		"/openapi.json": http.HandlerFunc(serveOpenAPI),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if err := s.checkNotForged(r); err != nil {
			writeError(w, err)
		} else if handler := public[r.URL.Path]; handler != nil && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
			handler.ServeHTTP(w, r)
		} else {
			router.ServeHTTP(w, r)
		}
	}), nil
}

// serveRoute takes a request through the gate. Its body is read only once it has been admitted.
func (s *Server) serveRoute(ctx context.Context, e *exchange, uploads *importQueue) {
	switch {
	case e.unary != nil:
		s.serveUnary(ctx, e)
	case e.method == musterv1.InventoryService_ImportInstances_FullMethodName:
		s.serveImport(ctx, e, uploads)
	default:
		s.serveWatch(ctx, e)
	}
}

func (s *Server) serveUnary(ctx context.Context, e *exchange) {
	ctx, cancel := context.WithTimeout(ctx, s.timeouts.request)
	defer cancel()
	var resp any
	err := s.unary(ctx, "rest", e.method, func(ctx context.Context) (err error) {
		resp, err = e.unary(e.handler, ctx, e.decode, func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, rpc grpc.UnaryHandler) (any, error) {
			return invoke(ctx, req, rpc)
		})
		return err
	})
	if err != nil {
		e.fail(err)
		return
	}
	writeJSON(e.w, http.StatusOK, resp.(proto.Message))
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, musterv1.OpenAPI())
}
