package console

import musterv1 "github.com/muster-ccm/muster/proto/muster/v1"

const rowsPerPage = 100

// A nodeTab has the values of two filters.
type nodeTab struct {
	Label, WithoutMachine, Outcome string
	IsCurrent                      bool
}

// showNodes shows the Nodes without a machine, unless the address asks for others.
func (pr *pageRequest) showNodes() error {
	if pr.Value("withoutMachine")+pr.Value("outcome") == "" {
		pr.r.Form.Set("withoutMachine", "true")
	}
	req := &musterv1.ListNodesRequest{PageSize: rowsPerPage, PageToken: pr.Value("page")}
	if err := readFilters(pr.r.Form, req); err != nil {
		return err
	}
	list, err := call[*musterv1.ListNodesResponse](pr, req)
	if err != nil {
		return err
	}
	tabs := []*nodeTab{
		{Label: "Without a machine", WithoutMachine: "true"}, {Label: "Waiting", Outcome: "waiting"}, {Label: "Frozen", Outcome: "frozen"},
		{Label: "Retired", Outcome: "retired"}, {Label: "All", WithoutMachine: "false"},
	}
	for _, tab := range tabs {
		tab.IsCurrent = tab.WithoutMachine == pr.Value("withoutMachine") && tab.Outcome == pr.Value("outcome")
	}
	return pr.render(page{Name: "nodes", Title: "Nodes", Live: true, Data: struct {
		*musterv1.ListNodesResponse
		Tabs []*nodeTab
	}{list, tabs}})
}
