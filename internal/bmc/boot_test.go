package bmc

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	reference "github.com/bougou/go-ipmi/pkg/bmc"
	"github.com/bougou/go-ipmi/pkg/hal/mock"
	"github.com/bougou/go-ipmi/pkg/server"
	"github.com/bougou/go-ipmi/pkg/transport/udp"
	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
)

func TestANetworkBootIsReadBackOrLeavesNothingBehind(t *testing.T) {
	override := func(target, enabled, mode string) bmcsim.Override {
		return bmcsim.Override{Target: target, Enabled: enabled, Mode: mode}
	}
	none, uefi, legacy := bmcsim.NoOverride, override("Pxe", "Once", "UEFI"), override("Pxe", "Once", "Legacy")
	disk := override("Hdd", "Continuous", "UEFI")
	for name, c := range map[string]struct {
		quirks        bmcsim.Quirks
		mode          string
		before, after bmcsim.Override
		problem       string
	}{
		"Supermicro needs the mode":  {bmcsim.Quirks{NeedsMode: true}, "", none, uefi, ""},
		"AMI has its own resource":   {bmcsim.Quirks{NeedsMode: true, BootAt: "/SD", ETag: "9"}, "", none, uefi, ""},
		"iLO refuses the mode":       {bmcsim.Quirks{RefusesMode: true}, "", none, uefi, ""},
		"iDRAC 10 wants Settings":    {bmcsim.Quirks{BootAt: "/Settings", ClosesAfterError: true, ETag: "7"}, "", none, uefi, ""},
		"a legacy machine stays so":  {bmcsim.Quirks{}, "", override("None", "Disabled", "Legacy"), legacy, ""},
		"the record's mode wins":     {bmcsim.Quirks{}, UEFI, override("None", "Disabled", "Legacy"), uefi, ""},
		"a mode that cannot be had":  {bmcsim.Quirks{RefusesMode: true}, Legacy, none, none, `shows "Pxe, Once, UEFI"`},
		"it stays disabled":          {bmcsim.Quirks{Enabled: "Disabled"}, "", none, none, `shows "Pxe, Disabled, UEFI"`},
		"it is set for every start":  {bmcsim.Quirks{Enabled: "Continuous"}, "", disk, disk, `shows "Pxe, Continuous, UEFI"`},
		"iLO in its self-test waits": {bmcsim.Quirks{InPOST: true}, "", none, none, ErrInPOST.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			m := bmcsim.NewMachine(controlledUUID, true)
			m.SetOverride(c.before)
			sim, url := attached(t, m)
			sim.SetQuirks(c.quirks)
			conn := connect(t, url)
			conn.record.Bmc.BootMode = c.mode
			err := conn.BootFromNetwork(t.Context())
			if (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) || m.Override() != c.after {
				t.Errorf("got %v, and the machine has %v", err, m.Override())
			}
			if err == nil {
				check(t, conn.Send(t.Context(), Off))
			}
		})
	}
}

func TestANetworkBootFindsTheFormOfETagThatABMCTakes(t *testing.T) {
	for _, ifMatch := range []string{`W/"7"`, `"7"`, ""} {
		sim, url := attached(t, bmcsim.NewMachine(controlledUUID, false))
		inner := sim.Config.Handler
		sim.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("ETag", `W/"7"`)
			if req.Method == http.MethodPatch && req.Header.Get("If-Match") != ifMatch {
				w.WriteHeader(http.StatusPreconditionFailed)
				return
			}
			inner.ServeHTTP(w, req)
		})
		check(t, connect(t, url).BootFromNetwork(t.Context()))
	}
}

func TestAnIPMIBootDeviceIsReadBack(t *testing.T) {
	m := bmcsim.NewMachine(controlledUUID, true)
	m.Ignore(bmcsim.NetworkBoot)
	err := connect(t, "ipmi://"+bmcsim.NewIPMIFor(t, m).Address).BootFromNetwork(t.Context())
	if !strings.Contains(fmt.Sprint(err), "but then shows another") {
		t.Errorf("got %v", err)
	}
}

// ipmi_sim drops the mode, so this test uses the IPMI library's own BMC.
func TestAnIPMINetworkBootIsUEFIUnlessTheRecordSaysLegacy(t *testing.T) {
	for mode, want := range map[string]types.BIOSBootType{"": types.BIOSBootTypeEFI, Legacy: types.BIOSBootTypeLegacy} {
		hardware := mock.New()
		check(t, hardware.Chassis().SetBootFlags(t.Context(), &types.BootOptionParam_BootFlags{BIOSBootType: !want}))
		bmc := reference.New(reference.DeviceInfo{IPMIVersion: 0x20}, [16]byte{}, hardware)
		user, err := bmc.Users.Add(2, bmcsim.Username)
		check(t, err)
		user.SetPassword([]byte(bmcsim.Password))
		user.Enabled = true
		user.ChannelAccess[1] = reference.UserChannelAccess{MaxPrivilege: reference.PrivilegeLevelOperator, Enabled: true}
		socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		check(t, err)
		t.Cleanup(func() { socket.Close() })
		go func() { _ = server.NewServer(bmc, udp.Wrap(socket)).Serve(t.Context()) }()

		c := connect(t, "ipmi://"+socket.LocalAddr().String())
		c.record.Bmc.BootMode = mode
		check(t, c.BootFromNetwork(t.Context()))
		flags, err := hardware.Chassis().GetBootFlags(t.Context())
		check(t, err)
		if flags.BIOSBootType != want || !flags.BootFlagsValid {
			t.Errorf("for the mode %q the flags are %+v", mode, flags)
		}
	}
}
