package console

import (
	"net/url"

	"github.com/muster-ccm/muster/internal/fleet/nodes"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (pr *pageRequest) showOverview() error {
	status, err := call[*musterv1.GetStatusResponse](pr, new(musterv1.GetStatusRequest))
	if err != nil {
		return err
	}
	pools, err := call[*musterv1.ListMachinePoolsResponse](pr, new(musterv1.ListMachinePoolsRequest))
	if err != nil {
		return err
	}
	changes, err := call[*musterv1.ListChangesResponse](pr, &musterv1.ListChangesRequest{PageSize: 6})
	if err != nil {
		return err
	}
	return pr.render(page{Name: "overview", Title: "Overview", Live: true, Data: struct {
		*musterv1.GetStatusResponse
		Total   *musterv1.Cluster
		Pools   []*musterv1.MachinePool
		Changes []*musterv1.Change
	}{status, nodes.Sum(status.Clusters), pools.MachinePools, changes.Changes}})
}

// attentionLink returns the page that shows what an item is about. Pages take the filters of their routes.
func attentionLink(item *musterv1.Attention) string {
	switch item.List {
	case "instances":
		return "/ui/machines?" + item.Filter
	case "nodes", "addresses":
		return "/ui/" + item.List + "?" + item.Filter
	case "clusters":
		return "/ui/machines?cluster=" + url.QueryEscape(item.Cluster)
	case "machinePools":
		return "/ui/pools"
	case "addressPools":
		return "/ui/addresses"
	default:
		return "/ui/changes"
	}
}
