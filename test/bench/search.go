package main

import (
	"fmt"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// search compares a search for text with a list of one rack. Both look at every record.
func (b *bench) search() {
	inv := b.newInventory()
	inv.fill(largeFleet)
	list := func(request func(*musterv1.Instance) *musterv1.ListInstancesRequest) call {
		return func(n int) error {
			wanted := machine(scatter(n, largeFleet))
			req := request(wanted)
			page, err := inv.ListInstances(b.ctx, req)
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
	searchFor := func(text func(*musterv1.Instance) string) call {
		return list(func(in *musterv1.Instance) *musterv1.ListInstancesRequest {
			return &musterv1.ListInstancesRequest{Q: text(in)}
		})
	}

	rates := measureRates(1,
		list(func(in *musterv1.Instance) *musterv1.ListInstancesRequest {
			return &musterv1.ListInstancesRequest{Rack: in.Rack}
		}),
		searchFor(func(in *musterv1.Instance) string { return in.Rack + "-n" }),
		searchFor(func(in *musterv1.Instance) string { return strings.ToLower(in.Hardware.Serial) }),
		searchFor(func(in *musterv1.Instance) string { return in.Hardware.Macs[0] }),
	)
	for i, text := range []string{"part of a name", "a serial", "a MAC"} {
		b.compareRounds("Search 100,000 records for "+text, rates[i+1].milliseconds(),
			"a list of one rack", rates[0].milliseconds(), atMost(2))
	}
}
