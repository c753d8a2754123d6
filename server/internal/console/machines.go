package console

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const machinesPerPage = 50

// readFilters takes the parameters of GET /v1/instances, and the states in lower case.
func readFilters(query url.Values) (*musterv1.ListInstancesRequest, error) {
	get := func(name string) string { return cleanText(query.Get(name)) }
	req := &musterv1.ListInstancesRequest{
		Q: get("q"), Cluster: get("cluster"), Zone: get("zone"), Rack: get("rack"), Pool: get("pool"), Source: get("source"),
		Region: get("region"), InstanceType: get("instanceType"), Node: get("node"), LabelSelector: get("labelSelector"),
	}
	// A value that the API does not have must be refused, and not match every machine.
	enum := func(text string, values map[string]int32) int32 { return cmp.Or(values[strings.ToUpper(text)], -1) }
	for _, state := range strings.Fields(strings.Join(query["state"], " ")) {
		req.State = append(req.State, musterv1.Instance_State(enum(state, musterv1.Instance_State_value)))
	}
	if get("power") != "" {
		req.Power = musterv1.Power_State(enum(get("power"), musterv1.Power_State_value))
	}
	switch text := get("maintenance"); text {
	case "":
	case "true", "false":
		req.Maintenance = new(text == "true")
	default:
		return req, refusal.OfField(refusal.Invalid, "maintenance", "%s is neither true nor false", refusal.Quote(text))
	}
	return req, nil
}

// browse returns a window of the machines that a query's filters match.
func (v *visit) browse(query url.Values, window search.Window) (*search.Listing, error) {
	req, err := readFilters(query)
	if err != nil {
		return nil, err
	}
	return read(v, func(ctx context.Context, caller auth.Caller) (*search.Listing, error) {
		return v.Search.Browse(ctx, caller, req, window)
	})
}

// filters are the inputs above a list. The first few are always shown.
type filters struct {
	*form
	shown int
}

// Main returns the inputs that are always shown.
func (f filters) Main() []*input { return f.Inputs[:f.shown] }

// More returns the others.
func (f filters) More() []*input { return f.Inputs[f.shown:] }

// UsesMore reports whether one of those has a value.
func (f filters) UsesMore() bool {
	return slices.ContainsFunc(f.More(), func(in *input) bool { return in.Value != "" })
}

// choice offers the value in the address too, so that the form never hides a filter that applies.
func (v *visit) choice(name, label string, values []string) *input {
	in := &input{Name: name, Label: label, Kind: "select", Options: options("", "Any")}
	for _, value := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(values, []string{v.Value(name)})))) {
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

func (v *visit) machineFilters(choices search.Choices) filters {
	return filters{shown: 5, form: v.newForm(
		searchInput(), v.choice("cluster", "Cluster", choices.Clusters), v.choice("zone", "Zone", choices.Zones),
		&input{Name: "state", Label: "State", Kind: "select",
			Options: options("", "Not retired", "active", "Active", "pending", "Pending", "retired", "Retired")},
		nodeInput(),
		&input{Name: "region", Label: "Region"}, &input{Name: "rack", Label: "Rack"},
		&input{Name: "instanceType", Label: "Type"}, &input{Name: "pool", Label: "Pool"},
		&input{Name: "source", Label: "Source"}, &input{Name: "labelSelector", Label: "Labels", Hint: "gpu=a100"},
		&input{Name: "power", Label: "Power", Kind: "select", Options: options("", "Any", "on", "On", "off", "Off", "unknown", "Unknown")},
		&input{Name: "maintenance", Label: "Maintenance", Kind: "select", Options: options("", "Any", "true", "Yes", "false", "No")},
	)}
}

type machineList struct {
	*search.Listing
	Filters filters
	// Query has the filters, for an action on all the machines that match.
	Query                  string
	Problem                string
	Page, First, Last      int
	Columns                []column
	IsFiltered, IsLastPage bool
}

type column struct{ Key, Label, Order, Link string }

func (v *visit) showMachines() error {
	const mostPages = 1 << 20
	number, _ := strconv.Atoi(v.Value("page"))
	number = min(max(number, 1), mostPages)
	order := cmp.Or(v.Value("sort"), "name")
	window := search.Window{Sort: order, Offset: (number - 1) * machinesPerPage, Size: machinesPerPage}
	listing, err := v.browse(v.r.Form, window)
	req, _ := readFilters(v.r.Form) // browse has returned its error
	list := machineList{Listing: cmp.Or(listing, new(search.Listing)), Query: v.r.URL.RawQuery, Page: number, IsFiltered: proto.Size(req) > 0}
	if isRefusal(err) {
		list.Problem = messageOf(err)
	} else if err != nil {
		return err
	}
	list.Filters = v.machineFilters(list.Choices)
	list.First, list.Last = window.Offset+1, window.Offset+len(list.Machines)
	list.IsLastPage = window.Offset+window.Size >= list.Total

	for _, c := range options("name", "Name", "node", "Node", "cluster", "Cluster", "place", "Place",
		"address", "Address", "type", "Type", "power", "Power", "updated", "Updated") {
		next := c.Value
		if order == c.Value {
			next = "-" + c.Value
		}
		direction := map[string]string{c.Value: "ascending", "-" + c.Value: "descending"}[order]
		list.Columns = append(list.Columns, column{c.Value, c.Label, direction, v.Link("sort", next)})
	}
	return v.render(page{Name: "machines", Title: "Machines", Live: true, Data: list})
}

func (v *visit) showMachine() error {
	m, err := v.getMachine(v.r.PathValue("ref"))
	if err != nil {
		return err
	}
	if m.Instance, err = call[*musterv1.Instance](v, &musterv1.GetInstanceRequest{Ref: m.Id}); err != nil { // for its warning
		return err
	}
	reported, err := call[*musterv1.ListNodesResponse](v, &musterv1.ListNodesRequest{Instance: m.Id})
	if err != nil {
		return err
	}
	history, err := call[*musterv1.ListInstanceHistoryResponse](v, &musterv1.ListInstanceHistoryRequest{Ref: m.Id})
	if err != nil {
		return err
	}
	return v.render(page{Name: "machine", Title: m.Name, Section: "machines", Live: true, Data: struct {
		Machine search.Machine
		Nodes   []*musterv1.Node
		History []*musterv1.HistoryEntry
		MayEdit bool
	}{m, reported.Nodes, history.Entries, v.May("UpdateInstance") && v.Caller.Owns(m.Cluster)}})
}
