package console

import (
	"google.golang.org/protobuf/proto"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (pr *pageRequest) showPools() error {
	const poolsPerPage = 20
	list, err := call[*musterv1.ListMachinePoolsResponse](pr, &musterv1.ListMachinePoolsRequest{PageSize: poolsPerPage, PageToken: pr.Value("page")})
	if err != nil {
		return err
	}
	members := map[string]*musterv1.ListPoolMembersResponse{}
	for _, p := range list.MachinePools {
		members[p.Name], err = call[*musterv1.ListPoolMembersResponse](pr, &musterv1.ListPoolMembersRequest{Ref: p.Name, PageSize: rowsPerPage})
		if err != nil {
			return err
		}
	}
	return pr.render(page{Name: "pools", Title: "Machine pools", Live: true, Data: struct {
		*musterv1.ListMachinePoolsResponse
		Members map[string]*musterv1.ListPoolMembersResponse
	}{list, members}})
}

func (pr *pageRequest) changePool() error {
	ref := pr.r.PathValue("ref")
	return pr.callAndReturn("/ui/pools", map[string]proto.Message{
		"pause": &musterv1.PauseMachinePoolRequest{Ref: ref}, "resume": &musterv1.ResumeMachinePoolRequest{Ref: ref},
		"clear": &musterv1.ClearPoolMemberRequest{Ref: pr.Value("machine")},
	})
}

// callAndReturn makes the request that the path's verb names, and goes back to a page.
func (pr *pageRequest) callAndReturn(path string, requests map[string]proto.Message) error {
	req := requests[pr.r.PathValue("verb")]
	if req == nil {
		return errNoSuchPage
	}
	if _, err := call[proto.Message](pr, req); err != nil {
		return err
	}
	return pr.redirect(path)
}

func (pr *pageRequest) showAddresses() error {
	pools, err := call[*musterv1.ListAddressPoolsResponse](pr, new(musterv1.ListAddressPoolsRequest))
	if err != nil {
		return err
	}
	list, err := call[*musterv1.ListAddressesResponse](pr, &musterv1.ListAddressesRequest{
		PageSize: rowsPerPage, PageToken: pr.Value("page"), Q: pr.Value("q"), Pool: pr.Value("pool"), Conflicts: pr.Value("conflicts") != "",
	})
	if err != nil {
		return err
	}
	var names []string
	for _, p := range pools.AddressPools {
		names = append(names, p.Name)
	}
	f := pr.newForm(&input{Name: "q", Label: "Search", Kind: "search", Hint: "Address, Service or note"}, pr.choice("pool", "Pool", names),
		&input{Name: "conflicts", Label: "Show", Kind: "select", Options: options("", "All", "true", "Conflicts")})
	return pr.render(page{Name: "addresses", Title: "Addresses", Live: true, Data: struct {
		*musterv1.ListAddressesResponse
		Pools   []*musterv1.AddressPool
		Filters filters
	}{list, pools.AddressPools, filters{form: f, Main: f.Inputs}}})
}

func (pr *pageRequest) changeAddressPool() error {
	ref := pr.r.PathValue("ref")
	return pr.callAndReturn("/ui/addresses", map[string]proto.Message{
		"pause": &musterv1.PauseAddressPoolRequest{Ref: ref}, "resume": &musterv1.ResumeAddressPoolRequest{Ref: ref},
	})
}
