package bmc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/stmcginnis/gofish"
	"github.com/stmcginnis/gofish/common"

	"github.com/muster-ccm/muster/internal/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	systemsPath   = "/redfish/v1/Systems"
	maxReplyBytes = 1 << 20
)

func askRedfish(ctx context.Context, a address, c *credential) (Reading, error) {
	if a.scheme == "http" && c.insistsOnTLS() {
		return Reading{}, errors.New("its URL is plain HTTP, but its credentials ask for TLS; use redfish://, or other credentials")
	}
	// No proxy, and one address whatever a reply links to.
	transport := &http.Transport{
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return c.hosts.dial(ctx, "tcp", a) },
		TLSClientConfig:        c.tlsConfig(a.host),
		TLSHandshakeTimeout:    probeTimeout, // a handshake outlives its request's context
		MaxResponseHeaderBytes: 64 << 10,
	}
	transport.TLSClientConfig.ServerName = a.host
	defer transport.CloseIdleConnections()

	bmc, err := gofish.ConnectContext(ctx, gofish.ClientConfig{
		Endpoint: a.scheme + "://" + net.JoinHostPort(strings.Replace(a.host, "%", "%25", 1), a.port),
		HTTPClient: &http.Client{
			Transport:     basicAuth{transport, c},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	})
	if err != nil {
		return Reading{}, redfishError(common.DefaultServiceRoot, err)
	}
	if a.system == "" {
		if a.system, err = onlySystem(bmc); err != nil {
			return Reading{}, err
		}
	}
	// A chassis or a manager has a PowerState too, and it is not the machine's.
	if !strings.Contains(strings.ToLower(a.system), "/systems/") {
		return Reading{}, fmt.Errorf("%s is not a system; end bmc.url with one under %s", refusal.Quote(a.system), systemsPath)
	}

	// Only these two, since vendors get the types of other properties wrong.
	var system struct{ PowerState, UUID any }
	if err := get(bmc, a.system, &system); err != nil {
		return Reading{}, err
	}
	reading := Reading{State: musterv1.Power_UNKNOWN}
	if uuid, ok := system.UUID.(string); ok {
		reading.UUIDs = []string{uuid}
	}
	switch state, _ := system.PowerState.(string); state {
	case "On":
		reading.State = musterv1.Power_ON
	case "Off":
		reading.State = musterv1.Power_OFF
	case "":
		return Reading{}, fmt.Errorf("it gives no power state for %s", refusal.Quote(a.system))
	default:
		reading.Problem = "it gives the power state " + refusal.Quote(state)
	}
	return reading, nil
}

func onlySystem(bmc *gofish.APIClient) (string, error) {
	var systems struct{ Members common.Links }
	if err := get(bmc, systemsPath, &systems); err != nil {
		return "", err
	}
	switch paths := systems.Members.ToStrings(); {
	case len(paths) == 0 || !strings.HasPrefix(paths[0], "/"):
		return "", errors.New("it lists no system of its own")
	case len(paths) > 1:
		return "", fmt.Errorf("it has %d systems; end bmc.url with this machine's, such as %s", len(paths), refusal.Quote(paths[0]))
	default:
		return paths[0], nil
	}
}

func get(bmc *gofish.APIClient, path string, into any) error {
	resp, err := bmc.Get(path)
	if redirected(err) && !strings.HasSuffix(path, "/") { // as iLO 4 does, for want of the slash
		resp, err = bmc.Get(path + "/")
	}
	if err != nil {
		return redfishError(path, err)
	}
	defer resp.Body.Close()
	return redfishError(path, json.NewDecoder(resp.Body).Decode(into))
}

func statusOf(err error) int {
	if reply, ok := errors.AsType[*common.Error](err); ok {
		return reply.HTTPReturnedStatusCode
	}
	return 0
}

func redirected(err error) bool { return statusOf(err)/100 == 3 }

// redfishError leaves out the reply's body, which could repeat the request's headers.
func redfishError(path string, err error) error {
	_, fromNetwork := errors.AsType[net.Error](err)
	switch status := statusOf(err); {
	case err == nil || fromNetwork:
		return err
	case status == http.StatusUnauthorized:
		return errRefused
	case status == http.StatusForbidden:
		return errForbidden
	case redirected(err):
		return errors.New("it answers with a redirect, which is never followed; give its own address and protocol in bmc.url")
	case status != 0:
		return fmt.Errorf("it answers %d %s for %s", status, http.StatusText(status), refusal.Quote(path))
	default:
		return fmt.Errorf("its answer for %s is not Redfish", refusal.Quote(path))
	}
}

// basicAuth opens no session, of which a BMC has few. It also keeps the connection,
// since a BMC's handshake is slow, and bounds each reply.
type basicAuth struct {
	http.RoundTripper
	*credential
}

func (b basicAuth) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Close = false
	req.SetBasicAuth(b.Username, b.Password)
	resp, err := b.RoundTripper.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxReplyBytes)
	}
	return resp, err
}
