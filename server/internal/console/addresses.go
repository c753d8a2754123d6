package console

import (
	"google.golang.org/protobuf/proto"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (v *visit) showAddresses() error {
	pools, err := call[*musterv1.ListAddressPoolsResponse](v, new(musterv1.ListAddressPoolsRequest))
	if err != nil {
		return err
	}
	list, err := call[*musterv1.ListAddressesResponse](v, &musterv1.ListAddressesRequest{
		PageSize: rowsPerPage, PageToken: v.Value("page"), Q: v.Value("q"), Pool: v.Value("pool"), Conflicts: v.Value("conflicts") != "",
	})
	if err != nil {
		return err
	}
	var names []string
	for _, p := range pools.AddressPools {
		names = append(names, p.Name)
	}
	f := v.newForm(&input{Name: "q", Label: "Search", Kind: "search", Hint: "Address, Service or note"}, v.choice("pool", "Pool", names),
		&input{Name: "conflicts", Label: "Show", Kind: "select", Options: options("", "All", "true", "Conflicts")})
	return v.render(page{Name: "addresses", Title: "Addresses", Live: true, Data: struct {
		*musterv1.ListAddressesResponse
		Pools   []*musterv1.AddressPool
		Filters filters
	}{list, pools.AddressPools, filters{f, len(f.Inputs)}}})
}

func (v *visit) changeAddressPool() error {
	ref := v.r.PathValue("ref")
	return v.callAndReturn("/ui/addresses", map[string]proto.Message{
		"pause": &musterv1.PauseAddressPoolRequest{Ref: ref}, "resume": &musterv1.ResumeAddressPoolRequest{Ref: ref},
	})
}
