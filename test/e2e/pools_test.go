package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
)

func TestAPoolGoesFromZeroToThreeAndBackTwice(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.allowControl()
	hosts := w.newPool("gpu", "redfish", "ipmi", "redfish")
	leader := w.startScalingShim("--leader-elect=true")
	w.awaitGroup(leader, "gpu", "0-3, 0:")
	a := w.startScalingShim("--leader-elect=true") // the autoscaler's own leader may be beside any replica

	for range 2 {
		w.awaitGroup(a, "gpu", "0-3, 0:")
		must(t, a.Increase(t.Context(), "gpu", 3))
		must(t, w.checkGroup(a, "gpu", `0-3, 3: gpu-1 \w+, gpu-2 \w+, gpu-3 \w+`))
		w.awaitGroup(a, "gpu", "0-3, 3: gpu-1 running, gpu-2 running, gpu-3 running")
		for _, h := range hosts {
			if group := w.groupOf(a, w.awaitInitialised(h.Name)); group != "gpu" {
				t.Errorf("%s is in the group %q", h.Name, group)
			}
		}

		must(t, w.giveUp(a, "gpu", hosts...))
		must(t, w.checkGroup(a, "gpu", "0-0, 0:"))
		for _, h := range hosts {
			w.awaitDeleted(h.Name)
			w.awaitEvent(h.Name, "SwitchedOff")
		}
	}
	w.awaitGroup(a, "gpu", "0-3, 0:")
	for _, h := range hosts {
		w.got(h, bmcsim.On, bmcsim.Shutdown, bmcsim.On, bmcsim.Shutdown)
	}

	log := w.run("history", "--automatic", "--limit", "0")
	if commands := regexp.MustCompile(`ccm-prod-\w+ +asked to (switch on|shut down) gpu-\d +the autoscaler`).FindAllString(log, -1); len(commands) != 12 {
		t.Errorf("the change log has %d of 12 commands:\n%s", len(commands), log)
	}
	if list := w.run("pool", "list"); len(regexp.MustCompile(`(?m)^gpu-\d +gpu +Spare `).FindAllString(list, -1)) != 3 {
		t.Errorf("the list is:\n%s", list)
	}
	if metrics := w.rest("GET", "/metrics", ""); !strings.Contains(metrics, `muster_pool_members{state="spare"} 3`) ||
		strings.Contains(metrics, "muster_pool_off_seconds 0\n") ||
		!strings.Contains(metrics, `muster_machine_pool_members{cluster="prod",pool="gpu",state="spare"} 3`) {
		t.Errorf("the metrics are:\n%s", metrics)
	}
}

func TestOneBadMachineDoesNotStallItsPool(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.allowControl()
	a := w.startScalingShim()
	hosts := w.newPool("p", "redfish")
	w.awaitGroup(a, "p", "0-1, 0:")
	hosts = append(hosts, w.newHost("p-2", "redfish", "--pool", "p"))
	w.awaitGroup(a, "p", "0-2, 0:")
	hosts = append(hosts, w.newHost("p-3", "ipmi", "--pool", "p"))
	w.awaitGroup(a, "p", "0-3, 0:")
	hosts[0].redfish.Close()
	hosts[1].CannotJoin.Store(true)
	w.run("pool", "set", "p", "--boot-timeout", "3s")

	must(t, a.Increase(t.Context(), "p", 1))
	w.awaitGroup(a, "p", "0-1, 1: p-3 running")
	w.awaitMember(hosts[0], "FAILED", "connection refused")
	w.awaitMember(hosts[1], "FAILED", "left on")

	if output, err := w.muster("", "pool", "clear", "p-2"); err == nil || !strings.Contains(output, "muster power p-2 --off") {
		t.Errorf("clearing a machine that is on: %v: %s", err, output)
	}
	hosts[1].Observe(nil)
	w.run("power", "p-2", "--off")
	w.run("pool", "clear", "p-2")
	w.awaitGroup(a, "p", "0-2, 1: p-3 running")
}
