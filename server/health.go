package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// checkReadable says why the daemon could not answer a read now. It waits out an
// etcd election, or every replica would call itself unready at the same moment.
func (s *Server) checkReadable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if _, err := s.ledger.Read(ctx); err != nil {
		return errors.New("the daemon cannot read its store; its log says why") // the cause may name etcd's members
	}
	if s.stopping.Err() != nil {
		return errors.New("the daemon is stopping")
	}
	return nil
}

// checkReady also fails if the store can be read, but would lose a write.
func (s *Server) checkReady(ctx context.Context) error {
	return cmp.Or(s.checkReadable(ctx), s.ledger.Check())
}

func serveAlive(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

func (s *Server) serveReady(w http.ResponseWriter, r *http.Request) {
	if err := s.checkReady(r.Context()); err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	serveAlive(w, r)
}

// healthService is /readyz for gRPC.
type healthService struct {
	healthpb.UnimplementedHealthServer
	server *Server
}

func (h healthService) state(ctx context.Context, service string) healthpb.HealthCheckResponse_ServingStatus {
	var err error
	switch service {
	case musterv1.InventoryService_ServiceDesc.ServiceName:
		err = h.server.checkReady(ctx)
	case "":
		// Clients make no call to a daemon that fails this check. If its file has been
		// deleted, they must still be able to read, and above all to take a backup.
		err = h.server.checkReadable(ctx)
	default:
		return healthpb.HealthCheckResponse_SERVICE_UNKNOWN
	}
	if err != nil {
		return healthpb.HealthCheckResponse_NOT_SERVING
	}
	return healthpb.HealthCheckResponse_SERVING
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
