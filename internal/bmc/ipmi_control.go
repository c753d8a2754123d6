package bmc

import (
	"context"
	"errors"
	"fmt"

	"github.com/bougou/go-ipmi/pkg/command/chassis"
	"github.com/bougou/go-ipmi/pkg/types"
)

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

func (l *ipmiLink) bootFromNetwork(ctx context.Context) error {
	// Without this, the BMC forgets the boot device after a minute. Not every BMC has the parameter.
	_ = l.bmc.SetSystemBootOptionsParamFor(ctx, &types.BootOptionParam_BMCBootFlagValidBitClear{DontClearOnCommandReceivedTimeout: true})

	// Setting the device also sets the boot mode, so keep the one that the BMC has.
	var flags types.BootOptionParam_BootFlags
	_ = l.bmc.GetSystemBootOptionsParamFor(ctx, &flags)
	return ipmiCommandError(l.bmc.SetBootDevice(ctx, types.BootDeviceSelectorForcePXE, flags.BIOSBootType, false))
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
