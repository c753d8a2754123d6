package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
)

func (w *world) says(command, pattern string) {
	w.Helper()
	output, err := w.muster("", strings.Fields(command)...)
	if !regexp.MustCompile(pattern).MatchString(output) || (err != nil) != strings.Contains(output, "error: ") {
		w.Errorf("muster %s: %v\n%s\nwant %s", command, err, output, pattern)
	}
}

// reportNodes plays the shim of "prod".
func (w *world) reportNodes(nodes string) {
	w.rest("POST", "/v1/nodes:report", fmt.Sprintf(`{"cluster": "prod", "nodes": [%s]}`, nodes))
}

func TestSwitchingPowerFromTheCLI(t *testing.T) {
	w := withDaemon(t)
	w.allowControl()
	w.reportNodes("")
	w.writeFile("installer.ipxe", "#!ipxe\nboot\n")
	w.run("profile", "set", "default", "--ipxe", "installer.ipxe")
	operator := " --token " + strings.TrimSpace(w.run("token", "create", "ops", "--role", "operator", "--cluster", "prod"))
	for _, protocol := range []string{"redfish", "ipmi"} {
		w.subtest(protocol, func(w *world) {
			h, power := w.newHost(protocol, protocol), "power "+protocol+operator
			w.says(power+" --on --dry-run", `switched on \(dry run\)`)
			w.says(power+" --off", "is already off")
			w.says(power+" --on --reason testing", "switched on")
			w.says(power+" --on", "is already on")
			w.says(power+" --on --network-boot", "use a power cycle")
			w.says(power+" --cycle --network-boot", "power-cycled")
			w.says(power+" --shutdown", "shut down")
			w.got(h, bmcsim.On, bmcsim.NetworkBoot, bmcsim.Off, bmcsim.On, bmcsim.Shutdown)
			w.says("history --actor ops", "asked to switch on "+protocol+" +testing")
			w.says("list -o name --power off", protocol)
		})
	}

	w.subtest("a network boot that fails leaves the machine running, or says that it is still set", func(w *world) {
		h := w.newHost("pxe", "redfish")
		h.redfish.Set("POST "+bmcsim.ResetPath, bmcsim.Status+"500")
		w.says("power pxe --on --network-boot", "still set to boot from the network")
		h.SetPower(true)
		h.redfish.Set("PATCH "+bmcsim.SystemPath, bmcsim.Status+"400")
		w.says("power pxe --cycle --network-boot", "cannot be switched")
		w.got(h, bmcsim.NetworkBoot)
	})

	w.subtest("starts are staggered, and a refusal stops no other", func(w *world) {
		var hosts []*host
		for i := range 3 {
			hosts = append(hosts, w.newHost(fmt.Sprint("rack-", i), "redfish", "--rack", "r1"))
		}
		w.run("set", "rack-0", "--bmc-credentials", "reader")
		var overtaken atomic.Bool
		hosts[2].Observe(func(string) { overtaken.Store(!hosts[1].IsOn()) })
		w.says("power --rack r1 --on --stagger 2s", `(?s)rack-1 switched on.*rack-2 switched on.*rack-2 \(3 of 3\).*error: rack-0 cannot .*control: true`)
		if overtaken.Load() {
			w.Error("the third machine was started before the second")
		}
	})

	w.subtest("the timeout ends the wait, with progress, and a cycle goes on", func(w *world) {
		h := w.newHost("slow", "redfish")
		h.SetPower(true)
		h.Ignore(bmcsim.Off)
		w.says("power slow --cycle --timeout 4s", "(?s)Waiting for the BMCs.*error: slow is still being power-cycled")
		w.says("power slow", h.UUID+"\n.*still under way")
		h.SetPower(false)
		w.await(func() error {
			if !h.IsOn() {
				return fmt.Errorf("the machine is off, and got %v", h.Commands())
			}
			return nil
		})
	})

	w.subtest("a command that is refused is no success", func(w *world) {
		h := w.newHost("refuses", "redfish")
		h.redfish.Set("POST "+bmcsim.ResetPath, bmcsim.Status+"400")
		w.says("power refuses --on", "error: refuses cannot be switched: its BMC")
	})
}

func TestAMachineThatMayHaveWorkIsNotSwitchedOff(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	w.allowControl()
	h := w.newHost("n1", "redfish")
	h.SetPower(true)
	refusesEach := func(pattern string) {
		t.Helper()
		for _, action := range []string{"--shutdown", "--off", "--cycle", "--reboot"} {
			w.says("power n1 "+action, "error: .*"+pattern)
		}
	}
	refusesEach("prod is silent")
	w.run("set", "n1", "--cluster=")
	refusesEach("it has no cluster")
	w.run("set", "n1", "--cluster=prod")
	w.reportNodes(`{"name": "n1", "instanceId": "n1", "outcome": "MANAGED", "cordoned": true}`)
	refusesEach("muster maintenance start n1")
	w.run("maintenance", "start", "n1")
	w.reportNodes(`{"name": "n1", "instanceId": "n1", "outcome": "MANAGED", "ready": true, "cordoned": true}`)
	refusesEach("may not see or evict pods")
	w.says("maintenance start n1 --drain", "error: .*may not see or evict pods")
	w.got(h)
	w.reportNodes(`{"name": "n1", "instanceId": "n1", "outcome": "MANAGED"}`)
	w.says("power n1 --reboot", "rebooted")
	w.says("power n1 --shutdown", "shut down")
}

func TestForceExcusesOnlyAMissingUUID(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	w.allowControl()
	h, other := w.newHost("n1", "redfish"), w.newHost("other", "redfish", "--cluster", "edge")
	stranger := bmcsim.NewMachine("00112233-4455-6677-8899-aabbccddeeff", false)

	h.redfish.Attach(stranger)
	w.says("power n1 --on --force", "error: .*wrong BMC")
	w.run("set", "n1", "--uuid=")
	h.redfish.Attach(other.Machine)
	w.says("power n1 --on --force", "error: .*gives the UUID of other")
	w.run("set", "n1", "--bmc", "redfish://"+other.redfish.Address())
	w.says("power n1 --on --force", "error: .*has the same BMC")
	w.run("set", "n1", "--bmc", "redfish://"+h.redfish.Address())
	h.redfish.Attach(h.Machine)
	w.says("power n1 --on", "error: .*no UUID")
	w.says("power n1 --on --force", "switched on")
	if commands := append(stranger.Commands(), other.Commands()...); commands != nil {
		t.Errorf("other machines got %v", commands)
	}
}
