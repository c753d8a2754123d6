package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster-ccm/muster/client"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/rpc"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A daemon is a real server on loopback, with a client for each protocol.
type daemon struct {
	*Server
	musterv1.InventoryServiceClient
	t           *testing.T
	conn        *grpc.ClientConn
	logs        *buffer
	local       client.Config
	tls         *tls.Config
	web         *http.Client
	url, secret string
}

type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func openStore(t *testing.T) store.Store {
	st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	must(t, err)
	t.Cleanup(func() { st.Close() })
	return st
}

func startDev(t *testing.T, st store.Store) *daemon {
	return startWith(t, Config{Store: st, Dev: true}, defaultTimeouts)
}

// startSecure returns a daemon whose clients have the admin token.
func startSecure(t *testing.T) *daemon {
	return startWith(t, Config{Store: openStore(t)}, defaultTimeouts)
}

func startWith(t *testing.T, cfg Config, limits timeouts) *daemon {
	d := &daemon{t: t, logs: new(buffer), url: "http://", web: http.DefaultClient}
	cfg.GRPCListen, cfg.HTTPListen, cfg.BootListen = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	cfg.Log = slog.New(slog.NewTextHandler(d.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	cfg.Announce = func(local client.Config) error { d.local = local; return nil }
	var err error
	d.Server, err = start(t.Context(), cfg, limits)
	must(t, err)
	t.Cleanup(func() { d.Shutdown(context.Background()) })

	if !cfg.Dev {
		d.tls = &tls.Config{RootCAs: x509.NewCertPool()}
		d.tls.RootCAs.AppendCertsFromPEM([]byte(d.local.CA))
		d.url, d.web = "https://", &http.Client{Transport: &http.Transport{TLSClientConfig: d.tls.Clone(), ForceAttemptHTTP2: true}}
		t.Cleanup(d.web.CloseIdleConnections)
	}
	d.url += d.HTTPAddr().String()
	return d.as(d.local.Token)
}

// as returns the daemon with clients that send another secret, or none.
func (d *daemon) as(secret string) *daemon {
	other := *d
	other.secret = secret
	options := []grpc.DialOption{grpc.WithStaticStreamWindowSize(64 << 10), grpc.WithTransportCredentials(insecure.NewCredentials())}
	if d.tls != nil {
		options[1] = grpc.WithTransportCredentials(credentials.NewTLS(d.tls))
	}
	if secret != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(secret)))
	}
	var err error
	other.conn, err = grpc.NewClient(d.GRPCAddr().String(), options...)
	must(d.t, err)
	d.t.Cleanup(func() { other.conn.Close() })
	other.InventoryServiceClient = musterv1.NewInventoryServiceClient(other.conn)
	return &other
}

type bearer string

func (bearer) RequireTransportSecurity() bool { return true }

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// send makes a request as curl -d would. In the body, ' stands for ".
func (d *daemon) send(request string, headers ...string) *http.Response {
	d.t.Helper()
	parts := append(strings.SplitN(request, " ", 3), "")
	body := strings.NewReader(strings.ReplaceAll(parts[2], "'", `"`))
	req, err := http.NewRequestWithContext(d.t.Context(), parts[0], d.url+parts[1], body)
	must(d.t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if d.secret != "" {
		req.Header.Set("Authorization", "Bearer "+d.secret)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Set(name, value); name == "Host" {
			req.Host = value
		}
	}
	resp, err := d.web.Do(req)
	must(d.t, err)
	return resp
}

// expect checks a response's code, and that it has some text, ignoring spaces and with ' for ".
func (d *daemon) expect(request string, code int, text string, headers ...string) string {
	d.t.Helper()
	resp := d.send(request, headers...)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(d.t, err)
	squeeze := strings.NewReplacer(" ", "", `\"`, "'", `"`, "'").Replace
	if resp.StatusCode != code || !strings.Contains(squeeze(string(body)), squeeze(text)) {
		d.t.Errorf("%.100s\n got %d %.1000s\nwant %d %s", request, resp.StatusCode, body, code, text)
	}
	return string(body)
}

func await(t *testing.T, what string, check func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !check(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func TestBothProtocolsPassOneChain(t *testing.T) {
	d := startDev(t, openStore(t))
	d.expect(`POST /v1/instances {'name':'by-rest'}`, 200, "")
	_, err := d.CreateInstance(t.Context(), &musterv1.CreateInstanceRequest{Instance: &musterv1.Instance{Name: "by-grpc"}})
	must(t, err)

	for _, protocol := range []string{"rest", "grpc"} {
		metrics := d.expect("GET /metrics", 200, `muster_requests_total{code='OK',method='CreateInstance',protocol='`+protocol+`'} 1`)
		if strings.Contains(metrics, "by-"+protocol) || !strings.Contains(metrics, `muster_instances{state="ACTIVE"} 2`) {
			t.Errorf("metrics:\n%s", metrics)
		}
		if logs := d.logs.String(); !strings.Contains(logs, "method=CreateInstance protocol="+protocol) || !strings.Contains(logs, "instance=by-"+protocol) {
			t.Errorf("log:\n%s", logs)
		}
	}
}

func TestHealthAndReflection(t *testing.T) {
	st := openStore(t)
	d := startDev(t, st)
	health := func() healthpb.HealthCheckResponse_ServingStatus {
		resp, err := healthpb.NewHealthClient(d.conn).Check(t.Context(), new(healthpb.HealthCheckRequest))
		must(t, err)
		return resp.Status
	}
	d.expect("GET /readyz", 200, "ok")
	d.expect("GET /openapi.json", 200, "/v1/instances/{ref}:reportPower")
	if got := health(); got != healthpb.HealthCheckResponse_SERVING {
		t.Errorf("health is %v", got)
	}

	stream, err := reflectionpb.NewServerReflectionClient(d.conn).ServerReflectionInfo(t.Context())
	must(t, err)
	must(t, stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: new(reflectionpb.ServerReflectionRequest_ListServices)}))
	if services, err := stream.Recv(); !strings.Contains(services.String(), "muster.v1.InventoryService") {
		t.Errorf("reflection lists %v (%v)", services, err)
	}

	must(t, st.Close())
	d.expect("GET /healthz", 200, "ok")
	d.expect("GET /readyz", 503, "not ready")
	d.expect("GET /v1/instances", 503, "the store is unavailable")
	if got := health(); got != healthpb.HealthCheckResponse_NOT_SERVING {
		t.Errorf("without a store, health is %v", got)
	}
}

func TestGRPCRefusesWhatItWouldHalfObey(t *testing.T) {
	d := startDev(t, openStore(t))
	newer := &musterv1.Instance{Name: "n", Hardware: new(musterv1.Hardware)}
	newer.Hardware.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	for code, in := range map[codes.Code]*musterv1.Instance{
		codes.InvalidArgument:   newer,
		codes.ResourceExhausted: {Name: strings.Repeat("n", rpc.MaxRequestBytes)},
	} {
		if _, err := d.CreateInstance(t.Context(), &musterv1.CreateInstanceRequest{Instance: in}); status.Code(err) != code {
			t.Errorf("got %v, want %v", err, code)
		}
	}
}

// slowStore holds each commit until it is released.
type slowStore struct {
	store.Store
	entered, release chan struct{}
}

func (s slowStore) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	s.entered <- struct{}{}
	<-s.release
	return s.Store.Commit(ctx, base, ops)
}

