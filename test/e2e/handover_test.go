package e2e

import (
	"fmt"
	"testing"
)

// withTwoRunningNodes has the Nodes a and b in a domain, which no record names yet.
func withTwoRunningNodes(t *testing.T, domain string) *world {
	w := withCluster(t, currentRelease)
	w.startShim("")
	w.join("a"+domain, running("192.0.2.1"), providerID("metal://1"))
	w.join("b"+domain, running("192.0.2.2"), providerID("metal://2"))
	return w
}

func (w *world) importProviderIDs(a, b int) {
	w.Helper()
	w.writeFile("ids.csv", fmt.Sprintf("name,zone,ip,providerId\na,za,192.0.2.1,metal://%d\nb,zb,192.0.2.2,metal://%d\n", a, b))
	w.run("import", "ids.csv", "--force") // the guard would refuse these mistakes
}

func TestSwappingProviderIDsByMistakeChangesNoNode(t *testing.T) {
	w := withTwoRunningNodes(t, "")
	w.importProviderIDs(1, 2)
	a, b := w.awaitLabel("a", zoneLabel, "za"), w.awaitLabel("b", zoneLabel, "zb")

	w.importProviderIDs(2, 1)
	w.awaitEvent("a", "InstanceAmbiguous", "neither changed nor deleted", "now names b")
	w.awaitEvent("b", "InstanceAmbiguous", "neither changed nor deleted", "now names a")
	w.untouched(a)
	w.untouched(b)

	w.importProviderIDs(1, 2)
	w.run("set", "a", "--zone", "zc")
	w.awaitLabel("a", zoneLabel, "zc")
}

func TestSwappedProviderIDsCanBeCorrected(t *testing.T) {
	w := withTwoRunningNodes(t, ".test")
	w.importProviderIDs(2, 1)
	w.awaitAddresses("a.test", "192.0.2.2 a.test")
	w.awaitAddresses("b.test", "192.0.2.1 b.test")
	w.importProviderIDs(1, 2)
	w.awaitAddresses("a.test", "192.0.2.1 a.test")
	w.awaitAddresses("b.test", "192.0.2.2 b.test")
}

func TestOneMistypedProviderIDCanBeCorrected(t *testing.T) {
	w := withTwoRunningNodes(t, "")
	w.run("add", "a", "--ip", "192.0.2.1", "--ip", "2001:db8::1", "--provider-id", "metal://2", "--label", "gpu=1", "--taint", "ml=1:NoSchedule")
	w.awaitAddresses("b", "192.0.2.1 2001:db8::1 b")

	w.run("set", "a", "--provider-id", "metal://1", "--force")
	w.awaitEvent("a", "InstanceInUse", "Node b has followed that record", `register that Node with the providerId "metal://2"`)

	w.run("add", "b", "--ip", "192.0.2.2", "--provider-id", "metal://2")
	w.awaitEvent("b", "RecordReplaced", "lacks InternalIP 2001:db8::1, label gpu, taint ml:NoSchedule;")
	w.awaitAddresses("b", "192.0.2.2 2001:db8::1 b")
	w.shell(`kubectl patch node b --subresource=status --type=json -p '[{"op": "remove", "path": "/status/addresses/1"}]'`)
	w.run("set", "b", "--zone", "z")
	if b := w.awaitLabel("b", zoneLabel, "z"); addresses(b) != "192.0.2.2 b" {
		t.Errorf("b has the addresses %s", addresses(b))
	}
	w.awaitLabel("a", "gpu", "1")
}
