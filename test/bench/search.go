package main

import (
	"fmt"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A query returns a request whose first page must have that machine.
type query func(*musterv1.Instance) *musterv1.ListInstancesRequest

func byRack(in *musterv1.Instance) *musterv1.ListInstancesRequest {
	return &musterv1.ListInstancesRequest{Rack: in.Rack}
}

func byPartOfName(in *musterv1.Instance) *musterv1.ListInstancesRequest {
	return &musterv1.ListInstancesRequest{Q: in.Rack + "-n"}
}

func bySerial(in *musterv1.Instance) *musterv1.ListInstancesRequest {
	return &musterv1.ListInstancesRequest{Q: strings.ToLower(in.Hardware.Serial)}
}

func byMAC(in *musterv1.Instance) *musterv1.ListInstancesRequest {
	return &musterv1.ListInstancesRequest{Q: macOf(in)}
}

// search compares a filter and two searches with the last release's. The search for a MAC is in largeImport.
func (b *bench) search() {
	both := [2]*inventory{b.newInventory(), b.releasedInventory()}
	for _, inv := range both {
		inv.fill(largeFleet)
	}
	b.compareLists("List one rack of 100,000 records", both, byRack, notSlower)
	b.compareLists("Search them for part of a name", both, byPartOfName, notSlower)
	b.compareLists("Search them for a whole serial", both, bySerial, atMost(0.05))
}

func (b *bench) compareLists(work string, both [2]*inventory, ask query, t target) {
	rates := measureRates(1, both[0].finder(ask), both[1].finder(ask))
	b.compareWithRelease(work, pair{rates[0].milliseconds(), rates[1].milliseconds()}, t)
}

func (inv *inventory) finder(ask query) call {
	return func(n int) error {
		wanted := machine(scatter(n, inv.size))
		req := ask(wanted)
		page, err := inv.ListInstances(inv.ctx, req)
		if err != nil {
			return err
		}
		for _, in := range page.Instances {
			if in.Name == wanted.Name {
				return nil
			}
		}
		return fmt.Errorf("%v did not find %s", req, wanted.Name)
	}
}
