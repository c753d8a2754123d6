package console

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// machinePools returns them all, those with a failure first.
func (pr *pageRequest) machinePools() ([]*musterv1.MachinePool, error) {
	var failing, others []*musterv1.MachinePool
	req := &musterv1.ListMachinePoolsRequest{PageSize: largestPage}
	err := eachPage(pr, req, &req.PageToken, func(list *musterv1.ListMachinePoolsResponse) {
		for _, p := range list.MachinePools {
			if p.Status.Failed > 0 || p.Status.Halted {
				failing = append(failing, p)
			} else {
				others = append(others, p)
			}
		}
	})
	return append(failing, others...), err
}

// A poolCard is a pool with some of the machines that name it, those with a problem first.
type poolCard struct {
	*musterv1.MachinePool
	*search.Listing
}

// showPools pages through the pools, or through the machines of the one pool that the address names.
func (pr *pageRequest) showPools() error {
	const poolsPerPage, machinesPerCard = 20, 20
	var shown struct {
		Cards    []poolCard
		Position position
	}
	var pools []*musterv1.MachinePool
	window, only := search.Window{Sort: "poolProblem", Size: machinesPerCard}, pr.Value("pool")
	if only == "" {
		all, err := pr.machinePools()
		if err != nil {
			return err
		}
		current := pageOf(pr, all, poolsPerPage)
		pools, shown.Position = current.Rows, current.Position
	} else {
		p, err := call[*musterv1.MachinePool](pr, &musterv1.GetMachinePoolRequest{Ref: only})
		if err != nil {
			return err
		}
		pools = append(pools, p)
		window.Offset, window.Size = (pr.pageNumber()-1)*rowsPerPage, rowsPerPage
	}
	for _, p := range pools {
		listing, err := readRecords(pr, func(ctx context.Context, caller auth.Caller) (*search.Listing, error) {
			return pr.Search.Browse(ctx, caller, &musterv1.ListInstancesRequest{Pool: p.Name}, window)
		})
		if err != nil {
			return err
		}
		shown.Cards = append(shown.Cards, poolCard{p, listing})
		if only != "" {
			shown.Position = pr.position(listing.Offset, window.Size, listing.Total)
		}
	}
	return pr.render(page{Name: "pools", Title: "Machine pools", Live: true, Data: shown})
}

func (pr *pageRequest) changePool() error {
	ref := pr.r.PathValue("ref")
	return pr.callAndReturn("/ui/pools", map[string]proto.Message{
		"pause": &musterv1.PauseMachinePoolRequest{Ref: ref}, "resume": &musterv1.ResumeMachinePoolRequest{Ref: ref},
		"clear": &musterv1.ClearPoolMemberRequest{Ref: pr.Value("machine")},
	})
}
