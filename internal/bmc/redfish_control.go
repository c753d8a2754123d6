package bmc

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// Every vendor has these three. Others toggle, are missing on some models, or cut the power where they should not.
var resetTypes = map[Command]string{On: "On", Shutdown: "GracefulShutdown", Off: "ForceOff"}

// tooSoon are the codes with which iDRAC and iLO decline a command shortly after the last one.
var tooSoon = []string{"SYS518", "InvalidOperationForSystemState", "ActionParameterValueConflict"}

// controls are the parts of a system that a command needs. One with the wrong JSON type stays empty.
type controls struct {
	Actions struct {
		Reset struct {
			Target  string
			Allowed []string `json:"ResetType@Redfish.AllowableValues"`
		} `json:"#ComputerSystem.Reset"`
	}
	Settings struct{ SettingsObject redfishRef } `json:"@Redfish.Settings"`
	ETag     string                              `json:"@odata.etag"`
}

func controlsIn(answer reply) (c controls) {
	_ = answer.decode(&c)
	return c
}

func (l *redfishLink) send(ctx context.Context, command Command) error {
	reset, resetType := controlsIn(l.lastRead.answer).Actions.Reset, resetTypes[command]
	target, isOwn := l.partOfSystem(reset.Target)
	switch {
	case reset.Target == "":
		return errors.New("it offers no action to switch that system's power")
	case !isOwn:
		return fmt.Errorf("its action %s is not a part of the system that was read", refusal.Quote(reset.Target))
	case len(reset.Allowed) > 0 && !slices.Contains(reset.Allowed, resetType):
		return fmt.Errorf("it does not offer the reset type %s now", resetType)
	}
	answer, err := l.write(ctx, http.MethodPost, target, "", fmt.Sprintf(`{"ResetType": %q}`, resetType))
	return cmp.Or(err, commandError(answer))
}

// partOfSystem resolves a link, and reports whether it lies under the system that was read.
func (l *redfishLink) partOfSystem(link string) (string, bool) {
	resolved, onThisBMC := l.conn.resolveLink(l.lastRead.path, link)
	plain := func(uri string) string {
		uri, _, _ = strings.Cut(uri, "?")
		uri, _ = url.PathUnescape(uri)
		return strings.ToLower(path.Clean(uri))
	}
	return resolved, onThisBMC && strings.HasPrefix(plain(resolved), plain(l.lastRead.path)+"/")
}

// bootFromNetwork tries the system itself, and then the places where some vendors want the setting instead.
func (l *redfishLink) bootFromNetwork(ctx context.Context) error {
	answer, err := l.patchBoot(ctx, l.lastRead.answer)
	elsewhere := []string{controlsIn(l.lastRead.answer).Settings.SettingsObject.link, path.Join(l.lastRead.path, "SD")}
	for _, link := range elsewhere {
		if err != nil || answer.status != http.StatusBadRequest && answer.status != http.StatusMethodNotAllowed {
			break
		}
		target, isOwn := l.partOfSystem(link)
		if !isOwn {
			continue
		}
		if resource, getErr := l.sendGet(ctx, target); getErr == nil && resource.succeeded() {
			answer, err = l.patchBoot(ctx, resource)
		}
	}
	return cmp.Or(err, commandError(answer))
}

// patchBoot sends only two fields, because some BMCs refuse more. Some want the resource's
// ETag, some want it without the mark of a weak one, and some refuse any.
func (l *redfishLink) patchBoot(ctx context.Context, resource reply) (answer reply, err error) {
	const body = `{"Boot": {"BootSourceOverrideTarget": "Pxe", "BootSourceOverrideEnabled": "Once"}}`
	etag := cmp.Or(resource.header.Get("ETag"), controlsIn(resource).ETag)
	for _, ifMatch := range slices.Compact([]string{etag, strings.TrimPrefix(etag, "W/"), ""}) {
		answer, err = l.write(ctx, http.MethodPatch, resource.servedPath, ifMatch, body)
		if err != nil || answer.status != http.StatusPreconditionFailed {
			break
		}
	}
	return answer, err
}

// write sends a request only to the BMC that gave the last reading. Its address may have passed to another machine's.
func (l *redfishLink) write(ctx context.Context, method, target, ifMatch, body string) (reply, error) {
	_, header := l.authentication()
	if ifMatch != "" {
		header.Set("If-Match", ifMatch)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	maybeSent := false
	// The transport calls GotConn on this goroutine, before it writes the request.
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if l.lastRead.answer.cameFromPeerOf(got.Conn) {
			maybeSent = true
		} else {
			got.Conn.Close()
			cancel()
		}
	}})
	answer, err := l.conn.sendOnce(ctx, method, target, header, []byte(body))
	answer.path = target
	switch {
	case err == nil:
		return answer, nil
	case maybeSent:
		return answer, fmt.Errorf("%w: %s", ErrUnanswered, describeError(err, l.credential))
	default:
		return answer, fmt.Errorf("%w: it dropped the connection", ErrBusy)
	}
}

// cameFromPeerOf reports whether a connection is the one that carried the reply. Some BMCs close theirs after
// every reply, and say so. For those, the same IP address and the same certificate are the best proof there is.
func (r reply) cameFromPeerOf(conn net.Conn) bool {
	if conn == r.conn {
		return true
	}
	return r.lastOnConn && conn.RemoteAddr().String() == r.conn.RemoteAddr().String() &&
		bytes.Equal(certificateOf(conn), certificateOf(r.conn))
}

func certificateOf(conn net.Conn) []byte {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.ConnectionState().PeerCertificates[0].Raw
	}
	return nil
}

func commandError(answer reply) error {
	mentioned := func(code string) bool { return bytes.Contains(answer.body, []byte(code)) }
	switch {
	case answer.succeeded():
		return nil
	case answer.status == http.StatusUnauthorized || answer.status == http.StatusForbidden:
		return errNotOperator
	case answer.status == http.StatusServiceUnavailable || slices.ContainsFunc(tooSoon, mentioned):
		return fmt.Errorf("%w: %w", ErrBusy, answer.failure())
	default:
		return answer.failure()
	}
}
