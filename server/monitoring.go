package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/source"
	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/internal/state/ledger"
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

// checkReady also fails if the store can be read, but would lose a write or has no room for one.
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

// newRegistry has the metrics of the process, the store and the fleet.
func newRegistry(l *ledger.Ledger) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(token.NewCollector(l), pool.NewCollector(l), address.NewCollector(l), source.NewCollector(l))
	auto := promauto.With(registry)

	for state := range inventory.Count(l.Latest()) {
		auto.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "muster_instances", Help: "Records, by state.", ConstLabels: prometheus.Labels{"state": state.String()},
		}, func() float64 { return float64(inventory.Count(l.Latest())[state]) })
	}
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "muster_store_revision", Help: "The number of commits in the store, as far as this daemon has read.",
	}, func() float64 { return float64(l.Latest().Head.Revision) })
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "muster_last_backup_timestamp_seconds", Help: "When any replica last sent a backup, or 0 if none has.",
	}, func() float64 { return float64(backup.LastUnixTime(l.Latest())) })
	return registry
}
