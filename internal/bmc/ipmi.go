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
	"github.com/bougou/go-ipmi/pkg/command/chassis"
	"github.com/bougou/go-ipmi/pkg/types"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An ipmiLink is one session. Its keys tie every command to the BMC that gave the readings.
type ipmiLink struct {
	conn net.Conn
	bmc  *ipmi.Client
	// bootIsSet is true once the BMC has taken the setting for a network boot.
	bootIsSet bool
}

func openIPMI(ctx context.Context, r request) (_ link, err error) {
	l := new(ipmiLink)
	l.conn, err = r.credential.hosts.dial(ctx, "udp", r.address)
	if err != nil {
		return nil, err
	}
	defer func() {
		if l.bmc == nil {
			l.conn.Close()
		}
	}()
	level := types.PrivilegeLevelUser
	if r.control {
		level = types.PrivilegeLevelOperator
	}
	l.bmc, err = logIn(ctx, l.conn, r.credential, level)
	if err != nil {
		return nil, err
	}
	return l, nil
}

// close ends the session even if the probe has timed out, because a BMC allows only a few.
func (l *ipmiLink) close(ctx context.Context) {
	defer l.conn.Close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = l.bmc.Close(ctx)
}

func (l *ipmiLink) read(ctx context.Context) (Reading, error) {
	reading := Reading{State: musterv1.Power_OFF}
	guid, err := l.bmc.GetSystemGUID(ctx)
	_, declined := errors.AsType[*types.ResponseError](err)
	if err == nil {
		// The IPMI specification sends the GUID with all its bytes reversed, but most BMCs use the SMBIOS byte order.
		// Return both interpretations.
		reversed := guid.GUID
		slices.Reverse(reversed[:])
		reading.UUIDs = []string{hex.EncodeToString(guid.GUID[:]), hex.EncodeToString(reversed[:])}
		reading.UUIDIsOfBMC = isSupermicroGUID(guid.GUID)
	} else if !declined {
		return Reading{}, ipmiError(err)
	}
	status, err := l.bmc.GetChassisStatus(ctx)
	if err != nil {
		return Reading{}, ipmiError(err)
	}
	if status.PowerIsOn {
		reading.State = musterv1.Power_ON
	}
	return reading, nil
}

// isSupermicroGUID recognises a board's code that ends in "MS", then the BMC's MAC, and then zeros.
func isSupermicroGUID(guid [16]byte) bool {
	return string(guid[4:6]) == "MS" && [4]byte(guid[12:]) == [4]byte{}
}

// cipherSuites are the two suites that both sign and encrypt securely. The stronger one is first.
var cipherSuites = []types.CipherSuiteID{types.CipherSuiteID17, types.CipherSuiteID3}

// logIn tries each of cipherSuites in order. The library can search for a suite itself, but it would continue after a
// wrong password, and each attempt counts towards a lockout.
func logIn(ctx context.Context, conn net.Conn, c *credential, level types.PrivilegeLevel) (bmc *ipmi.Client, err error) {
	for _, suite := range cipherSuites {
		bmc, err = ipmi.NewClient("", 0, c.Username, c.Password)
		if err != nil || len(c.Password) > 20 {
			return nil, errors.New("its credentials are too long for IPMI, " +
				"which allows a username of 16 bytes and a password of 20")
		}
		err = bmc.WithUDPProxy(&verifyingConn{Conn: conn, credential: c}).WithRetry(2).
			WithCipherSuiteID(suite).WithMaxPrivilegeLevel(level).Connect(ctx)
		if err == nil {
			return bmc, nil
		} else if !strings.Contains(err.Error(), "Open Session failed") {
			break
		}
	}
	// This is not a wrong password, so it must not pause the readings that the account can still make.
	if level > types.PrivilegeLevelUser && mentions(err, "status 0x09", "status 0x0a", "SetSessionPrivilegeLevel") && !mentions(err, "deadline", "timed out") {
		return nil, errNotOperator
	}
	return nil, ipmiError(err)
}

func mentions(err error, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(err.Error(), word) })
}

// ipmiError turns the library's error into a message for the user. It matches the error's text, because the library
// does not wrap the errors of a login.
func ipmiError(err error) error {
	has := func(words ...string) bool { return mentions(err, words...) }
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

// The library sends a request again after a timeout. That is harmless for these, and would not be for a cycle or a reset.
var chassisControls = map[Command]chassis.ChassisControl{
	On:       chassis.ChassisControlPowerUp,
	Shutdown: chassis.ChassisControlSoftShutdown,
	Off:      chassis.ChassisControlPowerDown,
}

func (l *ipmiLink) send(ctx context.Context, command Command) error {
	_, err := l.bmc.ChassisControl(ctx, chassisControls[command])
	return ipmiCommandError(err)
}

// bootFromNetwork cannot keep the machine's boot mode. The flags hold only the last request's, and read as legacy without one.
func (l *ipmiLink) bootFromNetwork(ctx context.Context, mode string) error {
	if l.bootIsSet && l.checkBootFlags(ctx) == nil {
		return nil
	}
	// Without this, the BMC forgets the boot device after a minute. Not every BMC has the parameter.
	_ = l.bmc.SetSystemBootOptionsParamFor(ctx, &types.BootOptionParam_BMCBootFlagValidBitClear{DontClearOnCommandReceivedTimeout: true})

	bootType := types.BIOSBootTypeEFI
	if mode == Legacy {
		bootType = types.BIOSBootTypeLegacy
	}
	if err := l.bmc.SetBootDevice(ctx, types.BootDeviceSelectorForcePXE, bootType, false); err != nil {
		return ipmiCommandError(err)
	}
	if err := l.checkBootFlags(ctx); err != nil {
		_ = l.bmc.SetBootDevice(ctx, types.BootDeviceSelectorNoOverride, bootType, false) // leave no wrong setting behind
		return err
	}
	l.bootIsSet = true
	return nil
}

// checkBootFlags does not compare the mode or the valid bit, which some BMCs obey and never show.
func (l *ipmiLink) checkBootFlags(ctx context.Context) error {
	var flags types.BootOptionParam_BootFlags
	err := l.bmc.GetSystemBootOptionsParamFor(ctx, &flags)
	switch {
	case err != nil:
		return fmt.Errorf("its boot device cannot be read back: %w", ipmiError(err))
	case flags.BootDeviceSelector != types.BootDeviceSelectorForcePXE:
		return errors.New("it accepts the network as the boot device, but then shows another")
	case flags.Persist:
		return errors.New("it accepts a network boot for one start, but then shows it for every start")
	default:
		return nil
	}
}

func ipmiCommandError(err error) error {
	const busy, insufficientPrivilege = 0xc0, 0xd4
	reply, declined := errors.AsType[*types.ResponseError](err)
	switch {
	case err == nil:
		return nil
	case !declined:
		return fmt.Errorf("%w: %w", ErrUnanswered, ipmiError(err))
	case reply.CompletionCode() == busy:
		return ErrBusy
	case reply.CompletionCode() == insufficientPrivilege:
		return errNotOperator
	default:
		return ipmiError(err)
	}
}
