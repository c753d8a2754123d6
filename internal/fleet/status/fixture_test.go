package status_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

// A daemon is a real one, so that each item's filter is read by the route that it names.
type daemon struct {
	*testing.T
	store  store.Store
	server *server.Server
	web    *http.Client
	token  string
}

func newDaemon(t *testing.T) *daemon {
	d := &daemon{T: t}
	var err error
	d.store, err = bolt.Open(filepath.Join(t.TempDir(), "db"))
	d.must(err)
	d.start()
	t.Cleanup(func() {
		d.server.Shutdown(t.Context())
		d.store.Close()
	})
	return d
}

func (d *daemon) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *daemon) start() {
	announce := func(local client.Config) error {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(local.CA))
		d.web = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
		if local.Token != "" {
			d.token = local.Token
		}
		return nil
	}
	var err error
	d.server, err = server.Start(d.Context(), server.Config{
		Store: d.store, GRPCListen: "127.0.0.1:0", HTTPListen: "127.0.0.1:0", BootListen: "127.0.0.1:0",
		Announce: announce, Log: slog.New(slog.DiscardHandler),
	})
	d.must(err)
}

// restartWith stores rows, by "BUCKET/KEY", that only BMCs or the passing of time would otherwise bring about.
func (d *daemon) restartWith(rows map[string]proto.Message) {
	d.server.Shutdown(d.Context())
	l, err := ledger.Open(d.Context(), d.store, slog.New(slog.DiscardHandler), tables.All...)
	d.must(err)
	var ops []store.Op
	for path, row := range rows {
		bucket, key, _ := strings.Cut(path, "/")
		value, err := proto.Marshal(row)
		d.must(err)
		ops = append(ops, store.Op{Bucket: store.Bucket(bucket), Key: key, Value: value})
	}
	d.must(l.Write(d.Context(), func(*ledger.Snapshot) ([]store.Op, error) { return ops, nil }))
	l.Close()
	d.start()
}

// send takes "METHOD PATH BODY", with ' for ", and returns the last answer.
func (d *daemon) send(requests ...string) (answer []byte) {
	d.Helper()
	for _, request := range requests {
		method, rest, _ := strings.Cut(request, " ")
		path, body, _ := strings.Cut(rest, " ")
		address := "https://" + d.server.HTTPAddr().String() + path
		req, err := http.NewRequest(method, address, strings.NewReader(strings.ReplaceAll(body, "'", `"`)))
		d.must(err)
		if d.token != "" {
			req.Header.Set("Authorization", "Bearer "+d.token)
		}
		resp, err := d.web.Do(req)
		d.must(err)
		answer, err = io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil || resp.StatusCode != http.StatusOK {
			d.Fatalf("%s: %s %s (%v)", request, resp.Status, answer, err)
		}
	}
	return answer
}

// with returns the daemon as the bearer of a new token sees it.
func (d *daemon) with(fields string) *daemon {
	var created struct{ Secret string }
	d.must(json.Unmarshal(d.send("POST /v1/tokens {"+fields+"}"), &created))
	other := *d
	other.token = created.Secret
	return &other
}

// anonymous returns the daemon as someone without a token sees it.
func (d *daemon) anonymous() *daemon {
	other := *d
	other.token = ""
	return &other
}

// boot asks for a machine's iPXE script some times. The daemon's token must be a boot token.
func (d *daemon) boot(machine string, times int) {
	for range times {
		resp, err := d.web.Get("http://" + d.server.BootAddr().String() + "/boot/" + d.token + "/" + machine + "/ipxe")
		d.must(err)
		d.must(resp.Body.Close())
	}
}

func (d *daemon) attention() []*musterv1.Attention {
	resp := new(musterv1.GetStatusResponse)
	d.must(protojson.Unmarshal(d.send("GET /v1/status"), resp))
	return resp.Attention
}