func TestShutdownEndsWatchesAndFinishesWrites(t *testing.T) {
	st := slowStore{openStore(t), make(chan struct{}), make(chan struct{})}
	d := startDev(t, st)
	watch, err := d.WatchInstances(t.Context(), new(musterv1.WatchInstancesRequest))
	must(t, err)
	_, err = watch.Recv()
	must(t, err)

	var wg sync.WaitGroup
	wg.Go(func() { d.expect(`POST /v1/instances {'name':'n'}`, 200, "'name':'n'") })
	<-st.entered
	wg.Go(func() { d.Shutdown(t.Context()) })
	if _, err := watch.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("the watch ended with %v", err)
	}
	close(st.release)
	wg.Wait()
}

func TestAWatcherThatStopsReadingIsDropped(t *testing.T) {
	d := startWith(t, Config{Store: openStore(t)}, timeouts{request: time.Minute, stall: 2 * time.Second})
	_, err := d.WatchInstances(t.Context(), new(musterv1.WatchInstancesRequest))
	must(t, err)
	resp := d.send("GET /v1/instances:watch")
	defer resp.Body.Close()

	big := &musterv1.Instance{Labels: map[string]string{}}
	for i := range 256 {
		big.Labels[fmt.Sprintf("%s.example/%063d", strings.Repeat("a", 240), i)] = "v"
	}
	dropped := func(protocol string) bool {
		return strings.Contains(d.logs.String(), "method=WatchInstances protocol="+protocol)
	}
	writes := 0
	await(t, "both are dropped", func() bool {
		writes++
		big.Zone = fmt.Sprint("z", writes)
		_, err := d.PutInstance(t.Context(), &musterv1.PutInstanceRequest{Ref: "n", Instance: big})
		must(t, err)
		return dropped("grpc") && dropped("rest")
	})
}

func TestARequestThatNeverArrivesIsTimedOut(t *testing.T) {
	d := startWith(t, Config{Store: openStore(t)}, timeouts{request: time.Second, stall: time.Minute})
	stream, err := d.as("").conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, musterv1.InventoryService_GetInstance_FullMethodName)
	must(t, err)
	if err := stream.RecvMsg(new(musterv1.Instance)); status.Code(err) != codes.DeadlineExceeded {
		t.Errorf("gRPC: %v", err)
	}

	conn, err := tls.Dial("tcp", d.HTTPAddr().String(), d.tls)
	must(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST /v1/instances HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: 100\r\n\r\n{", d.secret)
	if reply, _ := io.ReadAll(conn); !strings.Contains(string(reply), "could not be read") {
		t.Errorf("REST: %s", reply)
	}
}

func TestDevModeKeepsToThisMachine(t *testing.T) {
	for _, address := range []string{"0.0.0.0:0", "[::]:0", "192.0.2.1:0", "example.com:0"} {
		_, err := Start(t.Context(), Config{Store: openStore(t), GRPCListen: ":0", HTTPListen: address, Dev: true})
		if err == nil || !strings.Contains(err.Error(), "is not a loopback address") {
			t.Errorf("%s: %v", address, err)
		}
	}

	d := startDev(t, openStore(t))
	for header, code := range map[string]int{
		"Host: rebound.example:7441": 403, "Host: localhost.example": 403, "Host: localhost:7441": 200, "Host: [::1]:7441": 200,
		"Origin: https://page.example": 403, "Origin: null": 403, "Origin: http://localhost:3000": 403,
	} {
		d.expect(`POST /v1/instances?validateOnly=true {'name':'n'}`, code, "", header)
	}
}
