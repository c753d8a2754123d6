package console

import (
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (pr *pageRequest) showOverview() error {
	status, err := call[*musterv1.GetStatusResponse](pr, new(musterv1.GetStatusRequest))
	if err != nil {
		return err
	}
	pools, err := pr.machinePools()
	if err != nil {
		return err
	}
	addresses, err := pr.addressTallies("")
	if err != nil {
		return err
	}
	changes, err := call[*musterv1.ListChangesResponse](pr, &musterv1.ListChangesRequest{PageSize: 6})
	if err != nil {
		return err
	}
	return pr.render(page{Name: "overview", Title: "Overview", Live: true, Data: struct {
		*musterv1.GetStatusResponse
		Total     *musterv1.Cluster
		Pools     []*musterv1.MachinePool
		Addresses map[string][]tally
		Changes   []*musterv1.Change
	}{status, nodes.Sum(status.Clusters), pools, addresses, changes.Changes}})
}
