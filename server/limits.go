package server

import (
	"context"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/tap"
)

// The limits on every listener.
const (
	maxRequestBytes   = 1 << 20
	maxHeaderBytes    = 32 << 10
	maxStreams        = 1000 // per connection
	streamBufferBytes = 384 << 10
	headerTimeout     = 10 * time.Second
	idleTimeout       = 5 * time.Minute
)

type timeouts struct {
	request time.Duration // from the headers of a call that is no stream until its answer
	stall   time.Duration // for which a client may leave a response unread
}

var defaultTimeouts = timeouts{request: time.Minute, stall: 30 * time.Second}

// grpcLimits needs the full names of the methods that are no stream, by the time the server serves.
func (t timeouts) grpcLimits(unary map[string]bool) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.MaxHeaderListSize(2 * maxHeaderBytes),
		grpc.ConnectionTimeout(headerTimeout),
		// An interceptor runs only once the request has come, which may be never.
		grpc.InTapHandle(func(ctx context.Context, info *tap.Info) (context.Context, error) {
			if !unary[info.FullMethodName] {
				return ctx, nil
			}
			limited, cancel := context.WithTimeout(ctx, t.request)
			context.AfterFunc(ctx, cancel)
			return limited, nil
		}),
		grpc.MaxConcurrentStreams(maxStreams),
		// Growing a new goroutine's stack is a tenth of a lookup. Calls beyond these get one all the same.
		grpc.NumStreamWorkers(128),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: time.Minute, Timeout: 20 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
}

func (t timeouts) httpServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handler.ServeHTTP(deadlineWriter{w, t.stall}, r)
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
			MaxReceiveBufferPerConnection: (maxWaitingImports + 2) * streamBufferBytes,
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
