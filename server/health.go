package server

import (
	"context"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ready reports whether the daemon could answer a read now. It waits out an etcd
// election, or every replica would call itself unready at the same moment.
func (s *Server) ready(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := s.ledger.Read(ctx)
	return err == nil && s.stopping.Err() == nil
}

func serveAlive(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

func (s *Server) serveReady(w http.ResponseWriter, r *http.Request) {
	if s.ready(r.Context()) {
		serveAlive(w, r)
	} else {
		http.Error(w, "not ready: the daemon is stopping, or cannot reach its store", http.StatusServiceUnavailable)
	}
}

// healthService is /readyz for gRPC.
type healthService struct {
	healthpb.UnimplementedHealthServer
	server *Server
}

func (h healthService) state(ctx context.Context, service string) healthpb.HealthCheckResponse_ServingStatus {
	switch {
	case service != "" && service != musterv1.InventoryService_ServiceDesc.ServiceName:
		return healthpb.HealthCheckResponse_SERVICE_UNKNOWN
	case h.server.ready(ctx):
		return healthpb.HealthCheckResponse_SERVING
	default:
		return healthpb.HealthCheckResponse_NOT_SERVING
	}
}

func (h healthService) Check(ctx context.Context, req *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	state := h.state(ctx, req.Service)
	if state == healthpb.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Error(codes.NotFound, "unknown service; leave it empty")
	}
	return &healthpb.HealthCheckResponse{Status: state}, nil
}

func (h healthService) Watch(req *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	ctx, last := stream.Context(), healthpb.HealthCheckResponse_UNKNOWN
	for {
		if state := h.state(ctx, req.Service); state != last {
			if err := stream.Send(&healthpb.HealthCheckResponse{Status: state}); err != nil {
				return err
			}
			last = state
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}
