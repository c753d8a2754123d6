package console

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (pr *pageRequest) machineFilters(choices search.Choices) filters {
	const alwaysShown = 5
	f := pr.newForm(
		searchInput(machineSearchHint), pr.choiceInput("cluster", "Cluster", choices.Clusters), pr.choiceInput("zone", "Zone", choices.Zones),
		selectInput("state", "State",
			"", "Not retired", "active", "Active", "pending", "Pending", "retired", "Retired"),
		nodeInput(),
		&input{Name: "region", Label: "Region"}, &input{Name: "rack", Label: "Rack"},
		&input{Name: "instanceType", Label: "Type"}, &input{Name: "pool", Label: "Pool"},
		&input{Name: "source", Label: "Source"}, &input{Name: "labelSelector", Label: "Labels", Hint: "gpu=a100"},
		selectInput("power", "Power", "", "Any", "on", "On", "off", "Off", "unknown", "Unknown"),
		yesNoInput("maintenance", "Maintenance"),
		selectInput("withoutCluster", "Without a cluster", "", "Any", "true", "Yes"),
		&input{Name: "countedIn", Label: "Counted in the cluster", Hint: "Where its Node is"},
		pr.choiceInput("poolState", "State in its pool", []string{"spare", "starting", "serving", "stopping", "failed"}),
		yesNoInput("parked", "Parked by its pool"),
		installInput(),
		yesNoInput("installProblem", "Installation has a problem"),
		yesNoInput("installing", "Being installed"),
	)
	return filters{f, f.Inputs[:alwaysShown], f.Inputs[alwaysShown:]}
}

type machineList struct {
	*search.Listing
	Filters filters
	// Query has the filters, for an action on all the machines that match.
	Query      string
	Problem    string
	Position   position
	Columns    []column
	IsFiltered bool
}

type column struct{ Key, Label, Order, Link string }

func (pr *pageRequest) showMachines() error {
	order := cmp.Or(pr.Value("sort"), "name")
	window := search.Window{Sort: order, Offset: (pr.pageNumber() - 1) * machinesPerPage, Size: machinesPerPage}
	req := new(musterv1.ListInstancesRequest)
	listing, err := readRecords(pr, func(ctx context.Context, caller auth.Caller) (*search.Listing, error) {
		if err := readFilters(pr.r.Form, req); err != nil {
			return nil, err
		}
		return pr.Search.Browse(ctx, caller, req, window)
	})
	list := machineList{Listing: cmp.Or(listing, new(search.Listing)), Query: pr.r.URL.RawQuery, IsFiltered: proto.Size(req) > 0}
	if isRefusal(err) {
		list.Problem = messageOf(err)
	} else if err != nil {
		return err
	}
	list.Filters = pr.machineFilters(list.Choices)
	list.Position = pr.position(list.Offset, window.Size, list.Total)

	for _, c := range options("name", "Name", "node", "Node", "cluster", "Cluster", "place", "Place",
		"address", "Address", "type", "Type", "power", "Power", "updated", "Updated") {
		next := c.Value
		if order == c.Value {
			next = "-" + c.Value
		}
		direction := map[string]string{c.Value: "ascending", "-" + c.Value: "descending"}[order]
		list.Columns = append(list.Columns, column{c.Value, c.Label, direction, pr.Link("sort", next)})
	}
	return pr.render(page{Name: "machines", Title: "Machines", Live: true, Data: list})
}

func (pr *pageRequest) showMachine() error {
	m, err := pr.getMachine(pr.r.PathValue("ref"))
	if err != nil {
		return err
	}
	command, err := pr.latestCommand(&m)
	if err != nil {
		return err
	}
	reported, err := call[*musterv1.ListNodesResponse](pr, &musterv1.ListNodesRequest{Instance: m.Id})
	if err != nil {
		return err
	}
	history, err := call[*musterv1.ListInstanceHistoryResponse](pr, &musterv1.ListInstanceHistoryRequest{Ref: m.Id})
	if err != nil {
		return err
	}
	rolls, err := pr.rollsHolding(m.Id)
	if err != nil {
		return err
	}
	return pr.render(page{Name: "machine", Title: m.Name, Section: "machines", Live: true, Data: struct {
		Machine       search.Machine
		Command       *musterv1.PowerCommand
		Nodes         []*musterv1.Node
		Rolls         map[string]*musterv1.Roll_Machine
		History       []*musterv1.HistoryEntry
		HistoryIsFull bool
	}{m, command, reported.Nodes, rolls, history.Entries, len(history.Entries) == inventory.HistoryKept}})
}
