package loadbalancer

import (
	"context"
	"fmt"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/metrics"
)

// measurePools keeps the metrics of the pools that are open to the cluster. The daemon's own metrics name no pool.
func (c *Controller) measurePools(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	const all = 5000
	list, err := c.Daemon.ListAddressPools(ctx, &musterv1.ListAddressPoolsRequest{Cluster: c.Planner.Cluster, PageSize: all})
	if err != nil {
		return // the watch logs trouble with the daemon
	}
	metrics.AddressPoolSize.Reset()
	metrics.AddressPoolUsed.Reset()
	for _, pool := range list.AddressPools {
		for _, u := range pool.Status.GetUsage() {
			family := fmt.Sprintf("IPv%d", u.Family)
			metrics.AddressPoolSize.WithLabelValues(pool.Name, family).Set(u.Size)
			metrics.AddressPoolUsed.WithLabelValues(pool.Name, family).Set(float64(u.Allocated + u.Reserved + u.Held + u.Machines))
		}
	}
}
