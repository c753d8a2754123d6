package power_test

import (
	"testing"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
)

const installer = `'ipxe':'#!ipxe\nboot'`

func (b *bench) getsItsInstaller() bool {
	answer, err := b.Installs.Boot(b.t.Context(), install.Request{Machine: "m", File: "ipxe", IsPeek: true})
	fleettest.Must(b.t, err)
	return answer.Verdict == install.Served
}

func (b *bench) runNode()    { b.RunNodes("prod", b.OK(b.Get("m"))) }
func (b *bench) deleteNode() { b.Report("{'cluster':'prod','deleted':['m']}") }

func TestANetworkBootNeedsAProfileThatCanInstall(t *testing.T) {
	b := newBench(t)
	for _, validateOnly := range []bool{true, false} {
		err := b.set(&request{Action: cycle, NetworkBoot: true, ValidateOnly: validateOnly})
		fleettest.Refused(t, err, refusal.WrongState, "it names no boot profile")
	}
	b.PutProfile("default", "'template':true,'userData':'{{.Variables.missing}}'")
	fleettest.Refused(t, b.set(&request{Action: cycle, NetworkBoot: true}), refusal.WrongState, "missing")
	b.got()
}

func TestOnlyANetworkBootThatIsSentAsksForAReinstall(t *testing.T) {
	b := newBench(t)
	b.PutProfile("default", installer)
	b.runNode()
	fleettest.Must(t, b.set(&request{Action: cycle, NetworkBoot: true, ValidateOnly: true}))
	fleettest.Must(t, b.set(&request{Action: off}))
	_, err := b.Power.Set(t.Context(), fleettest.Tester, &request{Ref: "m", Action: on, NetworkBoot: true})
	fleettest.Refused(t, err, refusal.WrongState, "may have work on it")
	if b.getsItsInstaller() {
		t.Fatal("nothing has asked for its installer")
	}
	fleettest.Must(t, b.set(&request{Action: on, NetworkBoot: true}))
	if !b.getsItsInstaller() {
		t.Error("it gets no installer")
	}
}

func TestANetworkBootThatFailsLeavesNoRequestOfItsOwn(t *testing.T) {
	for name, c := range map[string]struct {
		prepare  func(*bench)
		isWanted bool
	}{
		"the machine has a Node": {prepare: (*bench).runNode},
		"it has had one":         {prepare: func(b *bench) { b.runNode(); b.deleteNode() }},
		"it was wanted before":   {prepare: func(*bench) {}, isWanted: true},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.PutProfile("default", installer)
			c.prepare(b)
			b.bmc.Set("POST "+bmcsim.ResetPath, bmcsim.Status+"400")
			fleettest.Refused(t, b.set(&request{Action: cycle, NetworkBoot: true}), refusal.WrongState, "still set to boot from the network")
			if got := b.getsItsInstaller(); got != c.isWanted {
				t.Errorf("that it gets its installer is %v", got)
			}
		})
	}
}
