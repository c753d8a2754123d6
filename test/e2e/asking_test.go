package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// questions returns how often the daemon has been asked about a Node.
func (w *world) questions() (sum int) {
	w.Helper()
	series := regexp.MustCompile(`(?m)^muster_requests_total\{.*method="[^"]*ResolveNode".*\} (\d+)$`)
	for _, match := range series.FindAllStringSubmatch(w.rest("GET", "/metrics", ""), -1) {
		count, err := strconv.Atoi(match[1])
		must(w, err)
		sum += count
	}
	if sum == 0 {
		w.Fatal("the daemon has counted no questions")
	}
	return sum
}

// The Nodes here are Unmanaged until they match. Those have no Event to renew,
// so nothing but a change of a record has the shim ask about them again.
func TestOnlyTheNodesThatAChangeMayAffectAreAskedAbout(t *testing.T) {
	w := withCluster(t, currentRelease)
	s := w.startShim("adoptNodes: true\n")
	w.awaitMetric(s, "muster_ccm_inventory_connected", 1)
	const strangers = 100
	for i := range strangers {
		w.join(fmt.Sprint("stranger-", i), running("198.51.100.1"), systemUUID(fmt.Sprintf("50000000-0000-0000-0000-%012x", i)))
	}
	w.awaitMetric(s, `muster_ccm_nodes{outcome="Unmanaged"}`, strangers)

	w.subtest("an unrelated change asks about none", func(w *world) {
		before := w.questions()
		w.serving("busy")
		for i := range 5 {
			w.run("set", "busy", "--zone", fmt.Sprint("z", i))
			w.awaitLabel("busy", zoneLabel, fmt.Sprint("z", i))
		}
		w.awaitSynced(s)
		if asked := w.questions() - before; asked >= strangers {
			w.Errorf("the daemon was asked %d times", asked)
		}
	})

	w.subtest("a Node is adopted as soon as any change lets it match", func(w *world) {
		const uuid, flipped = "00112233-4455-6677-8899-aabbccddeef", "33221100-5544-7766-8899-AABBCCDDEEF"
		for i, c := range []struct {
			node, uuid string
			before     []string
			change     string
		}{
			{"short.example.com", "", nil, "add short --id m0"},
			{"long", "", nil, "add long.example.com --id m1"},
			{"aliased", "", []string{"add m2 --id m2"}, "set m2 --alias aliased"},
			{"by-uuid", flipped + "3", []string{"add m3 --id m3"}, "set m3 --uuid " + uuid + "3"},
			{"by-lost-uuid", uuid + "4", []string{"add m4 --id m4 --uuid " + uuid + "4", "add twin4 --uuid " + flipped + "4"},
				"set twin4 --uuid " + uuid + "a"},
			{"by-moved-twin", uuid + "5", []string{"add m5 --id m5 --uuid " + uuid + "5", "add twin5 --uuid " + uuid + "5"},
				"set twin5 --cluster stage"},
		} {
			for _, command := range c.before {
				w.run(strings.Fields(command)...)
			}
			w.awaitSynced(s) // so that the sweep for those commands is over
			w.join(c.node, running("198.51.100.2"), systemUUID(c.uuid))
			w.awaitMetric(s, `muster_ccm_nodes{outcome="Unmanaged"}`, strangers+1)
			w.run(strings.Fields(c.change)...)
			w.awaitMetric(s, `muster_ccm_nodes{outcome="Unmanaged"}`, strangers)
			w.becomes(c.node, fmt.Sprint("m", i))
		}
	})
}

func TestANodeWhoseMachineIsInUseIsNotPolledForEver(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.startShim("")
	w.run("add", "holder", "--id", "held", "--ip", "192.0.2.1")
	w.awaitInitialised(w.join("holder").Name)
	w.waits(w.join("clone", providerID("muster://held")), "InstanceInUse", "Node holder")

	// Without a back-off, the shim would ask twice a second, and such a gap would never come.
	const gap = 1500 * time.Millisecond
	before := w.questions()
	last, lastAt := before, time.Now()
	w.await(func() error {
		if count := w.questions(); count != last {
			last, lastAt = count, time.Now()
		}
		return unless(time.Since(lastAt) > gap, "the shim has asked %d times, and does not slow down", last-before)
	})
	if asked := last - before; asked > 12 {
		t.Errorf("the daemon was asked %d times", asked)
	}
	must(t, w.cluster.CoreV1().Nodes().Delete(t.Context(), "holder", metav1.DeleteOptions{}))
	w.becomes("clone", "held")
}
