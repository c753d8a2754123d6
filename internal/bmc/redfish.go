package bmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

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

const (
	systemsPath = "/redfish/v1/Systems"
	// A longer list of systems is not searched.
	maxSystems, maxPages = 64, 64
)

var errLongList = fmt.Errorf("its list of systems is too long to search, at over %d systems or %d pages; "+
	"end bmc.url with the path of this machine's system", maxSystems, maxPages)

// findSystem reads the machine's system. That is the system that bmc.url names. If it names none, it is the BMC's
// only system, or else the one that has the record's UUID.
func (l *redfishLink) findSystem(ctx context.Context) (system, error) {
	if l.system != "" {
		return l.readSystem(ctx, l.system)
	}
	if l.lastSystem != "" && l.uuidKey != "" {
		found, err := l.readSystem(ctx, l.lastSystem)
		moved := found.answer.status == http.StatusNotFound || err == nil && !l.isMachine(found)
		if !moved {
			return found, err
		}
	}

	list, err := l.listSystems(ctx)
	switch {
	case err != nil:
		return system{}, err
	case len(list.paths) == 0:
		return system{}, errors.New("it lists no system of its own")
	case list.total == 1:
		return l.readSystem(ctx, list.paths[0])
	case l.uuidKey == "":
		return system{}, list.ambiguous("the record has no hardware.systemUuid to choose by")
	default:
		return l.searchSystems(ctx, list)
	}
}

type systemList struct {
	paths []string
	// total can be more than len(paths). It includes systems on other hosts, and systems that the BMC counts but does
	// not list.
	total int
}

// listSystems reads every page of the list.
func (l *redfishLink) listSystems(ctx context.Context) (systemList, error) {
	var list systemList
	seen := map[string]bool{}
	pagePath := systemsPath
	for range maxPages {
		var page struct {
			Members []redfishRef
			Count   any    `json:"Members@odata.count"`
			Next    string `json:"Members@odata.nextLink"`
			OldNext string `json:"@odata.nextLink"`
		}
		if _, err := l.get(ctx, pagePath, &page); err != nil {
			return systemList{}, err
		}
		for _, member := range page.Members {
			path, onThisBMC := l.conn.resolveLink(pagePath, member.link)
			if onThisBMC && !seen[member.link] {
				list.paths = append(list.paths, path)
			}
			seen[member.link] = true
		}
		count, _ := page.Count.(float64)
		if len(seen) > maxSystems || count > maxSystems {
			return systemList{}, errLongList
		}
		list.total = max(list.total, len(seen), int(count))

		next := cmp.Or(page.Next, page.OldNext)
		if next == "" {
			return list, nil
		}
		nextPath, onThisBMC := l.conn.resolveLink(pagePath, next)
		if !onThisBMC {
			return systemList{}, errors.New("its list of systems continues on another host, which muster never contacts; " +
				"end bmc.url with the path of this machine's system")
		}
		pagePath = nextPath
	}
	return systemList{}, errLongList
}

// searchSystems finds the system that has the machine's UUID. It reads every system, because two may have the same
// UUID. It skips a system that cannot be read: for example, a GPU baseboard may not answer while its machine is off.
// But it stops at the second 403, because some BMCs count each 403 as a wrong password.
func (l *redfishLink) searchSystems(ctx context.Context, list systemList) (system, error) {
	var matches []system
	var failure error
	forbidden := 0
	for _, path := range list.paths {
		if forbidden == 2 {
			break
		}
		found, err := l.readSystemInHalfTheTime(ctx, path)
		switch {
		case errors.Is(err, errRefused):
			return system{}, err
		case errors.Is(err, errForbidden): // wrap it with %w, so that the prober pauses
			forbidden++
			failure = fmt.Errorf("for %s, %w", refusal.Quote(path), err)
		case err != nil:
			problem := describeError(err, l.credential)
			failure = cmp.Or(failure, fmt.Errorf("for %s, %s", refusal.Quote(path), problem))
		case l.isMachine(found):
			matches = append(matches, found)
		}
	}
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return system{}, list.ambiguous("several of them have the record's UUID")
	case failure != nil:
		return system{}, fmt.Errorf("%w; %w", list.ambiguous("none that can be read has the record's UUID"), failure)
	default:
		return system{}, list.ambiguous("none of them has the record's UUID")
	}
}

// readSystemInHalfTheTime uses at most half of the probe's remaining time. If this system hangs, there is still time
// to read the others.
func (l *redfishLink) readSystemInHalfTheTime(ctx context.Context, path string) (system, error) {
	deadline, _ := ctx.Deadline() // a probe always has one
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	return l.readSystem(ctx, path)
}

// ambiguous returns the error for a BMC whose systems muster cannot choose between. It lists every system and
// recommends none, because the first one is often not the machine.
func (l systemList) ambiguous(reason string) error {
	var quoted []string
	for _, path := range slices.Sorted(slices.Values(l.paths)) {
		quoted = append(quoted, refusal.Quote(path))
	}
	return fmt.Errorf("it has %d systems, and %s; set this machine's UUID with --uuid, "+
		"or end bmc.url with the path of its system (the BMC lists %s)", l.total, reason, strings.Join(quoted, ", "))
}
