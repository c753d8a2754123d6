package console

import (
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/nodes"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type overview struct {
	Clusters     []*musterv1.Cluster
	Total        *musterv1.Cluster
	Attention    []attention
	Pools        []*musterv1.MachinePool
	AddressPools []*musterv1.AddressPool
	Changes      []*musterv1.Change
}

// An attention is something to look into, with the page that shows it.
type attention struct {
	Mark         mark
	Link, Detail string
}

func (v *visit) showOverview() error {
	list, err := call[*musterv1.ListClustersResponse](v, new(musterv1.ListClustersRequest))
	if err != nil {
		return err
	}
	pools, err := call[*musterv1.ListMachinePoolsResponse](v, new(musterv1.ListMachinePoolsRequest))
	if err != nil {
		return err
	}
	changes, err := call[*musterv1.ListChangesResponse](v, &musterv1.ListChangesRequest{PageSize: 6})
	if err != nil {
		return err
	}
	o := &overview{
		Clusters: list.Clusters, Total: nodes.Sum(list.Clusters), AddressPools: list.AddressPools, Pools: pools.MachinePools, Changes: changes.Changes,
	}
	o.noteProblems(list.Sources)
	o.noteCounts()
	return v.render(page{Name: "overview", Title: "Overview", Live: true, Data: o})
}

func (o *overview) note(isSo bool, m mark, link, detail string) {
	if isSo {
		o.Attention = append(o.Attention, attention{m, link, detail})
	}
}

func (o *overview) noteProblems(sources []*musterv1.Source) {
	for _, c := range o.Clusters {
		o.note(c.Silent && c.Name != "", bad("The cluster "+c.Name+" is silent"), "/ui/machines?cluster="+c.Name, c.Problem)
	}
	for _, p := range o.Pools {
		o.note(p.Status.Failed > 0, bad(count(p.Status.Failed, "failed member")+" in the pool "+p.Name), "/ui/pools", "")
		o.note(p.Paused, waiting("The pool "+p.Name+" is paused"), "/ui/pools", "")
	}
	for _, p := range o.AddressPools {
		isFull := slices.ContainsFunc(p.Status.Usage, func(u *musterv1.AddressUsage) bool { return u.Free <= u.Size/10 })
		o.note(p.Status.Conflicts > 0, bad(count(p.Status.Conflicts, "conflict")+" in the address pool "+p.Name), "/ui/addresses?conflicts=true", "")
		o.note(isFull, waiting("The address pool "+p.Name+" is nearly full"), "/ui/addresses", "")
		o.note(p.Paused, waiting("The address pool "+p.Name+" is paused"), "/ui/addresses", "")
	}
	for _, s := range sources {
		o.note(s.Overdue, waiting("The source "+s.Name+" is overdue"), "/ui/machines?source="+s.Name, "its last import was "+ago(s.LastImportTime))
	}
}

func (o *overview) noteCounts() {
	const active = "/ui/machines?state=active&"
	for _, item := range []struct {
		n                int32
		mark             func(string) mark
		noun, what, link string
	}{
		{o.Total.NotReady, bad, "machine", "whose Node is not Ready", active + "node=notReady"},
		{o.Total.NodesRetired, bad, "Node", "whose machine is retired", "/ui/nodes?show=retired"},
		{o.Total.NodesFrozen, waiting, "Node", "frozen", "/ui/nodes?show=frozen"},
		{o.Total.NodesWaiting, waiting, "Node", "waiting to be initialised", "/ui/nodes?show=waiting"},
		{o.Total.NodesWithoutMachine, waiting, "Node", "without a machine", "/ui/nodes"},
		{o.Total.Pending, waiting, "machine", "waiting for approval", "/ui/machines?state=pending"},
		{o.Total.WithoutNode, absent, "machine", "without a Node", active + "node=none"},
		{o.Total.Unknown, unknown, "machine", "whose Node is unknown", active + "node=unknown"},
		{o.Total.InMaintenance, busy, "machine", "in maintenance", active + "maintenance=true"},
	} {
		o.note(item.n > 0, item.mark(count(item.n, item.noun)+" "+item.what), item.link, "")
	}
}
