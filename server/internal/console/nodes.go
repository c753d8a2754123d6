package console

import musterv1 "github.com/muster-ccm/muster/proto/muster/v1"

// SilentClusters is for a page that would otherwise look all clear.
func (pr *pageRequest) SilentClusters() ([]*musterv1.Cluster, error) {
	return readRecords(pr, pr.Search.SilentClusters)
}

// A nodeTab has the values of two filters.
type nodeTab struct {
	Label, WithoutMachine, Outcome string
	IsCurrent                      bool
}

// showNodes shows the Nodes without a machine, unless the address asks for others, or searches.
func (pr *pageRequest) showNodes() error {
	switch {
	case pr.Value("withoutMachine")+pr.Value("outcome") != "":
	case pr.Value("q") == "":
		pr.r.Form.Set("withoutMachine", "true")
	default:
		pr.r.Form.Set("withoutMachine", "false")
	}
	req := &musterv1.ListNodesRequest{PageSize: rowsPerPage}
	if err := readFilters(pr.r.Form, req); err != nil {
		return err
	}
	list, err := currentPage[*musterv1.ListNodesResponse](pr, req, &req.PageToken)
	if err != nil {
		return err
	}
	tabs := []*nodeTab{
		{Label: "Without a machine", WithoutMachine: "true"}, {Label: "Waiting", Outcome: "waiting"}, {Label: "Frozen", Outcome: "frozen"},
		{Label: "Retired", Outcome: "retired"}, {Label: "Unknown", Outcome: "unknown"}, {Label: "All", WithoutMachine: "false"},
	}
	for _, tab := range tabs {
		tab.IsCurrent = tab.WithoutMachine == pr.Value("withoutMachine") && tab.Outcome == pr.Value("outcome")
	}
	f := pr.newForm(searchInput("Name, IP or system UUID"))
	return pr.render(page{Name: "nodes", Title: "Nodes", Live: true, Data: struct {
		*musterv1.ListNodesResponse
		Tabs    []*nodeTab
		Filters filters
	}{list, tabs, filters{form: f, Main: f.Inputs}}})
}
