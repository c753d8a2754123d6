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

	"github.com/muster-ccm/muster/internal/access/signed"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/render"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// cloud-init puts a serial into the path without escaping its slashes. Before 23.1 it adds no slash after it.
var bootPath = regexp.MustCompile(`^/boot/([^/]+)/(.*?)/?(meta-data|user-data|vendor-data|network-config|boot\.ipxe|ipxe|done)$`)

// The Host header goes into scripts and templates.
var plainHost = regexp.MustCompile(`^[\w.:\[\]-]+$`)

// A Handler serves the boot listener. The path holds the token or credential, so it is never logged.
type Handler struct {
	Gate     *gate.Gate
	Rule     gate.Rule
	Installs *install.Service
	// EnrollConfig returns the file for muster enroll --config, for a machine that has reached this listener at host.
	EnrollConfig func(host, credential string) (string, error)
}

// An exchange is one request and its answer.
type exchange struct {
	*http.Request
	secret, machine, file string

	code int
	body string
}

func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	parts := bootPath.FindStringSubmatch(r.URL.Path)
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	if parts == nil || parts[3] == install.DoneFile && r.Method != http.MethodPost || parts[3] != install.DoneFile && !isRead {
		http.Error(w, "the routes are GET /boot/TOKEN/boot.ipxe, GET /boot/TOKEN/MACHINE/ with meta-data, user-data, vendor-data, "+
			"network-config or ipxe, and POST to a template's .DoneURL", http.StatusNotFound)
		return
	}
	x := &exchange{Request: r, secret: parts[1], machine: parts[2], file: parts[3]}
	// Older versions of cloud-init send the placeholder itself. A forwarded header is never read: anyone can write one.
	if x.machine == "self" || x.machine == "" || strings.HasPrefix(x.machine, "__dmi.") {
		source, _, _ := net.SplitHostPort(r.RemoteAddr)
		x.machine = cmp.Or(r.URL.Query().Get("machine"), source)
	}

	req := gate.Request{
		Protocol: "boot", Method: x.file, Rule: h.Rule, Authorization: []string{"Bearer " + x.secret},
		LogAttrs: []any{"machine", fmt.Sprintf("%.253s", token.Redact(x.machine))}, LogHTTPStatus: true,
	}
	if signed.IsCredential(x.secret) && x.file != entryFile { // package install verifies it
		req.Rule = gate.Rule{Public: true, Audited: true}
	}
	err := h.Gate.Unary(r.Context(), req, func(ctx context.Context) error {
		if err := h.Gate.CheckNotForged(r); err != nil {
			return err
		}
		if err := h.answer(ctx, x); err != nil {
			return err
		}
		gate.CallOf(ctx).Log("status", x.code)
		return nil
	})
	if err != nil {
		st := gate.Status(err)
		x.code, x.body = gate.HTTPCode(st), st.Message()+"\n"
		if x.isFromEntryScript() { // iPXE would not show the body of an error
			x.code, x.body = http.StatusOK, diskScript(st.Message(), true)
		}
	}
	// cloud-init and Ignition try again. So would iPXE, for ever, and a working machine would not start.
	if x.code == http.StatusServiceUnavailable && x.file != render.IPXE && x.file != entryFile {
		w.Header().Set("Retry-After", "10")
	}
	w.WriteHeader(x.code)
	_, _ = io.WriteString(w, x.body) // fails if the client has gone
}

func (x *exchange) baseURL() string {
	if x.TLS != nil {
		return "https://" + x.Host + "/boot/"
	}
	return "http://" + x.Host + "/boot/"
}

func (h Handler) answer(ctx context.Context, x *exchange) error {
	call := gate.CallOf(ctx)
	switch {
	case call.Caller.Issuer != "": // the credentials in an answer end with a token's secret
		return refusal.New(refusal.Forbidden, "boot data needs a token; make one with muster token create --role boot")
	case !plainHost.MatchString(x.Host):
		return refusal.New(refusal.Invalid, "the header Host must be a name or an address, with an optional port")
	case x.file == entryFile:
		x.code, x.body = http.StatusOK, x.entryScript()
		return nil
	case x.file == install.DoneFile:
		name, err := h.Installs.Done(ctx, x.secret)
		call.Log("name", name)
		x.code = http.StatusOK
		return err
	}
	req := install.Request{
		Caller: call.Caller, Token: call.Token, Secret: call.Secret, Machine: x.machine, File: x.file,
		UUID: x.URL.Query().Get("uuid"), BaseURL: x.baseURL(), IsPeek: x.Method == http.MethodHead,
		EnrollConfig: func(credential string) (string, error) {
			return h.EnrollConfig((&url.URL{Host: x.Host}).Hostname(), credential)
		},
	}
	if signed.IsCredential(x.secret) {
		req.Credential = x.secret
	}
	answer, err := h.Installs.Boot(ctx, req)
	if err != nil {
		return err
	}
	if answer.Name != "" {
		call.Log("name", answer.Name)
	}
	if answer.Reason != "" {
		call.Log("reason", token.Redact(answer.Reason))
	}
	x.code, x.body = x.translate(answer)
	return nil
}

func (x *exchange) translate(answer install.Answer) (code int, body string) {
	switch {
	case answer.Verdict == install.Gone && !x.isFromEntryScript():
		return http.StatusGone, answer.Reason + "\n"
	case x.file == render.IPXE:
		return http.StatusOK, x.script(answer)
	case answer.Verdict == install.Soon || answer.Verdict == install.Blocked: // a first boot without its files could not be repeated
		return http.StatusServiceUnavailable, answer.Reason + "\n"
	case answer.Verdict == install.Ended && x.Method == http.MethodHead && x.file == profile.UserData:
		return http.StatusGone, "" // an installer asks so before it writes to the disk
	case answer.Content == "" && x.file != profile.UserData: // a 404 would cost cloud-init ten seconds of retries
		return http.StatusNoContent, ""
	default:
		return http.StatusOK, answer.Content
	}
}
