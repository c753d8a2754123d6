package console

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/rest"
)

// readFilters reads a page's parameters as its route of the API does. An empty input of a form is no filter.
func readFilters(query url.Values, req proto.Message) error {
	given := url.Values{}
	for name, values := range query {
		isPagesOwn := slices.Contains([]string{"sort", "page", "colour", "change"}, name)
		for _, value := range values {
			if !isPagesOwn && cleanText(value) != "" {
				given.Add(name, strings.ReplaceAll(cleanText(value), "\t", " ")) // cells of a spreadsheet are pasted with tabs
			}
		}
	}
	return rest.ApplyQuery(given, req.ProtoReflect())
}

// filters are the inputs above a list. Main has those that are always shown, and More the others.
type filters struct {
	*form
	Main, More []*input
}

// UsesMore reports whether one of the others has a value.
func (f filters) UsesMore() bool {
	return slices.ContainsFunc(f.More, func(in *input) bool { return in.Value != "" })
}

// choice offers the value in the address too, so that the form never hides a filter that applies.
func (pr *pageRequest) choice(name, label string, values []string) *input {
	in := &input{Name: name, Label: label, Kind: "select", Options: options("", "Any")}
	for _, value := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(values, []string{pr.Value(name)})))) {
		if value != "" {
			in.Options = append(in.Options, option{value, value})
		}
	}
	return in
}

func searchInput() *input {
	return &input{Name: "q", Label: "Search", Kind: "search", Hint: "Name, IP, MAC, serial or notes"}
}

func nodeInput() *input {
	return &input{Name: "node", Label: "Node", Kind: "select",
		Options: options("", "Any", "ready", "Ready", "notReady", "Not ready", "none", "No Node", "unknown", "Unknown")}
}

func (pr *pageRequest) machineFilters(choices search.Choices) filters {
	const alwaysShown = 5
	f := pr.newForm(
		searchInput(), pr.choice("cluster", "Cluster", choices.Clusters), pr.choice("zone", "Zone", choices.Zones),
		&input{Name: "state", Label: "State", Kind: "select",
			Options: options("", "Not retired", "active", "Active", "pending", "Pending", "retired", "Retired")},
		nodeInput(),
		&input{Name: "region", Label: "Region"}, &input{Name: "rack", Label: "Rack"},
		&input{Name: "instanceType", Label: "Type"}, &input{Name: "pool", Label: "Pool"},
		&input{Name: "source", Label: "Source"}, &input{Name: "labelSelector", Label: "Labels", Hint: "gpu=a100"},
		&input{Name: "power", Label: "Power", Kind: "select", Options: options("", "Any", "on", "On", "off", "Off", "unknown", "Unknown")},
		&input{Name: "maintenance", Label: "Maintenance", Kind: "select", Options: options("", "Any", "true", "Yes", "false", "No")},
		&input{Name: "withoutCluster", Label: "Without a cluster", Kind: "select", Options: options("", "Any", "true", "Yes")},
		&input{Name: "countedIn", Label: "Counted in the cluster", Hint: "Where its Node is"},
		pr.choice("poolState", "State in its pool", []string{"spare", "starting", "serving", "stopping", "failed"}),
		&input{Name: "parked", Label: "Parked by its pool", Kind: "select", Options: options("", "Any", "true", "Yes", "false", "No")},
		installInput(),
		&input{Name: "installProblem", Label: "Installation has a problem", Kind: "select", Options: options("", "Any", "true", "Yes", "false", "No")},
		&input{Name: "installing", Label: "Being installed", Kind: "select", Options: options("", "Any", "true", "Yes", "false", "No")},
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
	listing, err := read(pr, func(ctx context.Context, caller auth.Caller) (*search.Listing, error) {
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
