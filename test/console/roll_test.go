package console

import (
	"fmt"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (b *browser) fillWithRoll() (runner string) {
	b.fillAnd(func() {
		var err error
		runner, err = b.fleet.Roll(b.Context())
		must(b, err)
	})
	return runner
}

func TestARollIsFollowedAndMachinesAreDrainedRebootedAndFenced(t *testing.T) {
	b := newBrowser(t)
	runner := b.fillWithRoll()
	b.signIn()
	expectNoOffer := func(names ...string) {
		t.Helper()
		for _, name := range names {
			if b.offers(name) {
				t.Errorf("the page offers %s:\n%.300s", name, b.text())
			}
		}
	}

	b.open("/ui/machines/b03-n08")
	b.see("is working on it", "Drain blocked", "1 pod left: queue/broker-2")
	b.press("firmware")
	b.see("1 failed", "1 in progress", "min left", "by admin", "<bios-2.4.bin>")
	b.await(`() => /^b03-n10\s+b03-n08/.test([...document.querySelectorAll("td.name")].map((e) => e.innerText).join(" "))`)
	_, err := b.daemon.REST(t.Context(), "POST", "/v1/rolls/firmware:advance", fmt.Sprintf(`{"runner":%q,"pause":true}`, runner))
	must(t, err)
	b.see("Go on with muster roll run --name firmware -- COMMAND")
	b.press("Overview")
	b.see("Go on with muster roll run --name firmware -- COMMAND")
	b.press("The roll firmware has failed")
	b.press("1 failed")
	b.await(`() => document.querySelectorAll("tbody tr").length == 1`)

	reportDrain := func(status *musterv1.DrainStatus) {
		b.fleet.SetDrain("a06-n01", status)
		must(t, b.fleet.Report(t.Context()))
	}
	b.open("/ui/machines/a06-n01")
	expectNoOffer("Reboot", "Fence")
	b.press("Drain")
	b.key("Reason", "a new kernel")
	b.press("Preview")
	b.press("Drain a06-n01")
	b.see("Draining")
	expectNoOffer("Drain", "Reboot")
	reportDrain(&musterv1.DrainStatus{Pods: 1, Blocked: true, NeedsPermission: true, Message: "ml/train-0 has emptyDir data"})
	b.see("Drain blocked", "ml/train-0")
	b.press("Drain")
	b.tick("Delete emptyDir data")
	b.press("Preview")
	b.press("Drain a06-n01")
	b.see("It may delete emptyDir data")
	b.expectMuster(`Maintenance: .*a new kernel\nDrain: +Asked for, with --delete-emptydir-data\n`, "describe", "a06-n01")

	reportDrain(&musterv1.DrainStatus{Drained: true})
	b.press("Reboot")
	b.press("Reboot a06-n01")
	b.see("Done. The command was “Shut down, and switch on”")
	if machine := b.fleet.Simulated["a06-n01"]; len(machine.Commands()) != 2 || !machine.IsOn() {
		t.Errorf("the BMC got %v", machine.Commands())
	}

	b.open("/ui/machines/a01-n17")
	b.press("Fence")
	b.press("Preview")
	b.expectError("Reason", "needs a reason")
	b.key("Reason", "<b>burnt</b>. I saw it")
	b.press("Preview")
	b.press("Fence a01-n17")
	b.see("admin fenced it", "<b>burnt</b>. I saw it")
	expectNoOffer("Fence")
}
