package bmc

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	ipmi "github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/types"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func askIPMI(ctx context.Context, a address, c *credential) (Reading, error) {
	conn, err := c.hosts.dial(ctx, "udp", a)
	if err != nil {
		return Reading{}, err
	}
	defer conn.Close()
	bmc, err := logIn(ctx, conn, c)
	if err != nil {
		return Reading{}, err
	}
	defer func() {
		// A BMC allows only a few sessions, so close this one even if the probe has timed out.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = bmc.Close(ctx)
	}()

	reading := Reading{State: musterv1.Power_OFF}
	guid, err := bmc.GetSystemGUID(ctx)
	_, declined := errors.AsType[*types.ResponseError](err)
	if err == nil {
		// The IPMI specification sends the GUID with all its bytes reversed, but most BMCs use the SMBIOS byte order.
		// Return both interpretations.
		reversed := guid.GUID
		slices.Reverse(reversed[:])
		reading.UUIDs = []string{hex.EncodeToString(guid.GUID[:]), hex.EncodeToString(reversed[:])}
	} else if !declined {
		return Reading{}, ipmiError(err)
	}
	status, err := bmc.GetChassisStatus(ctx)
	if err != nil {
		return Reading{}, ipmiError(err)
	}
	if status.PowerIsOn {
		reading.State = musterv1.Power_ON
	}
	return reading, nil
}

// cipherSuites are the two suites that both sign and encrypt securely. The stronger one is first.
var cipherSuites = []types.CipherSuiteID{types.CipherSuiteID17, types.CipherSuiteID3}

// logIn tries each of cipherSuites in order. The library can search for a suite itself, but it would continue after a
// wrong password, and each attempt counts towards a lockout.
func logIn(ctx context.Context, conn net.Conn, c *credential) (bmc *ipmi.Client, err error) {
	for _, suite := range cipherSuites {
		bmc, err = ipmi.NewClient("", 0, c.Username, c.Password)
		if err != nil || len(c.Password) > 20 {
			return nil, errors.New("its credentials are too long for IPMI, " +
				"which allows a username of 16 bytes and a password of 20")
		}
		err = bmc.WithUDPProxy(&verifyingConn{Conn: conn, credential: c}).WithRetry(2).
			WithCipherSuiteID(suite).WithMaxPrivilegeLevel(types.PrivilegeLevelUser).Connect(ctx)
		if err == nil {
			return bmc, nil
		} else if !strings.Contains(err.Error(), "Open Session failed") {
			break
		}
	}
	return nil, ipmiError(err)
}

// ipmiError turns the library's error into a message for the user. It matches the error's text, because the library
// does not wrap the errors of a login.
func ipmiError(err error) error {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(err.Error(), word) })
	}
	reply, declined := errors.AsType[*types.ResponseError](err)
	switch {
	case has("connection refused"):
		return errors.New("it cannot be reached: connection refused")
	case has("deadline", "timed out"):
		return errSilent
	case has("Open Session failed"):
		return errors.New("it has no session free, or offers neither cipher suite 17 nor 3")
	case has(ipmi.ErrRAKPAuthentication.Error(), "status 0x09", "status 0x0a", "status 0x0d", "status 0x0f"):
		return errRefused // these statuses mean a wrong role, username or password
	case declined:
		return fmt.Errorf("it declines with the IPMI code %#02x", uint8(reply.CompletionCode()))
	default:
		return errors.New("it cannot be reached, or does not speak IPMI 2.0")
	}
}
