package console

import (
	"google.golang.org/protobuf/proto"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (v *visit) showPools() error {
	const poolsPerPage = 20
	list, err := call[*musterv1.ListMachinePoolsResponse](v, &musterv1.ListMachinePoolsRequest{PageSize: poolsPerPage, PageToken: v.Value("page")})
	if err != nil {
		return err
	}
	members := map[string]*musterv1.ListPoolMembersResponse{}
	for _, p := range list.MachinePools {
		members[p.Name], err = call[*musterv1.ListPoolMembersResponse](v, &musterv1.ListPoolMembersRequest{Ref: p.Name, PageSize: rowsPerPage})
		if err != nil {
			return err
		}
	}
	return v.render(page{Name: "pools", Title: "Machine pools", Live: true, Data: struct {
		*musterv1.ListMachinePoolsResponse
		Members map[string]*musterv1.ListPoolMembersResponse
	}{list, members}})
}

func (v *visit) changePool() error {
	ref := v.r.PathValue("ref")
	return v.callAndReturn("/ui/pools", map[string]proto.Message{
		"pause": &musterv1.PauseMachinePoolRequest{Ref: ref}, "resume": &musterv1.ResumeMachinePoolRequest{Ref: ref},
		"clear": &musterv1.ClearPoolMemberRequest{Ref: v.Value("machine")},
	})
}

// callAndReturn makes the request that the path's verb names, and goes back to a page.
func (v *visit) callAndReturn(path string, requests map[string]proto.Message) error {
	req := requests[v.r.PathValue("verb")]
	if req == nil {
		return errNoSuchPage
	}
	if _, err := call[proto.Message](v, req); err != nil {
		return err
	}
	return v.redirect(path)
}
