package console

import (
	"google.golang.org/protobuf/proto"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// FoundElsewhere returns the lists that have the text of a search, each with its address. It is for a page on which
// the search has found nothing.
func (pr *pageRequest) FoundElsewhere() (found []option, _ error) {
	q := pr.Value("q")
	if q == "" {
		return nil, nil
	}
	retired := []musterv1.Instance_State{musterv1.Instance_RETIRED}
	for _, list := range []struct {
		label, link string
		req         proto.Message
	}{
		{"machines", listLink("machines", "q", q), &musterv1.ListInstancesRequest{Q: q, PageSize: 1}},
		{"retired machines", listLink("machines", "q", q, "state", "retired"), &musterv1.ListInstancesRequest{Q: q, State: retired, PageSize: 1}},
		{"Nodes", listLink("nodes", "q", q), &musterv1.ListNodesRequest{Q: q, PageSize: 1}},
		{"addresses of Services", listLink("addresses", "q", q), &musterv1.ListAddressesRequest{Q: q, PageSize: 1}},
	} {
		answer, err := call[proto.Message](pr, list.req)
		if err != nil && !isRefusal(err) {
			return nil, err
		}
		if err == nil && hasRows(answer) {
			found = append(found, option{list.link, list.label})
		}
	}
	return found, nil
}
