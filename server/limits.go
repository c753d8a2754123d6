package server

import (
	"log/slog"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/muster-ccm/muster/server/internal/gate"
	"github.com/muster-ccm/muster/server/internal/imports"
)

// The limits on every listener.
const (
	maxHeaderBytes    = 32 << 10
	maxStreams        = 1000 // per connection
	streamBufferBytes = 384 << 10
	headerTimeout     = 10 * time.Second
	idleTimeout       = 5 * time.Minute
)

type timeouts struct {
	request time.Duration // from the headers of a call until its answer, except for streams
	stall   time.Duration // for which a client may leave a response unread
}

var defaultTimeouts = timeouts{request: time.Minute, stall: 30 * time.Second}

func grpcLimits() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxHeaderListSize(2 * maxHeaderBytes),
		grpc.ConnectionTimeout(headerTimeout),
		grpc.MaxConcurrentStreams(maxStreams),
		// Growing a new goroutine's stack takes a tenth of a lookup's time. Further calls still get a new goroutine.
		grpc.NumStreamWorkers(128),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: time.Minute, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
}

func (t timeouts) httpServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handler.ServeHTTP(deadlineWriter{w, t.stall}, gate.WithOrigin(r))
		}),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       t.request,
		IdleTimeout:       idleTimeout,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams,
			WriteByteTimeout:     t.stall,
			// Imports that wait for their turn leave their bodies unread. They must not
			// fill a connection's buffer, which they may share with the import that runs.
			MaxReceiveBufferPerStream:     streamBufferBytes,
			MaxReceiveBufferPerConnection: (imports.MaxWaiting + 2) * streamBufferBytes,
		},
	}
}

// A deadlineWriter drops a client that stops reading. The server's WriteTimeout
// cannot, as it would also end every healthy watch.
type deadlineWriter struct {
	http.ResponseWriter
	timeout time.Duration
}

// Unwrap is for http.ResponseController.
func (w deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w deadlineWriter) Write(p []byte) (int, error) {
	if err := http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(w.timeout)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(p)
}

// FlushError lifts the deadline once nothing is left to send: a watch may be quiet for long.
func (w deadlineWriter) FlushError() error {
	controller := http.NewResponseController(w.ResponseWriter)
	if err := controller.Flush(); err != nil {
		return err
	}
	return controller.SetWriteDeadline(time.Time{})
}
