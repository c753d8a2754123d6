package bmc

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A system is what Redfish calls a machine. A reading decodes only these two properties, because some vendors send
// others with the wrong JSON type.
type system struct {
	PowerState, UUID any

	path   string
	answer reply
}

// A redfishLink finds the machine's system with its first reading, and then stays with that system.
type redfishLink struct {
	*redfishClient
	request request
	// system is as it was last read.
	system system
}

func openRedfish(ctx context.Context, r request) (link, error) {
	if r.scheme == "http" && r.credential.requiresTLS() {
		return nil, errors.New("its URL is plain HTTP, but its credentials ask for TLS; " +
			"use redfish://, or other credentials")
	}
	conn := newRedfishConn(r.address, r.credential)
	client, err := newRedfishClient(ctx, conn, r)
	if err != nil {
		conn.close()
		return nil, err
	}
	return &redfishLink{redfishClient: client, request: r}, nil
}

func (l *redfishLink) close(ctx context.Context) {
	defer l.conn.close()
	l.logOut(ctx)
}

func (l *redfishLink) read(ctx context.Context) (Reading, error) {
	l.system = system{}
	found, err := l.findSystem(ctx, l.request)
	if err != nil {
		return Reading{}, err
	}
	l.system, l.request.system = found, found.path
	reading, err := found.reading()
	if l.request.isMachineUUID != nil && l.request.isMachineUUID(found.uuid()) {
		reading.system = found.path
	}
	return reading, err
}

func (c *redfishClient) readSystem(ctx context.Context, path string) (found system, err error) {
	// A chassis or a manager also has a PowerState, but that is not the machine's power state.
	if !strings.Contains(strings.ToLower(path), "/systems/") {
		return system{}, fmt.Errorf("%s is not a system; end bmc.url with a path under %s",
			refusal.Quote(path), systemsPath)
	}
	found.path = path
	found.answer, err = c.get(ctx, path, &found)
	return found, err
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
