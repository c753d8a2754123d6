package main

import (
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/testing/netboxsim"
)

const machinesInNetBox = 10_000

// sync measures what a sync costs the daemon's other users when NetBox has not changed.
func (b *bench) sync() {
	netbox := netboxsim.Start("4.6")
	defer netbox.Close()
	netbox.Edit(func(s *netboxsim.State) {
		s.Regions["fra-a"] = "fra"
		for id := 1; id <= machinesInNetBox; id++ {
			s.Machines = append(s.Machines, &netboxsim.Machine{
				ID: id, Name: fmt.Sprint("device-", id), Site: "fra-a", Serial: fmt.Sprint("D", id), Rack: fmt.Sprint("r", id/40),
				IPv4: fmt.Sprintf("172.16.%d.%d/16", id>>8, id&255), MACs: []string{fmt.Sprintf("02:01:00:00:%02x:%02x", id>>8, id&255)},
			})
		}
	})
	inv := b.newInventory()
	inv.muster("", "add", bystander)
	command := []string{"sync", "netbox", netbox.URL, "--source", "netbox", "--prune",
		"--netbox-token-file", must(b.WriteFile("token", []byte(netboxsim.TokenV2))),
		"--netbox-ca-file", must(b.WriteFile("ca", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: netbox.Certificate().Raw})))}
	inv.muster("", command...)
	records := func() []string {
		return strings.Split(inv.muster("", "list", "--source", "netbox", "-o", "json"), "\n")
	}
	before := records()

	var syncTime measurement
	during := inv.writeWhile(func() { syncTime = timed(func() { inv.muster("", command...) }) })
	// A dry run uses the processors as much, and never enters the writer.
	beside := inv.writeWhile(func() { inv.muster("", append(command, "--dry-run")...) })

	changed, after := 0.0, records()
	for i := range before {
		if before[i] != after[i] {
			changed++
		}
	}
	b.addValue("An unchanged sync of 10,000 machines", syncTime)
	b.addWithTarget("Lines of their records that it changes, etags included", measurement{changed, ""}, atMost(0))
	b.compare("Another write during it, p99", measurement{percentile(during, 99), " ms"}, "during a dry run", measurement{percentile(beside, 99), " ms"}, atMost(2))
	b.addValue("the same, the slowest", measurement{slices.Max(during), " ms"})
}
