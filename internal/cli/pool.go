package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type machinePool = musterv1.MachinePool

var pools = resource[*machinePool, *musterv1.ListMachinePoolsResponse]{
	name: "pool",
	help: resourceHelp{
		group: "Manage the groups of machines that a cluster's autoscaler may switch on and off",
		set:   "Create a pool, or change some of its settings; this switches nothing",
		setExample: `  muster pool set gpu --cluster prod --allocatable cpu=64,memory=500Gi,nvidia.com/gpu=8
  muster pool set gpu --file gpu.yaml
  muster set gpu-01 gpu-02 --pool gpu    # machines join by their records`,
		get:    "Show a pool's settings, each member's state, and why one is not usable",
		list:   "List the pools and their members",
		delete: "Delete a pool that has no members",
	},
	addSetFlags:  addPoolFlags,
	readSetFlags: readPoolFlags,

	header:        poolHeader,
	row:           poolRow,
	items:         (*musterv1.ListMachinePoolsResponse).GetMachinePools,
	showOne:       showPool,
	showAfterList: showMembers,

	get: func(ctx context.Context, s *session, name string) (*machinePool, error) {
		return s.GetMachinePool(ctx, &musterv1.GetMachinePoolRequest{Ref: name})
	},
	list: func(ctx context.Context, s *session, pageToken string) (*musterv1.ListMachinePoolsResponse, error) {
		return s.ListMachinePools(ctx, &musterv1.ListMachinePoolsRequest{PageToken: pageToken})
	},
	put: func(ctx context.Context, s *session, name string, p *machinePool, dryRun bool) (*machinePool, error) {
		p.Status = nil
		p, err := s.PutMachinePool(ctx, &musterv1.PutMachinePoolRequest{Ref: name, Pool: p, Etag: p.Etag, ValidateOnly: dryRun})
		for _, problem := range p.GetStatus().GetProblems() {
			s.noteAtEnd("note: " + problem)
		}
		return p, err
	},
	delete: func(ctx context.Context, s *session, name string, dryRun bool) (*machinePool, error) {
		return s.DeleteMachinePool(ctx, &musterv1.DeleteMachinePoolRequest{Ref: name, ValidateOnly: dryRun})
	},
}

func poolCommand() *cobra.Command {
	group := pools.command()
	group.AddCommand(
		poolAction("pause POOL...", "Stop pools from switching machines and from deleting their Nodes", "pool", "paused",
			func(ctx context.Context, s *session, name string, dryRun bool) (namedMessage, error) {
				return s.PauseMachinePool(ctx, &musterv1.PauseMachinePoolRequest{Ref: name, ValidateOnly: dryRun})
			}),
		poolAction("resume POOL...", "End a pause, or let a pool start machines again after three failures", "pool", "resumed",
			func(ctx context.Context, s *session, name string, dryRun bool) (namedMessage, error) {
				return s.ResumeMachinePool(ctx, &musterv1.ResumeMachinePoolRequest{Ref: name, ValidateOnly: dryRun})
			}),
		poolAction("clear MACHINE...", "Make failed members spares again, if their BMCs say that they are off", "instance", "cleared",
			func(ctx context.Context, s *session, name string, dryRun bool) (namedMessage, error) {
				return s.ClearPoolMember(ctx, &musterv1.ClearPoolMemberRequest{Ref: name, ValidateOnly: dryRun})
			}),
	)
	return group
}

// poolAction returns a command that makes one call for each name.
func poolAction(use, short, kind, outcome string,
	call func(ctx context.Context, s *session, name string, dryRun bool) (namedMessage, error),
) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: settings.Arguments(1, -1)}
	dryRun := addDryRunFlag(cmd.Flags())
	return clientCommand(cmd, func(ctx context.Context, s *session, names []string) error {
		return s.callForEach(names, kind, outcome, *dryRun, func(name string) (namedMessage, error) { return call(ctx, s, name, *dryRun) })
	})
}

// warnIfNoSuchPool is for the pool of a record, which may be made later, and so is not refused.
func (s *session) warnIfNoSuchPool(ctx context.Context, name string) {
	if name == "" {
		return
	}
	if _, err := s.GetMachinePool(ctx, &musterv1.GetMachinePoolRequest{Ref: name}); status.Code(err) == codes.NotFound {
		s.noteAtEnd("warning: " + status.Convert(err).Message())
	}
}

// callForEach prints the outcome of one call for each name. It goes on if the daemon refuses one.
func (s *session) callForEach(names []string, kind, outcome string, dryRun bool, call func(name string) (namedMessage, error)) error {
	var problems []error
	for _, name := range names {
		result, err := call(name)
		switch {
		case err == nil:
			problems = append(problems, s.printOutcome(kind, result, outcome, dryRun))
		case isAboutOneRecord(err):
			problems = append(problems, s.describeError(err))
		default:
			return errors.Join(append(problems, s.describeError(err))...)
		}
	}
	return errors.Join(problems...)
}
