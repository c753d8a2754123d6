package bmc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A system is what Redfish calls a machine. A reading decodes only these two properties, because some vendors send
// others with the wrong JSON type.
type system struct {
	PowerState, UUID any

	path   string
	answer reply
}

// A redfishLink makes the authenticated requests of one probe or Connection. It prefers Basic authentication, because
// a BMC allows only a few sessions, and administrators need them.
//
// It finds the machine's system with its first reading, and then stays with that system.
type redfishLink struct {
	request
	conn         *redfishConn
	sessionsPath string

	session  *session // nil with Basic authentication
	loggedIn bool     // the BMC has accepted the password or a session during this probe
	lastRead system

	// resetTypes are those that the BMC offered with the last reading. It is empty if the BMC did not say.
	resetTypes []string
	// bootSetAt is the resource that has taken the setting for a network boot.
	bootSetAt string
}

// openRedfish reads the service root, which needs no password, to learn where sessions are opened.
func openRedfish(ctx context.Context, r request) (link, error) {
	if r.scheme == "http" && r.credential.requiresTLS() {
		return nil, errors.New("its URL is plain HTTP, but its credentials ask for TLS; " +
			"use redfish://, or other credentials")
	}
	conn := newRedfishConn(r.address, r.credential)
	answer, err := conn.send(ctx, http.MethodGet, "/redfish/v1/", nil, nil)
	if err != nil {
		conn.close()
		return nil, err
	}
	var root struct {
		Links struct{ Sessions redfishRef }
	}
	_ = answer.decode(&root) // if the root cannot be read, use the usual path for sessions

	l := &redfishLink{request: r, conn: conn, sessionsPath: usualSessionsPath}
	linked, onThisBMC := conn.resolveLink(answer.path, root.Links.Sessions.link)
	if onThisBMC && strings.EqualFold(path.Base(linked), "Sessions") {
		l.sessionsPath = linked
	}
	return l, nil
}

func (l *redfishLink) read(ctx context.Context) (Reading, error) {
	l.lastRead = system{}
	found, err := l.findSystem(ctx)
	if err != nil {
		return Reading{}, err
	}
	l.lastRead, l.system = found, found.path
	reading, err := found.reading()
	if l.isMachine(found) {
		reading.system = found.path
	}
	if err == nil && l.control {
		l.resetTypes = l.readResetTypes(ctx)
		reading.WhyNoShutdown = l.whyNoShutdown(reading.State)
	}
	return reading, err
}

// readAgain renews the proof that the connection leads to the system that was read. A BMC may have closed the last one.
func (l *redfishLink) readAgain(ctx context.Context) error {
	found, err := l.readSystem(ctx, l.system)
	switch {
	case err != nil:
		return &rewordedError{err, describeError(err, l.credential)}
	case found.uuid() != l.lastRead.uuid():
		return fmt.Errorf("%w: another machine's BMC answers at its address", ErrBusy)
	}
	l.lastRead = found
	return nil
}

func (l *redfishLink) readSystem(ctx context.Context, path string) (found system, err error) {
	// A chassis or a manager also has a PowerState, but that is not the machine's power state.
	if !strings.Contains(strings.ToLower(path), "/systems/") {
		return system{}, fmt.Errorf("%s is not a system; end bmc.url with a path under %s",
			refusal.Quote(path), systemsPath)
	}
	found.path = path
	found.answer, err = l.get(ctx, path, &found)
	return found, err
}

// isMachine reports whether a system has the record's UUID.
func (l *redfishLink) isMachine(s system) bool {
	return l.uuidKey != "" && smbios.UUIDKey(s.uuid()) == l.uuidKey
}

func (s system) uuid() string {
	uuid, _ := s.UUID.(string)
	return uuid
}

func (s system) reading() (Reading, error) {
	reading := Reading{State: musterv1.Power_UNKNOWN}
	if s.uuid() != "" {
		reading.UUIDs = []string{s.uuid()}
	}
	state, _ := s.PowerState.(string)
	switch state {
	case "On":
		reading.State = musterv1.Power_ON
	case "Off":
		reading.State = musterv1.Power_OFF
	case "":
		return Reading{}, fmt.Errorf("it gives no power state for %s", refusal.Quote(s.path))
	default:
		reading.Problem = "it gives the power state " + refusal.Quote(state)
	}
	return reading, nil
}
