// Package boot serves machines their boot data over plain HTTP, as cloud-init's NoCloud and iPXE expect it.
package boot

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// cloud-init puts a serial into the path without escaping its slashes. Before 23.1 it adds no slash after it.
var bootPath = regexp.MustCompile(`^/boot/([^/]+)/(.*?)/?(meta-data|user-data|vendor-data|network-config|boot\.ipxe|ipxe)$`)

// A Handler serves the boot listener. The path holds the token, so it is never logged.
type Handler struct {
	Gate *gate.Gate
	Rule gate.Rule
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	parts := bootPath.FindStringSubmatch(r.URL.Path)
	if parts == nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		http.Error(w, "the routes are GET /boot/TOKEN/boot.ipxe, "+
			"and GET /boot/TOKEN/MACHINE/ with meta-data, user-data, vendor-data, network-config or ipxe", http.StatusNotFound)
		return
	}
	secret, machine, file := parts[1], parts[2], parts[3]
	// Older versions of cloud-init send the placeholder itself. A forwarded header is never read: anyone can write one.
	if machine == "self" || machine == "" || strings.HasPrefix(machine, "__dmi.") {
		source, _, _ := net.SplitHostPort(r.RemoteAddr)
		machine = cmp.Or(r.URL.Query().Get("machine"), source)
	}

	var code int
	var body string
	req := gate.Request{
		Protocol: "boot", Method: file, Rule: h.Rule, Authorization: []string{"Bearer " + secret},
		LogAttrs: []any{"machine", fmt.Sprintf("%.253s", token.Redact(machine))}, LogHTTPStatus: true,
	}
	err := h.Gate.Unary(r.Context(), req, func(ctx context.Context) (err error) {
		if err := h.Gate.CheckNotForged(r); err != nil {
			return err
		}
		if file == entryFile {
			code, body = http.StatusOK, entryScript(r, secret)
		} else {
			code, body, err = h.answer(ctx, machine, file)
		}
		if err == nil {
			gate.CallOf(ctx).Log("status", code)
		}
		return err
	})
	if err != nil {
		st := gate.Status(err)
		code, body = gate.HTTPCode(st), st.Message()+"\n"
	}
	if code == http.StatusServiceUnavailable { // cloud-init and Ignition try again
		w.Header().Set("Retry-After", "10")
	}
	w.WriteHeader(code)
	_, _ = io.WriteString(w, body) // fails if the client has gone
}

func (h Handler) answer(ctx context.Context, machine, file string) (code int, body string, _ error) {
	snapshot, err := h.Gate.Ledger.Read(ctx)
	if err != nil {
		return 0, "", err
	}
	call := gate.CallOf(ctx)
	answer, err := profile.BootFile(snapshot, call.Caller, call.Token.GetInstance(), machine, file)
	switch {
	case err != nil:
		return 0, "", err
	case answer.Wait != "":
		call.Log("reason", token.Redact(answer.Wait))
		return http.StatusServiceUnavailable, answer.Wait + "\n", nil
	case answer.Gone != "":
		return http.StatusGone, answer.Gone + "\n", nil
	case answer.File == "" && file != "user-data": // a 404 would cost cloud-init ten seconds of retries
		return http.StatusNoContent, "", nil
	default:
		return http.StatusOK, answer.File, nil
	}
}

// entryFile is the iPXE script that DHCP hands to every machine.
const entryFile = "boot.ipxe"

// entryScript asks for the machine's own script, by the MAC that it boots from. A UUID or a serial would not do:
// boards and blades share those, and a new machine would be installed with a running one's name and address.
//
// Nothing of a request reaches a template, so the script leaves the address of the machine's files in a setting of iPXE's.
func entryScript(r *http.Request, secret string) string {
	base := url.URL{Scheme: "http", Host: r.Host, Path: "/boot/" + secret + "/"}
	if r.TLS != nil {
		base.Scheme = "https"
	}
	return "#!ipxe\n" +
		"set muster-seed " + base.String() + "${netX/mac:hexhyp}/\n" +
		"chain --autofree ${muster-seed}ipxe ||\n" +
		"exit 1\n"
}
