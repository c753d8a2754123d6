package bmc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Reading is the result of one request to a BMC for a machine's power state.
type Reading struct {
	// State is ON or OFF. It is UNKNOWN if the BMC reported some other state, and zero if the BMC reported none.
	State musterv1.Power_State
	// Problem says why State is not ON or OFF. Its text stays the same for as long as the cause does.
	Problem string
	// UUIDs holds the machine's UUID as the BMC reports it, once for each byte order that the BMC may have meant.
	UUIDs []string
	// UUIDIsOfBMC is set if UUIDs is known to identify the BMC itself, and so to differ from the machine's.
	UUIDIsOfBMC bool
	// WhyNoShutdown says why the BMC cannot ask the operating system to shut down. It is empty if the BMC can, or does
	// not say. Only a Connection's readings have it. Like an error, it follows "the BMC of NAME:".
	WhyNoShutdown string
	// Began is when the request started, so the state is no older than this. It is zero if there was no request.
	Began time.Time

	system string // the path of the Redfish system that was read, if it has the record's UUID
	link   link   // still open, if the request was for control
}

// A link is a login to one machine's BMC.
type link interface {
	read(context.Context) (Reading, error)
	// send and bootFromNetwork reach only the BMC that gave the last reading.
	send(context.Context, Command) error
	// bootFromNetwork reads the setting back. Once it has succeeded, it writes again only if the setting is gone.
	bootFromNetwork(ctx context.Context, mode string) error
	// close logs out, even if its context has ended.
	close(context.Context)
}

// A request is all that one probe needs.
type request struct {
	address
	credential *credential
	auth       *redfishAuth
	// hasTurn is set if no other probe may try the password meanwhile. Only then may a second way to log in be tried.
	hasTurn bool
	// uuidKey chooses among several Redfish systems. It is empty if the record has no UUID. A Node's UUID never
	// chooses, since a Node could then have another machine's state stored in its record.
	uuidKey string
	// lastSystem is the Redfish system that last had the record's UUID. It is read first, to avoid a search.
	lastSystem string
	// control asks for the right to switch power, and leaves the link open.
	control bool
}

var (
	errRefused = errors.New("it refuses the username or password; " +
		"it is asked again once they change in the daemon's --bmc-credentials, or by muster power after 5 minutes")
	errForbidden = errors.New("its account may not read that system; correct bmc.url, or give the account permission; " +
		"muster power asks again after 5 minutes")
	errSilent = errors.New("it does not answer in time")

	// errRefusedOnce replaces errRefused and errForbidden if the BMC has just accepted the same account.
	errRefusedOnce = &rewordedError{errRefused, "it refuses the account that it has just accepted; " +
		"it is asked once more in a few seconds"}
)

// A rewordedError wraps an error, and replaces its text.
type rewordedError struct {
	cause error
	text  string
}

func (e *rewordedError) Error() string { return e.text }
func (e *rewordedError) Unwrap() error { return e.cause }

// read logs in to a BMC, and gets the power state. If that fails, it returns the error, and also describes it in
// Reading.Problem.
func read(ctx context.Context, r request) (reading Reading, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	began, open := time.Now(), openRedfish
	if r.scheme == schemeIPMI {
		open = openIPMI
	}
	var l link
	err = recovering(func() (err error) {
		if l, err = open(ctx, r); err == nil {
			reading, err = l.read(ctx)
		}
		return err
	})
	if err != nil {
		reading = Reading{Problem: describeError(err, r.credential)}
	}
	reading.Began = began
	if err == nil && r.control {
		reading.link = l
	} else if l != nil {
		closeLink(ctx, l)
	}
	return reading, err
}

// recovering turns a panic into an error. A BMC's malformed answer can cause one in a library.
func recovering(do func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("its answer cannot be understood")
		}
	}()
	return do()
}

func closeLink(ctx context.Context, l link) {
	_ = recovering(func() error {
		l.close(ctx)
		return nil
	})
}

// describeError turns an error into the text of Reading.Problem. It leaves out details that differ between attempts,
// such as the local port.
func describeError(err error, c *credential) string {
	untrusted, isUntrusted := errors.AsType[*untrustedError](err)
	network, fromNetwork := errors.AsType[net.Error](err)
	op, isOp := errors.AsType[*net.OpError](err)
	switch {
	case isUntrusted:
		return untrusted.Error()
	case errors.Is(err, errNotAllowed):
		return errNotAllowed.Error()
	case hasType[*net.DNSError](err):
		return "its name cannot be resolved"
	case hasType[tls.RecordHeaderError](err) || errors.Is(err, http.ErrSchemeMismatch):
		return "it does not speak TLS on that port; correct bmc.url"
	case fromNetwork && network.Timeout():
		return errSilent.Error()
	case fromNetwork && strings.Contains(err.Error(), "tls: "):
		return c.describeHandshake(err)
	case isOp:
		return fmt.Sprint("it cannot be reached: ", op.Err)
	case hasType[*url.Error](err):
		return "it ends the connection, or does not speak HTTP"
	default:
		return err.Error()
	}
}

func hasType[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}
