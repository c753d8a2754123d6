package bmc

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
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
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const powerButton = "PushPowerButton"

// resetTypes lists the ways to carry out each command, the best one first. Other types cut the power where they should
// not, or are not in the standard.
var resetTypes = map[Command][]string{
	On:       {"On", "ForceOn"},
	Shutdown: {"GracefulShutdown", powerButton},
	Off:      {"ForceOff"},
}

// tooSoon are the codes with which iDRAC and iLO decline a command shortly after the last one.
var tooSoon = []string{"SYS518", "InvalidOperationForSystemState", "ActionParameterValueConflict"}

// controls are the parts of a system that a command needs. One with the wrong JSON type stays empty.
type controls struct {
	Actions struct {
		Reset struct {
			Target  string
			Allowed []string `json:"ResetType@Redfish.AllowableValues"`
			Info    string   `json:"@Redfish.ActionInfo"`
		} `json:"#ComputerSystem.Reset"`
	}
	Boot     bootOverride
	Settings struct{ SettingsObject redfishRef } `json:"@Redfish.Settings"`
	ETag     string                              `json:"@odata.etag"`
}

func controlsIn(answer reply) (c controls) {
	_ = answer.decode(&c)
	return c
}

// readResetTypes finds the list in the system's action, or in the resource to which that links.
func (l *redfishLink) readResetTypes(ctx context.Context) []string {
	reset := controlsIn(l.lastRead.answer).Actions.Reset
	infoPath, onThisBMC := l.conn.resolveLink(l.lastRead.path, reset.Info)
	if len(reset.Allowed) > 0 || !onThisBMC {
		return reset.Allowed
	}
	var info struct {
		Parameters []struct {
			Name            string
			AllowableValues []string
		}
	}
	_, _ = l.get(ctx, infoPath, &info) // without a list, the usual type is tried
	for _, parameter := range info.Parameters {
		if parameter.Name == "ResetType" {
			return parameter.AllowableValues
		}
	}
	return nil
}

func (l *redfishLink) resetTypeFor(command Command) (string, error) {
	for _, resetType := range resetTypes[command] {
		if len(l.resetTypes) == 0 || slices.Contains(l.resetTypes, resetType) {
			return resetType, nil
		}
	}
	return "", fmt.Errorf("it does not offer the reset type %s, only %s",
		strings.Join(resetTypes[command], " or "), l.quote(strings.Join(l.resetTypes, ", ")))
}

func (l *redfishLink) whyNoShutdown(state musterv1.Power_State) string {
	// Some BMCs list only what fits the present state, and so no way to switch off a machine that is off.
	listsWaysOff := state == musterv1.Power_ON || slices.Contains(l.resetTypes, "ForceOff")
	if _, err := l.resetTypeFor(Shutdown); err != nil && listsWaysOff {
		return err.Error() + ", so it cannot ask the operating system to shut down"
	}
	return ""
}

func (l *redfishLink) send(ctx context.Context, command Command) error {
	reset := controlsIn(l.lastRead.answer).Actions.Reset
	target, isOwn := l.partOfSystem(reset.Target)
	resetType, err := l.resetTypeFor(command)
	switch {
	case reset.Target == "":
		return errors.New("it offers no action to switch that system's power")
	case !isOwn:
		return fmt.Errorf("its action %s is not a part of the system that was read", refusal.Quote(reset.Target))
	case err != nil:
		return err
	case resetType == powerButton:
		return l.pressButton(ctx, target)
	default:
		return l.reset(ctx, target, resetType)
	}
}

func (l *redfishLink) reset(ctx context.Context, target, resetType string) error {
	answer, err := l.write(ctx, http.MethodPost, target, "", fmt.Sprintf(`{"ResetType": %q}`, resetType))
	return cmp.Or(err, l.commandError(answer))
}

// pressButton presses only straight after a reading of On, because the button starts a machine that is off.
func (l *redfishLink) pressButton(ctx context.Context, target string) error {
	if err := l.readAgain(ctx); err != nil {
		return err
	}
	if state, _ := l.lastRead.PowerState.(string); state != "On" {
		return fmt.Errorf("%w: it gives the power state %s", ErrBusy, refusal.Quote(state))
	}
	err := l.reset(ctx, target, powerButton)
	if errors.Is(err, ErrUnanswered) {
		return ErrPressUnanswered
	}
	return err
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

func (l *redfishLink) commandError(answer reply) error {
	if answer.succeeded() {
		return nil
	}
	if answer.status == http.StatusUnauthorized || answer.status == http.StatusForbidden {
		return errNotOperator
	}
	err := answer.failure()
	if words := messagesIn(answer); words != "" {
		err = fmt.Errorf("%w, and says %s", err, l.quote(words))
	}
	mentioned := func(code string) bool { return bytes.Contains(answer.body, []byte(code)) }
	switch {
	case mentioned("UnableToModifyDuringSystemPOST"):
		return fmt.Errorf("%w: %w", ErrInPOST, err)
	case answer.status == http.StatusServiceUnavailable || slices.ContainsFunc(tooSoon, mentioned):
		return fmt.Errorf("%w: %w", ErrBusy, err)
	default:
		return err
	}
}

// messagesIn returns the messages of a Redfish error. iLO gives only their ids and arguments.
func messagesIn(answer reply) string {
	var body struct {
		Message string
		Error   struct {
			Message string
			Details []struct {
				Message, MessageID string
				MessageArgs        []string
			} `json:"@Message.ExtendedInfo"`
		}
	}
	_ = json.Unmarshal(answer.body, &body) // use the parts that have the right type
	var messages []string
	for _, detail := range body.Error.Details {
		idAndArguments := strings.Join(append([]string{detail.MessageID}, detail.MessageArgs...), " ")
		messages = append(messages, cmp.Or(detail.Message, idAndArguments))
	}
	return cmp.Or(strings.Join(messages, "; "), body.Error.Message, body.Message)
}

// quote makes a BMC's words safe to show. They could repeat the request's headers.
func (l *redfishLink) quote(words string) string {
	_, header := l.authentication()
	basic := strings.TrimPrefix(header.Get("Authorization"), "Basic ")
	for _, secret := range []string{basic, header.Get(tokenHeader), l.credential.Password} {
		if secret != "" {
			words = strings.ReplaceAll(words, secret, "***")
		}
	}
	return fmt.Sprintf("%.300q", words)
}
