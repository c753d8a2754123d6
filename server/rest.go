package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/refusal"
	"github.com/muster-ccm/muster/internal/token"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (s *Server) httpHandler(ctx context.Context) (http.Handler, error) {
	noHeader := func(string) (string, bool) { return "", false }
	gateway := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, codec),
		runtime.WithDisablePathLengthFallback(), // or a POST of a form runs the GET
		runtime.WithIncomingHeaderMatcher(noHeader),
		runtime.WithOutgoingHeaderMatcher(noHeader),
		runtime.WithErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			writeError(w, restoreFields(err))
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, code int) {
			writeStatus(w, code, status.Newf(codes.NotFound, "there is no route %.16s %s; /openapi.json lists them", r.Method, token.Redact(refusal.Quote(r.URL.Path))))
		}),
	)
	if err := errors.Join(
		musterv1.RegisterInventoryServiceHandler(ctx, gateway, s.gateway),
		musterv1.RegisterBootProfileServiceHandler(ctx, gateway, s.gateway),
		musterv1.RegisterTokenServiceHandler(ctx, gateway, s.gateway),
	); err != nil {
		return nil, err
	}

	// A ServeMux would redirect /v1/instances/n1/../n2, and a script that follows would change n2.
	open := map[string]http.Handler{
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
		} else if handler := open[r.URL.Path]; handler != nil && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
			handler.ServeHTTP(w, r)
		} else if err := s.mayHaveBody(r); err != nil {
			writeError(w, err)
		} else {
			serveAPI(gateway, w, r)
		}
	}), nil
}

// mayHaveBody keeps a stranger from having a body read and parsed. It grants
// nothing: the call that follows still goes through the gate.
func (s *Server) mayHaveBody(r *http.Request) (err error) {
	if r.ContentLength == 0 {
		return nil
	}
	if r.URL.Path == importRoute { // its body may be large, so it takes the right to import
		_, _, err = s.authorize(r.Context(), musterv1.InventoryService_ImportInstances_FullMethodName, r.Header.Values("Authorization"))
	} else {
		_, _, err = s.authenticate(r.Context(), r.Header.Values("Authorization"))
	}
	if err != nil {
		s.metrics.requests.WithLabelValues("rest", "unread", toStatus(err).Code().String()).Inc()
		s.log.Info("request", "method", r.Method, "protocol", "rest", "path", token.Redact(refusal.Quote(r.URL.Path)), "error", err)
	}
	return err
}

// serveAPI refuses whatever the gateway would ignore, since an ignored
// validateOnly is a write, and hands it the rest.
func serveAPI(gateway http.Handler, w http.ResponseWriter, r *http.Request) {
	limit := int64(maxRequestBytes)
	if r.URL.Path == importRoute {
		limit = maxImportBytes
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		err := refusal.OfField(refusal.Invalid, "body", "is over the limit of %d MiB; send less", limit>>20)
		writeStatus(w, http.StatusRequestEntityTooLarge, toStatus(err))
		return
	}

	var bad refusal.Fields
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if err != nil {
		bad.Add("body", "could not be read (%v); send it again", err)
	} else if len(body) > 0 && string(body) != "{}" && (r.Method == http.MethodGet || r.Method == http.MethodDelete) {
		bad.Add("body", "%s takes none; use query parameters", r.Method)
	}
	if !utf8.ValidString(r.URL.Path) {
		bad.Add("path", "is not UTF-8; check its escapes")
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		bad.Add("query", "%.200v; separate parameters with & and escape their values", err)
	}
	if err := bad.Err(refusal.Invalid); err != nil {
		writeError(w, err)
		return
	}

	r = r.WithContext(context.WithValue(r.Context(), queryKey{}, query))
	r.URL = new(*r.URL)
	r.URL.RawQuery, r.Body = "", io.NopCloser(bytes.NewReader(body))
	r.Header.Del("Content-Type") // the body is JSON, whatever curl calls it
	gateway.ServeHTTP(w, r)
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, musterv1.OpenAPI())
}
