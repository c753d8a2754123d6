package main

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
)

// bmcCredentials is the file for the daemon, which has the one entry "lab".
const bmcCredentials = "bmc.yaml"

// startBMCs puts each machine behind a Redfish BMC.
func (r *rack) startBMCs() error {
	commands := []string{bmcsim.On, bmcsim.Off, bmcsim.Shutdown}
	var fingerprint string // they all have the same certificate
	for _, v := range r.vms {
		v.state = bmcsim.NewMachine(v.uuid(), false)
		v.state.Ignore(commands...) // the power state follows QEMU, and not the commands
		v.state.Observe(v.obey)
		v.clearBootOverride()

		bmc := bmcsim.NewRedfish(bmcOwner{}, new(tls.Config))
		bmc.SetQuirks(bmcsim.Quirks{ResetTypes: commands})
		bmc.Attach(v.state)
		fingerprint = bmc.Fingerprint()

		// Its own port differs at each start, and a record that was kept must stay right.
		listener, err := net.Listen("tcp", v.bmcAddress()+":443")
		if err != nil {
			return err
		}
		go forward(listener, bmc.Address())
	}
	credentials := fmt.Sprintf("lab: {username: %s, password: %s, hosts: [127.0.1.0/24], fingerprints: [%q], control: true}\n",
		bmcsim.Username, bmcsim.Password, fingerprint)
	return os.WriteFile(inState(bmcCredentials), []byte(credentials), 0o600)
}

func (v *vm) obey(command string) {
	say("  %s: its BMC gets %s", v.serial(), command)
	var err error
	switch command {
	case bmcsim.On:
		err = v.switchOn()
		v.clearBootOverride() // it asks for the network, which comes first anyway
	case bmcsim.Off:
		v.cutPower()
	case bmcsim.Shutdown:
		err = v.pressPowerButton()
	}
	if err != nil {
		say("  %s: %v", v.serial(), err)
	}
}

func (v *vm) clearBootOverride() {
	override := bmcsim.NoOverride
	if !v.hasUEFI() {
		override.Mode = "Legacy"
	}
	v.state.SetOverride(override)
}

// A bmcOwner lets a BMC live as long as the lab.
type bmcOwner struct{}

func (bmcOwner) Errorf(format string, args ...any) { say("  "+format, args...) }
func (bmcOwner) Cleanup(func())                    {}
