package e2e

import "testing"

// With --hostname-override set to its IP, a kubelet needs no --node-ip.
func TestANodeThatIsNamedByItsIP(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.startShim("adoptNodes: true\n")

	w.subtest("it gets the record with that IP", func(w *world) {
		w.run("add", "known", "--id", "i-1", "--ip", "192.0.2.1")
		w.becomes(w.join("192.0.2.1").Name, "i-1")
	})

	w.subtest("a running one is adopted when the record appears", func(w *world) {
		w.join("192.0.2.2", running("192.0.2.2"))
		w.run("add", "adopted", "--id", "i-2", "--ip", "192.0.2.2", "--zone", "z")
		w.awaitLabel("192.0.2.2", zoneLabel, "z")
		w.becomes("192.0.2.2", "i-2")
	})

	w.subtest("but not if it has moved to another IP since it was named", func(w *world) {
		w.run("add", "next-owner", "--ip", "192.0.2.3")
		w.waits(w.join("192.0.2.3", running("198.51.100.3")), "InstanceAmbiguous", "has none of its IPs")
	})
}
