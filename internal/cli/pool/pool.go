// Package pool has the commands for machine pools.
package pool

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type machinePool = musterv1.MachinePool

var pools = resource.Kind[*machinePool, *musterv1.ListMachinePoolsResponse]{
	Name: "pool",
	Help: resource.Help{
		Group: "Manage the groups of machines that a cluster's autoscaler may switch on and off",
		Set:   "Create a pool, or change some of its settings; this switches nothing",
		SetExample: `  muster pool set gpu --cluster prod --allocatable cpu=64,memory=500Gi,nvidia.com/gpu=8
  muster pool set gpu --file gpu.yaml
  muster set gpu-01 gpu-02 --pool gpu    # machines join by their records`,
		Get:    "Show a pool's settings, each member's state, and why one is not usable",
		List:   "List the pools and their members",
		Delete: "Delete a pool that has no members",
	},
	AddSetFlags:  addSetFlags,
	NothingToSet: "a new pool needs at least --cluster",

	Header:        poolHeader,
	Row:           poolRow,
	Items:         (*musterv1.ListMachinePoolsResponse).GetMachinePools,
	ShowOne:       showPool,
	ShowAfterList: showMembers,

	Get: func(ctx context.Context, s *session.Session, name string) (*machinePool, error) {
		return s.GetMachinePool(ctx, &musterv1.GetMachinePoolRequest{Ref: name})
	},
	List: func(ctx context.Context, s *session.Session) (*musterv1.ListMachinePoolsResponse, error) {
		return session.AllPages(ctx, s.ListMachinePools, new(musterv1.ListMachinePoolsRequest))
	},
	Put: func(ctx context.Context, s *session.Session, name string, p *machinePool, dryRun bool) (*machinePool, error) {
		p.Status = nil
		p, err := s.PutMachinePool(ctx, &musterv1.PutMachinePoolRequest{Ref: name, Pool: p, Etag: p.Etag, ValidateOnly: dryRun})
		for _, problem := range p.GetStatus().GetProblems() {
			s.NoteAtEnd("note: " + problem)
		}
		return p, err
	},
	Delete: func(ctx context.Context, s *session.Session, name string, dryRun bool) (*machinePool, error) {
		return s.DeleteMachinePool(ctx, &musterv1.DeleteMachinePoolRequest{Ref: name, ValidateOnly: dryRun})
	},
}

// Command returns muster pool.
func Command() *cobra.Command {
	group := pools.Command()
	group.AddCommand(
		resource.Action("pause POOL...", "Stop pools from switching machines and from deleting their Nodes", "pool", "paused",
			func(ctx context.Context, s *session.Session, name string, dryRun bool) (*machinePool, error) {
				return s.PauseMachinePool(ctx, &musterv1.PauseMachinePoolRequest{Ref: name, ValidateOnly: dryRun})
			}),
		resource.Action("resume POOL...", "End a pause, or let a pool start machines again after three failures", "pool", "resumed",
			func(ctx context.Context, s *session.Session, name string, dryRun bool) (*machinePool, error) {
				return s.ResumeMachinePool(ctx, &musterv1.ResumeMachinePoolRequest{Ref: name, ValidateOnly: dryRun})
			}),
		resource.Action("clear MACHINE...", "Make failed members spares again, if their BMCs say that they are off", "instance", "cleared",
			func(ctx context.Context, s *session.Session, name string, dryRun bool) (output.NamedMessage, error) {
				return s.ClearPoolMember(ctx, &musterv1.ClearPoolMemberRequest{Ref: name, ValidateOnly: dryRun})
			}),
	)
	return group
}
