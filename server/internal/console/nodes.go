package console

import (
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const rowsPerPage = 100

func (v *visit) showNodes() error {
	req := &musterv1.ListNodesRequest{PageSize: rowsPerPage, PageToken: v.Value("page"), WithoutMachine: v.Value("show") == ""}
	if outcome, isOutcome := musterv1.InstanceNode_Outcome_value[strings.ToUpper(v.Value("show"))]; isOutcome {
		req.Outcome = []musterv1.InstanceNode_Outcome{musterv1.InstanceNode_Outcome(outcome)}
	}
	list, err := call[*musterv1.ListNodesResponse](v, req)
	if err != nil {
		return err
	}
	return v.render(page{Name: "nodes", Title: "Nodes", Live: true, Data: struct {
		*musterv1.ListNodesResponse
		Tabs []option
	}{list, options("", "Without a machine", "waiting", "Waiting", "frozen", "Frozen", "retired", "Retired", "all", "All")}})
}
