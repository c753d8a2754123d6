package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/match"

	"google.golang.org/grpc/codes"

	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// listenForBoot returns nil if there is to be no boot listener.
func (s *Server) listenForBoot(ctx context.Context, cfg Config) (net.Listener, error) {
	s.boot = s.timeouts.httpServer(http.HandlerFunc(s.serveBoot))
	s.boot.ErrorLog = slog.NewLogLogger(s.log.Handler(), slog.LevelDebug)
	withTLS := cfg.BootTLSCert+cfg.BootTLSKey != ""
	if withTLS && (cfg.BootListen == "" || cfg.BootTLSCert == "" || cfg.BootTLSKey == "") {
		return nil, errors.New("--boot-tls-cert and --boot-tls-key go together, and with --boot-listen")
	} else if cfg.BootListen == "" {
		return nil, nil
	}
	listener, err := s.listen(ctx, cfg.BootListen)
	if err != nil {
		return nil, fmt.Errorf("--boot-listen: %w", err)
	}
	if s.bootAddr = listener.Addr(); !withTLS {
		return listener, nil
	}
	files, err := pki.NewFiles(cfg.BootTLSCert, cfg.BootTLSKey, s.log)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("--boot-tls-cert, --boot-tls-key: %w", err), listener.Close())
	}
	return tls.NewListener(listener, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return files.Certificate(), nil }}), nil
}

// cloud-init pastes a serial in unescaped, slashes and all, and before 23.1 adds no slash after it.
var bootPath = regexp.MustCompile(`^/boot/([^/]+)/(.*?)/?(meta-data|user-data|vendor-data|network-config)$`)

// serveBoot serves NoCloud's files. The path holds the token, so it is never logged or repeated.
func (s *Server) serveBoot(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	parts := bootPath.FindStringSubmatch(r.URL.Path)
	if parts == nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		http.Error(w, "the routes are GET /boot/TOKEN/MACHINE/ and meta-data, user-data, vendor-data or network-config", http.StatusNotFound)
		return
	}
	// Older cloud-inits send the placeholder itself. A forwarded header is never read: anyone can write one.
	machine, file := parts[2], parts[3]
	if machine == "self" || machine == "" || strings.HasPrefix(machine, "__dmi.") {
		source, _, _ := net.SplitHostPort(r.RemoteAddr)
		machine = cmp.Or(r.URL.Query().Get("machine"), source)
	}

	ctx, p, err := s.authorize(r.Context(), bootMethod, []string{"Bearer " + parts[1]})
	if err == nil {
		err = s.checkNotForged(r)
	}
	code, body := 0, ""
	if err == nil {
		code, body, err = s.bootFile(ctx, p, machine, file)
	}
	st := toStatus(err)
	if err != nil {
		code, body = httpCode(st.Code()), st.Message()+"\n"
	}
	s.metrics.requests.WithLabelValues("boot", file, st.Code().String()).Inc()
	s.log.Info("request", "method", file, "protocol", "boot", "caller", p.caller.Name, "machine", fmt.Sprintf("%.253s", token.Redact(machine)), "status", code)
	if code == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "10")
	}
	w.WriteHeader(code)
	_, _ = io.WriteString(w, body) // the client has gone
}

func (s *Server) bootFile(ctx context.Context, p pass, machine, file string) (code int, body string, _ error) {
	ix, err := inventory.New(s.ledger).Read(ctx)
	if err != nil {
		return 0, "", err
	}
	in, err := match.Booting(ix, p.caller, machine)
	name := cmp.Or(in.GetBootProfile(), profile.Default)
	switch only := p.token.GetInstance(); {
	case err != nil:
		return 0, "", err
	case only != "" && in.GetId() != only:
		return 0, "", refusal.New(refusal.Forbidden, "the token %s is for another machine", p.caller.Name)
	case in == nil:
		name = profile.Discovery
	case in.State == musterv1.Instance_PENDING: // cloud-init and Ignition try again
		return http.StatusServiceUnavailable, in.Name + " awaits approval; run: muster approve " + in.Name + "\n", nil
	case in.State == musterv1.Instance_RETIRED:
		return http.StatusGone, in.Name + " is retired\n", nil
	}

	files, err := profile.Table.Get(ctx, s.ledger, p.caller, name)
	switch missing := toStatus(err).Code() == codes.NotFound; {
	case missing && in == nil:
		return 0, "", refusal.New(refusal.NotFound, "no instance is known as %s; register it, or make a boot profile called %s", refusal.Quote(machine), name)
	case missing && in.BootProfile != "": // a first boot without it could not be repeated
		return http.StatusServiceUnavailable, err.Error() + "\n", nil
	case !missing && err != nil:
		return 0, "", err
	}
	body = map[string]string{
		"meta-data": metaData(in), "user-data": files.GetUserData(), "vendor-data": files.GetVendorData(), "network-config": files.GetNetworkConfig(),
	}[file]
	if body == "" && file != "user-data" { // a 404 would cost cloud-init ten seconds of retries
		return http.StatusNoContent, "", nil
	}
	return http.StatusOK, body, nil
}

// metaData is JSON, which is YAML in which a zone called no stays text.
func metaData(in *musterv1.Instance) string {
	keys := map[string]any{"instance-id": profile.Discovery} // another id than the record's, so the first boot runs again
	if in != nil {
		addresses := []string{}
		for _, a := range in.Addresses {
			if a.Type == "InternalIP" {
				addresses = append(addresses, a.Address)
			}
		}
		keys = map[string]any{"instance-id": in.Id, "local-hostname": in.Name, "provider-id": in.ProviderId, "internal-ips": addresses}
		for key, value := range map[string]string{"availability-zone": in.Zone, "region": in.Region, "rack": in.Rack, "cluster": in.Cluster, "instance-type": in.InstanceType} {
			if value != "" {
				keys[key] = value
			}
		}
		if len(in.Labels) > 0 {
			keys["labels"] = in.Labels
		}
	}
	data, _ := json.MarshalIndent(keys, "", "  ") // only strings
	return string(data) + "\n"
}
